"""What ratings, refunds, impressions and one person's floods do to lists, before and after training."""

import itertools
import shutil
from pathlib import Path

import pytest
from harness import Server, eventually, run
from streams import START, shop_events

CASES = Path(__file__).parents[2] / "storage" / "files" / "cases"
CAMPING = [f"{brand}-tent" for brand in ("alder", "birch", "cedar", "hazel", "rowan")]
CUSTOMERS = [f"customer-{number}" for number in range(1, 101)]
_seconds = itertools.count(START + 20 * 6_000)


@pytest.fixture(scope="module", params=["untrained", "trained"])
def shop(request, _trained_once, tmp_path_factory):
    """The demo's shop, in which `hover` is a context type that no version has learned."""
    store = tmp_path_factory.mktemp("feedback") / "store"
    if request.param == "trained":
        shutil.copytree(_trained_once, store)
    with Server(store, run_jobs="false") as server:
        if request.param == "untrained":
            server.post("/v1/events", shop_events(6_000))
        server.call("PUT", "/v1/event-types", {"types": {"hover": "context"}})
        yield server


def send(server, user, items, kind="view", **fields):
    events = [{"user": user, "item": item, "type": kind, "timestamp": next(_seconds), **fields} for item in items]
    server.post("/v1/events", events)


def names(reply):
    return [entry["item"] for entry in reply["items"]]


def trending(server, k=10):
    return names(server.get("/v1/trending", k=k))


def top_tens(server):
    return [names(each) for each in server.post("/v1/predict/batch", {"users": CUSTOMERS})["results"]]


def test_imported_low_ratings_and_refunds_make_nothing_popular(tmp_path):
    run("import", CASES / "refunds.csv", store=tmp_path)
    with Server(tmp_path, run_jobs="false") as server:
        assert trending(server)[0] == server.predict(user="new")[0] == "kept"
        assert server.predict(user="r1") == ["kept"]
        after_kept = server.post("/v1/predict", {"history": ["kept"]})["items"]
        assert sum(each["score"] for each in after_kept if each["item"] != "kept") < 0.05
        run("import", CASES / "one-star.csv", store=tmp_path)
        eventually(lambda: "gem" in trending(server))
        assert trending(server)[0] == "gem"
        assert "flop" not in trending(server, 7) + server.predict(user="new", k=7)


def test_one_star_gives_another_list_than_five_and_is_never_cited(shop, own):
    lists = {}
    for stars in 1, 5:
        send(shop, f"{own}{stars}", CAMPING, "Rating", value=stars)
        history = [{"item": item, "type": "rating", "value": stars} for item in CAMPING]
        for how, subject in ("user", f"{own}{stars}"), ("history", history):
            lists[how, stars] = shop.post("/v1/predict", {how: subject, "explain": True, "exclude_seen": True})
    for how in "user", "history":
        assert len(set(names(lists[how, 1])) & set(names(lists[how, 5]))) <= 3
        assert not any(each["explanation"]["past_items"] for each in lists[how, 1]["items"])
        assert set(lists[how, 5]["items"][0]["explanation"]["past_items"]) & set(CAMPING)


@pytest.mark.parametrize("kind", ["Order Refunded", "remove_from_cart", "DISLIKE"])
def test_a_negative_takes_back_the_popularity_and_the_history_that_a_purchase_gave(shop, own, kind):
    buyers = [f"{own}{number}" for number in range(300)]
    shop.post(
        "/v1/events", [{"user": user, "item": own, "type": "purchase", "timestamp": next(_seconds)} for user in buyers]
    )
    assert trending(shop)[0] == own
    shop.post("/v1/events", [{"user": user, "item": own, "type": kind, "timestamp": next(_seconds)} for user in buyers])
    assert own not in trending(shop, 100) + shop.predict(user="new", k=100)
    send(shop, own, CAMPING[:2], "purchase")
    send(shop, own, CAMPING[1:2], kind)
    items = shop.post("/v1/predict", {"user": own, "explain": True, "k": 30})["items"]
    assert {past for each in items for past in each["explanation"]["past_items"]} == {CAMPING[0]}


@pytest.mark.parametrize("arrival", ["in order", "late", "merged", "merged into", "in a history"])
@pytest.mark.parametrize("kinds", [("dislike", "like"), ("like", "dislike")], ids=" then ".join)
def test_the_later_of_a_like_and_a_dislike_counts(shop, own, arrival, kinds):
    first, second = ({"item": CAMPING[0], "type": kind, "timestamp": next(_seconds)} for kind in kinds)
    ours, theirs, asked = {"user": own}, {"user": f"{own}visitor"}, {"user": own}
    events = {
        "in order": [first | ours, second | ours],
        "late": [second | ours, first | ours],
        "merged": [first | ours, second | theirs],
        "merged into": [first | theirs, second | ours],
        "in a history": [first | ours],
    }
    for event in events[arrival]:
        shop.post("/v1/events", event)
    if arrival.startswith("merged"):
        shop.post("/v1/users/merge", {"visitor": theirs["user"], "user": own})
    if arrival == "in a history":
        asked["history"] = [second]
    assert (CAMPING[0] in shop.predict(**asked, k=1_000)) == (kinds[1] == "like")


@pytest.mark.parametrize("kind", ["impression", "Video Ad Started", "hover"])
def test_impressions_ignored_events_and_unlearned_context_change_no_list(shop, own, kind):
    send(shop, own, ["cedar-beans", "hazel-mug"])

    def lists():
        replies = [shop.post("/v1/predict", {"user": user, "explain": True, "k": 50}) for user in (own, "new")]
        return [reply["items"] for reply in (*replies, shop.get("/v1/trending"))], shop.get("/v1/embeddings", user=own)

    before = lists()
    send(shop, own, CAMPING * 300, kind)  # more than the history that is read
    assert lists() == before
    assert shop.predict(user=own, history=[{"item": CAMPING[0], "type": kind}]) == shop.predict(user=own)
    assert (CAMPING[0] in shop.predict(user=own, exclude_seen=True, k=1_000)) == (kind != "hover")
    assert CAMPING[0] not in shop.predict(user=own, exclude_seen=[kind], k=1_000)


@pytest.mark.parametrize("flood", ["one item", "invented items", "after each item"])
@pytest.mark.parametrize("known", [False, True], ids=["new item", "item that others like"])
def test_one_user_cannot_promote_an_item(shop, own, flood, known):
    everything, leaders = trending(shop, 300), trending(shop)
    for other in range(3 * known):
        send(shop, f"{own}{other}", [own])
    send(shop, own, [own])
    earned = (trending(shop) + shop.predict(user="new")) * known  # four fresh likes can be enough in so small a shop
    reached = sum(own in top for top in top_tens(shop)) * known
    items = {
        "one item": [own] * 100,
        "invented items": [f"{own}{number}" for number in range(5_000)],
        "after each item": [each for item in everything for each in (item, own)] * 5,
    }
    send(shop, own, items[flood])
    assert len(set(trending(shop)) & set(leaders)) >= 9
    assert not [
        item for item in trending(shop) + shop.predict(user="new") if item.startswith(own) and item not in earned
    ]
    assert sum(any(item.startswith(own) for item in top) for top in top_tens(shop)) <= reached + 2


def test_exclude_seen_takes_any_spelling_and_warns_of_a_name_that_matches_nothing(shop, own):
    send(shop, own, CAMPING[:1], "Order Completed")
    send(shop, own, CAMPING[1:2], "purchase")
    send(shop, own, CAMPING[2:3])
    for name in "Purchase", "purchases", "order_completed":
        reply = shop.post("/v1/predict", {"user": own, "exclude_seen": [name], "candidates": CAMPING[:3]})
        assert (names(reply), "warnings" in reply) == (CAMPING[2:3], False)
    for path, subject in ("", {"user": own}), ("/batch", {"users": [own]}), ("/sequence", {"user": own}):
        reply = shop.post(f"/v1/predict{path}", {**subject, "exclude_seen": ["view", "purchse"]})
        assert reply["warnings"] == ["exclude_seen: no event has the type 'purchse'"]
    history = [{"item": CAMPING[0], "type": "Rented"}]
    reply = shop.post("/v1/predict", {"history": history, "exclude_seen": ["rented"], "candidates": CAMPING[:2]})
    assert (names(reply), "warnings" in reply) == (CAMPING[1:2], False)
