from datetime import UTC, datetime

import pytest
from segment.analytics import Client
from streams import START

THEN = datetime.fromtimestamp(START, UTC)


@pytest.fixture
def segment(api, monkeypatch):
    """Segment's own library, which here talks to our server only."""
    monkeypatch.setenv("no_proxy", "*")
    failures = []
    client = Client("key", host=api.url, gzip=True, upload_interval=0.02, on_error=lambda *why: failures.append(why))
    yield client
    client.shutdown()
    assert failures == []


def history(api, user):
    return [(edge["item"], edge["type"], edge["value"]) for edge in api.get("/v1/neighbors", user=user)["edges"]]


def test_an_orders_products_become_events_once(api, segment, own):
    products = [
        {"product_id": "a", "price": 2.5, "quantity": 2},
        {"sku": 7, "price": "9.99"},
        {"sku": "c", "price": "$1"},
    ]
    for _ in range(2):
        segment.track(own, "Order Completed", {"total": 16, "products": products}, timestamp=THEN, message_id=own)
    segment.flush()
    assert history(api, own) == [
        ("c", "Order Completed", None),
        ("7", "Order Completed", 9.99),
        ("a", "Order Completed", 5),
    ]
    assert api.get("/v1/neighbors", user=own)["edges"][0]["timestamp"] == START


@pytest.mark.parametrize("call", ["alias", "identify"])
def test_logging_in_merges_the_visitor(api, segment, own, call):
    visitor = f"{own}visitor"
    segment.track(anonymous_id=visitor, event="Product Viewed", properties={"product_id": "a"})
    if call == "alias":
        segment.alias(visitor, own)
    else:
        segment.identify(own, {"plan": "free"}, anonymous_id=visitor)
    segment.flush()
    assert history(api, own) == [("a", "Product Viewed", None)]


def test_calls_that_are_no_choice_of_an_item_store_nothing(api, segment, own):
    offset = api.get("/v1/status")["offset"]
    segment.page(own, name="Home", properties={"product_id": "a"})
    segment.screen(own, name="Home")
    segment.group(own, "a team")
    segment.identify(own, {"plan": "free"})
    segment.track(own, "Signed Up")
    segment.track(own, "Product List Viewed", {"products": [{"product_id": "a"}]})
    segment.track(own, "Product Removed", {"product_id": "a"})
    segment.flush()
    assert api.get("/v1/status")["offset"] == offset


def test_a_role_makes_an_ignored_event_count(api, own):
    api.call("PUT", "/v1/event-types", {"types": {"Order Refunded": "negative"}})
    api.post("/v1/track", {"userId": own, "event": "Order Refunded", "properties": {"products": [{"sku": "a"}]}})
    assert history(api, own) == [("a", "Order Refunded", None)]


def test_a_bad_message_is_listed_and_the_rest_of_its_batch_is_stored(api, own):
    good = {"type": "track", "userId": own, "event": "Product Viewed", "properties": {"product_id": "a"}}
    bad = [
        ({**good, "userId": None}, "userId"),
        ({**good, "timestamp": "yesterday"}, "timestamp"),
        ({**good, "properties": {"products": [{"sku": "a"}, {"sku": 1.5}]}}, "properties.products.1.sku"),
        ({"type": "alias", "previousId": "undefined", "userId": own}, "previousId"),
        ({"type": "identify", "anonymousId": "v", "userId": "null"}, "userId"),
        ({"type": "alias", "userId": own}, "previousId"),
        ({"type": ["track"]}, "type"),
        (5, "type"),
    ]
    reply = api.post("/v1/batch", {"batch": [*(message for message, _ in bad), good, {"type": "page"}]})
    assert [(each["row"], each["field"]) for each in reply["rejected"]] == list(enumerate(field for _, field in bad))
    assert (reply["accepted"], reply["ignored"], reply["merged"]) == (1, 1, 0)
    assert "Segment messages were rejected" in api.log


def test_a_single_bad_call_is_an_error(api, refusal):
    assert refusal(api.http.post("/v1/track", json={"userId": "u"})).startswith("event: ")
    assert refusal(api.http.post("/v1/batch", json={"batch": {}})).startswith("batch: ")


def test_a_retried_alias_does_not_bring_back_an_erased_user(server):
    alias = {"previousId": "visitor", "userId": "user", "timestamp": THEN.isoformat()}
    server.post("/v1/alias", alias)
    server.call("DELETE", "/v1/users", user="user")
    server.post("/v1/alias", alias)
    assert server.get("/v1/status")["users"] == 0
