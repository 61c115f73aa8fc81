"""/v1/recommend and scenarios, on a shop with planted answers. Most hold before any training, and all after it."""

from collections import Counter
from contextlib import contextmanager

import grocer
import numpy as np
import polars as pl
import pytest
from grocer import order
from harness import Server, run

from nextedge.models.recommending.lists import LIST_KINDS
from nextedge_client import Client


@contextmanager
def grocery(folder):
    with Server(folder, run_jobs="false") as server:
        server.post("/v1/items", grocer.items())
        server.post("/v1/events", grocer.events())
        yield server


@pytest.fixture(scope="module")
def untrained(tmp_path_factory):
    with grocery(tmp_path_factory.mktemp("untrained") / "store") as server:
        yield server


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    with grocery(tmp_path_factory.mktemp("grocer") / "store") as server:
        run("train", store=server.store)
        yield server


@pytest.fixture(params=["untrained", "trained"])
def shop(request):
    return request.getfixturevalue(request.param)


def reply(server, **body):
    return server.post("/v1/recommend", {"metadata": True, **body})


def names(server, **body):
    return [entry["item"] for entry in reply(server, **body)["items"]]


def shelves(server, **body):
    return [entry["metadata"]["categories"][0] for entry in reply(server, **body)["items"]]


def test_milk_comes_back_and_a_dvd_does_not(shop, own):
    shop.post("/v1/events", order(own, 69, ["oak-milk", "elm-western-dvd"]))
    everything = names(shop, user=own, k=1_000)
    assert "oak-milk" in everything and "elm-western-dvd" not in everything
    assert "elm-western-dvd" in shop.predict(user=own, k=1_000)
    history = [{"item": item, "type": "purchase"} for item in ("oak-milk", "elm-western-dvd")]
    assert {"oak-milk", "elm-western-dvd"} & set(names(shop, history=history, k=1_000)) == {"oak-milk"}


def test_an_item_that_nobody_has_bought_goes_by_its_category(shop, own):
    shop.post("/v1/items", [{"item": own + shelf, "categories": [shelf]} for shelf in ("Dairy", "DVDs")])
    shop.post("/v1/events", order(own, 69, [own + "Dairy", own + "DVDs"]))
    assert [item for item in names(shop, user=own, k=1_000) if item.startswith(own)] == [own + "Dairy"]
    for shelf in "Dairy", "DVDs":
        shop.call("DELETE", "/v1/items", item=own + shelf)


def test_similar_items_are_alternatives_with_a_reason(shop):
    entries = reply(shop, scenario="similar", items=["oak-tortilla-chips"], k=5)["items"]
    assert {entry["item"] for entry in entries[:2]} == {"elm-tortilla-chips", "ash-tortilla-chips"}
    assert {entry["metadata"]["categories"][0] for entry in entries} == {"Snacks"}
    reason = {"code": "similar", "item": "oak-tortilla-chips", "title": "Oak tortilla chips"}
    assert entries[0]["reason"] == reason | {"text": "Similar to Oak tortilla chips"}
    assert [each["item"] for each in shop.get("/v1/similar", item="oak-tortilla-chips", k=5)["items"]] == [
        e["item"] for e in entries
    ]


def test_a_brand_or_a_common_basket_does_not_make_items_similar(shop):
    assert set(shelves(shop, scenario="similar", items=["oak-milk"])) == {"Dairy"}


def test_a_title_is_enough_and_a_first_event_does_not_spoil_it(shop, own):
    shop.post("/v1/items", [{"item": own, "title": "Family dome tents"}, {"item": own + "odd", "title": "Xylophone"}])
    tents = {"oak-dome-tent", "elm-dome-tent", "ash-dome-tent"}
    assert set(names(shop, scenario="similar", items=[own], k=3)) == tents
    assert names(shop, scenario="similar", items=[own + "odd"]) == []
    shop.post("/v1/events", [{"user": own, "item": item, "timestamp": grocer.NOW} for item in ("ash-stapler", own)])
    assert set(names(shop, scenario="similar", items=[own], k=3)) == tents
    for item in own, own + "odd":
        shop.call("DELETE", "/v1/items", item=item)


def test_the_senders_embeddings_decide_where_there_are_no_words(server, tmp_path):
    random = np.random.default_rng(0)
    vectors = 3 + np.repeat(random.normal(size=(30, 48)), 4, axis=0) + random.normal(0, 0.3, (120, 48))
    pl.DataFrame({"item": range(100), "embedding": vectors[:100].tolist()}).write_parquet(tmp_path / "items.parquet")
    run("import", tmp_path / "items.parquet", "--items", store=server.store)
    server.post("/v1/items", [{"item": row, "embedding": vectors[row].tolist()} for row in range(100, 120)])
    for first in 0, 48, 116:
        assert sorted(map(int, names(server, scenario="similar", items=[first], k=3))) == [
            first + 1,
            first + 2,
            first + 3,
        ]
    server.post("/v1/items", {"item": 0, "embedding": []})
    assert names(server, scenario="similar", items=[0]) == []


def test_together_completes_a_basket_and_is_no_list_of_best_sellers(shop):
    found = names(shop, scenario="together", items=["elm-tortilla-chips", "ash-fountain-pen"])
    assert set(found[:2]) == {"oak-salsa-dip", "oak-ink-bottle"}
    assert not {"bag", "elm-tortilla-chips", "ash-fountain-pen"} & set(found)
    cart = ["oak-tortilla-chips", "oak-salsa-dip", "oak-milk"]
    for scenario in "together", "for-you", "similar":
        assert not set(cart) & set(names(shop, scenario=scenario, history=cart))


def test_a_new_item_borrows_the_baskets_of_similar_ones(shop, own):
    shop.post("/v1/items", {"item": own, "title": "Lime tortilla chips"})
    (first,) = reply(shop, scenario="together", items=[own], k=1)["items"]
    shop.call("DELETE", "/v1/items", item=own)
    assert (first["item"], first["reason"]["code"]) == ("oak-salsa-dip", "together_with_similar")


def test_buy_again_goes_by_what_is_due_however_long_the_history(shop, own):
    purchases = {"oak-milk": range(6, 70, 7), "ash-butter": range(10, 60, 15), "elm-musical-dvd": [20]}
    events = [event for item, days in purchases.items() for day in days for event in order(own, day, [item])]
    views = [{"user": own, "item": "oak-popcorn", "type": "view", "timestamp": grocer.NOW - 60}] * 1_500
    shop.post("/v1/events", events + views)
    assert names(shop, scenario="buy-again", user=own, at=grocer.NOW) == ["ash-butter", "oak-milk"]
    shop.post("/v1/events", order(own, 70, ["ash-butter"]))
    assert names(shop, scenario="buy-again", user=own, at=grocer.NOW + 5 * grocer.DAY) == ["oak-milk", "ash-butter"]


def test_new_items_reach_the_users_whom_they_suit(shop, own):
    fresh = {own + "tent": ("Tunnel tent", "Camping"), own + "pen": ("Brass pen", "Stationery")}
    shop.post(
        "/v1/items", [{"item": item, "title": title, "categories": [shelf]} for item, (title, shelf) in fresh.items()]
    )
    assert set(names(shop, scenario="new", user="c1", k=5)[:2]) == fresh.keys()
    campers, writers = ([f"c{number}" for number in range(first, 80, 4)] for first in (2, 3))
    for users, item in (campers, own + "tent"), (writers, own + "pen"):
        assert {names(shop, scenario="new", user=user, k=2)[0] for user in users} == {item}
        lists = [reply(shop, user=user)["items"] for user in users]
        explored = [[entry["item"] for entry in entries if entry["source"] == "explore"] for entries in lists]
        assert max(map(len, explored)) == 1 and sum(item in [entry["item"] for entry in each] for each in lists) >= 12
        assert not any(entry["source"] == "explore" for entry in reply(shop, user=users[0], explore=0)["items"])
    for item in fresh:
        shop.call("DELETE", "/v1/items", item=item)


def test_small_shops_with_no_catalogue_or_no_times(server):
    weekly = [event for day in range(0, 70, 7) for n in range(30) for event in order(f"u{n}", day, ["milk", "eggs"])]
    films = [event for n in range(60) for event in order(f"u{n % 30}", 40 + n // 30, [f"dvd{n // 2}"])]
    untimed = [{"user": f"t{n % 10}", "item": "tea", "type": "purchase"} for n in range(50)]
    server.post("/v1/events", sorted(weekly + films, key=lambda event: event["timestamp"]) + untimed)
    assert set(names(server, scenario="buy-again", user="u0")) == {"milk", "eggs"}
    assert not {"dvd0", "dvd15"} & set(names(server, user="u0", k=100))
    assert names(server, scenario="together", items=["milk"]) == ["eggs"]
    assert names(server, scenario="buy-again", user="t0") == ["tea"]


def test_a_personal_reason_names_the_item_behind_it(shop, own):
    shop.post("/v1/events", order(own, 69, ["oak-dome-tent"]))
    reasons = {entry["item"]: entry["reason"] for entry in reply(shop, user=own)["items"]}
    assert reasons["elm-dome-tent"]["text"] == "Because you bought Oak dome tent"
    assert reasons["elm-dome-tent"]["code"] == "bought"


@pytest.mark.parametrize("scenario", ["for-you", "trending", "new"])
def test_rules_hold_and_the_list_stays_full(shop, scenario):
    rules = {"not": {"categories": ["Dairy"], "attributes": {"brand": "Oak"}}, "max_per": {"category": 2, "brand": 5}}
    pin = [{"item": "elm-stapler", "position": 2}, {"item": "oak-lantern", "position": 1}]
    found = reply(shop, scenario=scenario, user="c1", k=8, pin=pin, exclude=["bag"], listed_only=True, **rules)
    listed = [entry["metadata"] for entry in found["items"]]
    assert Counter(each["categories"][0] for each in listed) == dict.fromkeys(list(grocer.SHELVES)[1:], 2)
    brands = Counter(each["attributes"]["brand"] for each in listed)
    assert brands.keys() == {"Elm", "Ash"} and max(brands.values()) <= 5
    assert (found["items"][1]["item"], found["items"][1]["reason"]["code"]) == ("elm-stapler", "pinned")
    assert found["warnings"] == ["pin: 'oak-lantern' is hidden, filtered out or excluded"]
    scores = [entry["score"] for entry in found["items"]]
    assert scores == sorted(scores, reverse=True)


def test_a_boost_multiplies_scores_and_under_one_buries(shop):
    asked = {"user": "c1", "explore": 0, "k": 5}
    assert "Camping" not in shelves(shop, **asked)
    assert shelves(shop, **asked, boost=[{"categories": ["Camping"], "by": 1e6}]).count("Camping") >= 3
    assert "Snacks" in shelves(shop, **asked)
    assert "Snacks" not in shelves(shop, **asked, boost=[{"categories": ["Snacks"], "by": 1e-6}])


def test_exclude_seen_can_be_limited_to_the_last_days(shop, own):
    shop.post("/v1/events", order(own, 10, ["oak-milk"]) + order(own, 69, ["elm-milk"]))
    milks = {"candidates": ["oak-milk", "elm-milk", "ash-milk"], "user": own, "exclude_seen": True, "at": grocer.NOW}
    assert names(shop, **milks) == ["ash-milk"]
    assert sorted(names(shop, **milks, seen_days=30)) == ["ash-milk", "oak-milk"]


def test_a_goal_ranks_by_what_is_bought_and_not_by_what_is_looked_at(trained, untrained):
    def places_of_milk(**goal):
        lists = (names(trained, user=f"c{number}", explore=0, k=60, **goal) for number in range(20))
        return sum(next(place for place, item in enumerate(found) if "milk" in item) for found in lists)

    assert places_of_milk(goal="Order Completed") < 0.7 * places_of_milk()
    assert "has not learned" in reply(untrained, user="c1", goal="purchase")["warnings"][0]


@pytest.mark.parametrize("scenario", ["for-you", "trending", "new"])
def test_pages_never_repeat_an_item_though_events_come_between(shop, own, scenario):
    seen, cursor, pin = [], None, [{"item": "ash-lantern", "position": 9}]
    for _ in range(6):
        page = reply(shop, scenario=scenario, user=own, k=7, cursor=cursor, pin=pin)
        seen, cursor = seen + [entry["item"] for entry in page["items"]], page["cursor"]
        shop.post("/v1/events", {"user": own, "item": seen[-1], "type": "view", "timestamp": grocer.NOW})
    assert len(set(seen)) == 42 and seen[8] == "ash-lantern"


def test_a_scenario_is_stored_narrowed_by_a_request_and_deleted(tmp_path):
    with grocery(tmp_path / "store") as server, Client(server.url) as client:
        assert client.put_scenario("home", not_={"attributes": {"brand": "Oak"}}, categories=["Snacks", "Toys"]) == [
            "categories: no item is in 'Toys'"
        ]
        client.put_scenario("similar", attributes={"brand": "Elm"})
        server.kill(), server.start()
        assert [each["name"] for each in client.scenarios()][-2:] == ["new", "home"]
        assert server.get("/v1/scenarios", name="home")["not"] == {"attributes": {"brand": "Oak"}}
        found = client.recommend("home", user="c1", not_={"attributes": {"brand": "Elm"}})
        assert sorted(entry["item"] for entry in found["items"]) == [
            "ash-popcorn",
            "ash-pretzels",
            "ash-salsa-dip",
            "ash-tortilla-chips",
        ]
        assert (found["scenario"], found["cursor"]) == ("home", None)
        assert len(server.get("/v1/recommend", scenario="home", user="c1", attribute="brand=Elm")["items"]) == 4
        assert all(item.startswith("elm") for item in names(server, scenario="similar", items=["oak-lantern"]))
        client.delete_scenario("similar"), client.delete_scenario("home")
        assert "ash-lantern" in names(server, scenario="similar", items=["oak-lantern"])
        assert server.http.get("/v1/recommend?scenario=home").status_code == 404


@pytest.mark.parametrize(
    ("body", "start"),
    [
        ({"pin": [{"item": "a", "position": 1}, {"item": "b", "position": 1}]}, "pin: "),
        ({"pin": [{"item": "a", "position": 0}]}, "pin.0.position: "),
        ({"boost": [{"by": 2}]}, "boost.0: "),
        ({"boost": [{"categories": ["Dairy"], "by": 0}]}, "boost.0.by: "),
        ({"max_per": {"brand": 0}}, "max_per.brand: "),
        ({"explore": 2}, "explore: "),
        ({"cursor": "abc"}, "cursor: "),
        ({"scenario": "together"}, "items: "),
        ({"scenario": "buy-again"}, "user: "),
        ({"colour": "red"}, "colour: "),
    ],
)
def test_a_rule_that_cannot_hold_is_refused_by_name(untrained, refusal, body, start):
    assert refusal(untrained.http.post("/v1/recommend", json=body)).startswith(start)


@pytest.mark.parametrize(
    ("body", "warning"),
    [
        ({"pin": [{"item": "nothing", "position": 1}]}, "pin: there is no item 'nothing'"),
        ({"boost": [{"attributes": {"brand": "Yew"}, "by": 2}]}, "boost.attributes: no item has a 'brand' of 'Yew'"),
        ({"not": {"categories": ["Toys"]}}, "not.categories: no item is in 'Toys'"),
        ({"max_per": {"colour": 1}}, "max_per: no item has the attribute 'colour'"),
        ({"max_per": {"category": 1}, "listed_only": True}, "max_per: only 6 items fit"),
        ({"attributes": {"brand": ["Oak", "Yew"]}}, "attributes: no item has a 'brand' of 'Yew'"),
        (
            {"categories": ["DVDs"], "not": {"categories": ["DVDs"]}},
            "categories, attributes, not, listed_only: no item passes all of these",
        ),
        (
            {
                "k": 2,
                "max_per": {"brand": 1},
                "pin": [{"item": "oak-milk", "position": 1}, {"item": "oak-butter", "position": 2}],
            },
            "max_per: the pins alone exceed it for brand 'Oak'",
        ),
        (
            {"candidates": ["bag"], "pin": [{"item": "bag", "position": 5}]},
            "pin: the list is too short for 'bag' to have its position",
        ),
        ({"goal": "wish"}, "goal: no event has the type 'wish'"),
        ({"seen_days": 3}, "seen_days: it has no effect without exclude_seen"),
        ({"scenario": "similar", "items": ["nothing"]}, "items: there is no item 'nothing'"),
    ],
)
def test_a_rule_that_names_something_unknown_gets_a_warning(untrained, body, warning):
    assert reply(untrained, user="c1", **body)["warnings"] == [warning]


def test_an_audience_leaves_out_those_who_have_it_and_are_done(shop):
    owners = {
        event["user"] for event in grocer.events() if (event["item"], event["type"]) == ("oak-lantern", "purchase")
    }
    with Client(shop.url) as client:
        users = [each["user"] for each in client.audience("oak-lantern", 1_000) if each["user"][0] == "c"]
        assert not owners & set(users)
        assert all(int(user[1:]) % 4 == 2 for user in users[:5])
        assert len(client.audience("oak-milk", 20)) == 20


@pytest.mark.parametrize("max_edges", [20_000, 1_000])
def test_an_export_has_all_that_is_held_about_a_person(trained, tmp_path, max_edges):
    run("backup", tmp_path / "backup", store=trained.store), run("restore", tmp_path / "backup", store=tmp_path / "s")
    with Server(tmp_path / "s", run_jobs="false", max_edges=max_edges) as server, Client(server.url) as client:
        client.track(user="cookie", item="gone", timestamp=grocer.NOW), client.merge("cookie", "c7")
        client.delete_item("gone"), server.post("/v1/labels", {"user": "c7", "label": 1})
        held = client.export_user("cookie")
        expected = [event["item"] for event in grocer.events() if event["user"] == "c7"]
        assert [event["item"] for event in held["events"]] == [*expected, "gone"]
        assert (held["user"], held["visitors"], len(held["labels"])) == ("c7", ["cookie"], 1)
        assert any(held["scores"]["embeddings"]["dynamic"])
        client.erase_user("c7")
        assert server.http.get("/v1/users/export?user=c7").status_code == 404


@pytest.mark.parametrize(("ending", "read"), [("csv", pl.read_csv), ("parquet", pl.read_parquet)])
def test_the_command_writes_what_the_server_gives(trained, tmp_path, ending, read):
    trained.call("PUT", "/v1/scenarios", {"name": "mail", "max_per": {"category": 2}, "exclude": ["bag"]})
    run("recommend", "--scenario", "mail", "--k", 4, "--out", out := tmp_path / f"lists.{ending}", store=trained.store)
    lists = read(out)
    assert lists.columns == ["user", "item", "rank", "score"]
    assert lists["user"].n_unique() == trained.get("/v1/status")["users"]
    for user in "c1", "c42":
        assert lists.filter(user=user).sort("rank")["item"].to_list() == names(trained, scenario="mail", user=user, k=4)
    assert "'nope'" in run("recommend", "--scenario", "nope", "--out", out, store=trained.store, check=False).stderr


def test_a_replay_gives_the_lists_of_the_live_server(trained, tmp_path):
    def lists(server):
        asked = [{"scenario": kind, "user": "c2", "items": ["oak-lantern"]} for kind in LIST_KINDS]
        return [reply(server, **body)["items"] for body in asked]

    trained.post("/v1/items", [{"item": f"late-{n % 150}", "title": f"lantern {n % 7} oak"} for n in range(300)])
    run("backup", tmp_path / "backup", store=trained.store), run("restore", tmp_path / "backup", store=tmp_path / "s")
    with Server(tmp_path / "s", run_jobs="false") as replayed:
        assert lists(replayed) == lists(trained)
        replayed.stop(), replayed.start()
        assert lists(replayed) == lists(trained)
