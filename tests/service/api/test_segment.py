import time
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
        segment.track(own, "Order Completed", {"order_id": 9, "products": products}, timestamp=THEN, message_id=own)
    segment.flush()
    assert history(api, own) == [
        ("c", "Order Completed", None),
        ("7", "Order Completed", 9.99),
        ("a", "Order Completed", 5),
    ]
    assert {(edge["timestamp"], edge["order"]) for edge in api.get("/v1/neighbors", user=own)["edges"]} == {
        (START, "9")
    }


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
    segment.track(own, "Video Ad Started", {"asset_id": "an ad"})
    segment.track(own, "Video Content Playing", {"asset_id": "a film", "position": 10})
    segment.flush()
    assert api.get("/v1/status")["offset"] == offset


def test_a_role_makes_an_ignored_event_count(api, own):
    api.call("PUT", "/v1/event-types", {"types": {"Cart Shared": "context", own: "ignored"}})
    for name in "Cart Shared", own:
        api.post("/v1/track", {"userId": own, "event": name, "properties": {"products": [{"sku": "a"}]}})
    assert history(api, own) == [("a", "Cart Shared", None)]


def test_a_refund_is_stored_and_rules_its_item_out(api, own):
    for name, offered in ("Order Completed", [own]), ("Order Refunded", []):
        api.post("/v1/track", {"userId": own, "event": name, "properties": {"products": [{"sku": own}]}})
        assert api.predict(user=own, candidates=[own]) == offered


def test_the_first_id_that_is_not_empty_is_used(api, own):
    products = [{"product_id": None, "sku": "a"}, {"product_id": "", "sku": None, "item_id": 0}, {"sku": ""}]
    for properties in {"products": products}, {"product_id": None, "sku": "b", "value": None, "rating": 4}:
        api.post("/v1/t", {"userId": None, "anonymousId": own, "event": "Seen", "properties": properties})
    assert history(api, own) == [("b", "Seen", 4), ("0", "Seen", None), ("a", "Seen", None)]


@pytest.mark.parametrize("clock", [START, START + 10**9], ids=["behind", "ahead"])
def test_a_wrong_clock_is_corrected_by_when_the_message_was_sent(api, own, clock):
    def iso(seconds):
        return datetime.fromtimestamp(seconds, UTC).isoformat()

    message = {"type": "track", "userId": own, "event": "Seen", "properties": {"sku": "a"}}
    message |= {"timestamp": None, "originalTimestamp": iso(clock), "sentAt": iso(clock + 1_000)}
    before = time.time()
    api.post("/v1/t", message)
    api.post("/v1/b", {"batch": [message], "sentAt": iso(clock + 2_000)})
    api.post("/v1/import", {"batch": [message], "sentAt": "unreadable"})
    after = time.time()
    api.post("/v1/t", {**message, "timestamp": 20})
    api.post("/v1/t", {**message, "originalTimestamp": 10, "sentAt": None})
    *corrected, given, uncorrected = (edge["timestamp"] for edge in api.get("/v1/neighbors", user=own)["edges"])
    assert all(before <= at + waited <= after for at, waited in zip(corrected, (1_000, 1_000, 2_000), strict=True))
    assert (given, uncorrected) == (20, 10)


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
        ({**good, "context": [[]] * 100_000}, "context"),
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


def test_a_price_is_never_taken_for_a_rating(api, own):
    for properties in {"sku": "a", "price": 1.5}, {"sku": "b", "value": 1.5, "rating": 5}:
        api.post("/v1/track", {"userId": own, "event": "Product Reviewed", "properties": properties})
    assert history(api, own) == [("b", "Product Reviewed", 5), ("a", "Product Reviewed", None)]
