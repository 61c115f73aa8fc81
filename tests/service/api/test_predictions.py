import shutil

import pytest
from harness import Server

TENT, CUSTOMER = "alder-tent", "customer-1"


@pytest.fixture(scope="module")
def shop(_trained_once, tmp_path_factory):
    with Server(shutil.copytree(_trained_once, tmp_path_factory.mktemp("shop") / "store")) as running:
        yield running


def names(reply):
    return [entry["item"] for entry in reply["items"]]


def every_list(server, user, item, **filters):
    """Each way to get items. `filters` are in the form of a query string."""
    body = {"categories": [filters["category"]]} if "category" in filters else {}
    body |= {"attributes": dict([filters["attribute"].split("=")])} if "attribute" in filters else {}
    body["k"] = filters["k"]
    return {
        "get": names(server.get("/v1/predict", user=user, **filters)),
        "unknown": names(server.get("/v1/predict", user="nobody", **filters)),
        "post": server.predict(user=user, **body),
        "sampled": server.predict(user=user, temperature=2, **body),
        "history": server.predict(history=[item], **body),
        "batch": names(server.post("/v1/predict/batch", {"users": [user], **body})["results"][0]),
        "trending": names(server.get("/v1/trending", **filters)),
        "recommend": names(server.get("/v1/recommend", user="nobody", **filters)),
    }


def test_a_store_answers_from_empty_to_three_events(server, refusal):
    assert server.get("/v1/predict", user="u") == {"items": [], "model": None, "offset": 0}
    assert server.predict(history=["a"]) == names(server.get("/v1/trending")) == []
    assert server.get("/v1/neighbors", user="u") == {"edges": [], "cursor": None}
    for path in "/v1/similar", "/v1/embeddings", "/v1/items":
        assert refusal(server.http.get(path, params={"item": "a"}), 404, "not_found").startswith("item: ")
    server.post("/v1/events", [{"user": "u", "item": item} for item in "abc"])
    assert server.predict(user="u", exclude=["a", "b"]) == ["c"]
    assert [each["source"] for each in server.get("/v1/predict", user="new")["items"]] == ["trending"] * 3
    assert server.get("/v1/status")["users"] == 1
    run = server.train()
    assert (run["state"], "3" in run["message"]) == ("skipped", True)
    assert server.get("/v1/models")["versions"] == []


def test_a_filter_that_five_of_100000_items_meet_gives_those_five_on_every_list(server):
    rare = {f"i{n}" for n in (7, 20_000, 50_001, 77_777, 99_999)}
    for start in range(0, 100_000, 10_000):
        kinds = {f"i{n}": "rare" if f"i{n}" in rare else "usual" for n in range(start, start + 10_000)}
        items = [{"item": item, "categories": [kind], "attributes": {"kind": kind}} for item, kind in kinds.items()]
        server.post("/v1/items", items)
    server.post("/v1/events", [{"user": f"u{n % 50}", "item": f"i{100 + n % 700}"} for n in range(3_000)])
    for narrow in {"category": "rare"}, {"attribute": "kind=rare"}:
        for name, found in every_list(server, "u1", "i101", k=10, **narrow).items():
            assert sorted(found) == sorted(rare), name
    for name, found in every_list(server, "u1", "i101", k=1_000, category="usual").items():
        assert len(set(found) - rare) == 1_000, name


def test_filters_hold_on_every_list_of_a_trained_model(shop):
    for name, found in every_list(shop, CUSTOMER, TENT, k=20, category="Baking", attribute="brand=Birch").items():
        assert len(set(found)) == 8 and all(item.startswith("birch-") for item in found), name
    alike = names(shop.get("/v1/similar", item=TENT, k=20, attribute="brand=Birch"))
    assert alike[0] == "birch-tent" and all(item.startswith("birch-") for item in alike)


def test_attributes_filter_by_list_and_range_and_results_carry_metadata(shop):
    wanted = {"brand": ["Cedar", "Hazel"], "price": {"min": 20, "max": 90}}
    everything = shop.get("/v1/trending", k=1_000, metadata=True)["items"]
    found = {each["item"]: each["metadata"]["attributes"] for each in everything if each["metadata"]["attributes"]}
    expected = {item for item, has in found.items() if has["brand"] in wanted["brand"] and 20 <= has["price"] <= 90}
    assert set(shop.predict(user=CUSTOMER, k=1_000, attributes=wanted)) == expected != set()
    assert TENT in names(shop.get("/v1/trending", attribute=f"price={found[TENT]['price']}"))


def test_pages_join_into_the_long_list(shop):
    whole = shop.predict(user=CUSTOMER, k=320)
    assert len(set(whole)) == 320
    assert [item for skip in range(0, 320, 40) for item in shop.predict(user=CUSTOMER, k=40, skip=skip)] == whole
    assert names(shop.get("/v1/trending", k=5, skip=5)) == names(shop.get("/v1/trending", k=10))[5:]


def test_get_post_and_batch_agree(shop):
    users = [CUSTOMER, "nobody", "customer-9"]
    results = shop.post("/v1/predict/batch", {"users": users})["results"]
    assert [each["user"] for each in results] == users
    for user, result in zip(users, results, strict=True):
        single = shop.get("/v1/predict", user=user)
        assert single == shop.post("/v1/predict", {"user": user})
        assert (single["items"], single["model"]) == (result["items"], "v1")


def test_given_candidates_are_ranked_and_unknown_ones_come_last(shop):
    best = shop.predict(user=CUSTOMER, k=30)
    assert shop.predict(user=CUSTOMER, candidates=["new", best[29], best[0], best[0]]) == [best[0], best[29], "new"]
    assert shop.predict(user=CUSTOMER, candidates=[]) == []


def test_a_history_predicts_and_explains_without_storing_anything(shop):
    before = shop.get("/v1/status")
    items = shop.post("/v1/predict", {"history": ["unknown", TENT], "explain": True, "metadata": True})["items"]
    assert [each["metadata"]["categories"] for each in items[:3]] == [["Camping"]] * 3
    assert items[0]["explanation"]["past_items"] == [TENT]
    assert max(items[0]["explanation"]["signals"].values()) > 0
    assert shop.get("/v1/status") == before


def test_a_history_rules_out_items_through_types_that_the_store_has_not_met(shop):
    assert TENT not in shop.predict(history=[{"item": TENT, "type": "dislike"}], k=1_000)
    assert TENT not in shop.predict(history=[{"item": TENT, "type": "rent"}], exclude_seen=["rent"], k=1_000)
    assert TENT in shop.predict(history=[{"item": TENT, "type": "view"}], exclude_seen=["rent"], k=1_000)


def test_seen_items_are_excluded_by_event_type(shop):
    edges, everything = (
        shop.get("/v1/neighbors", user=CUSTOMER, limit=1_000)["edges"],
        set(shop.predict(history=[], k=999)),
    )
    bought = {edge["item"] for edge in edges if edge["type"] == "purchase"}
    assert everything - set(shop.predict(user=CUSTOMER, k=999, exclude_seen=["purchase"])) == bought != set()
    assert everything - set(shop.predict(user=CUSTOMER, k=999, exclude_seen=True)) == {edge["item"] for edge in edges}


def test_sampling_repeats_with_its_seed(shop):
    first, again, other = (shop.predict(user=CUSTOMER, temperature=1, seed=seed) for seed in (1, 1, 2))
    assert first == again != other


def test_vectors_are_served_and_a_users_moves_with_time(shop):
    now, later = (shop.get("/v1/embeddings", user=CUSTOMER, **at) for at in ({}, {"at": "2024-01-01"}))
    assert now["static"] == later["static"] and any(now["static"]) and now["dynamic"] != later["dynamic"]
    assert len(shop.get("/v1/embeddings", item=TENT)["dynamic"]) == len(now["dynamic"])
    similar = shop.get("/v1/similar", item=TENT, k=5, metadata=True)["items"]
    assert [each["metadata"]["categories"] for each in similar] == [["Camping"]] * 5


def test_neighbors_page_across_long_runs_of_a_deleted_item(api, own):
    items = [f"{own}-gone" if n % 500 != 7 else f"n{n}" for n in range(2_000)]
    api.post("/v1/events", [{"user": own, "item": item, "timestamp": 100 + n} for n, item in enumerate(items)])
    api.call("DELETE", "/v1/items", item=f"{own}-gone")
    first = api.get("/v1/neighbors", user=own, limit=3)
    second = api.get("/v1/neighbors", user=own, limit=3, cursor=first["cursor"])
    assert [edge["item"] for edge in first["edges"] + second["edges"]] == ["n1507", "n1007", "n507", "n7"]
    assert second["cursor"] is None


def test_neighbors_page_through_ties_while_events_arrive(api, own):
    api.post("/v1/events", [{"user": own, "item": f"n{n}", "timestamp": 100.5 + n // 7} for n in range(30)])
    found, query = [], {"user": own, "limit": 4}
    while query.get("cursor", "") is not None:
        page = api.get("/v1/neighbors", **query)
        found, query["cursor"] = found + [edge["item"] for edge in page["edges"]], page["cursor"]
        api.post("/v1/events", {"user": own, "item": "newer"})
    assert found == [f"n{n}" for n in reversed(range(30))]
    assert len(api.get("/v1/neighbors", user=own, since=101.5, until=102.5)["edges"]) == 14


@pytest.mark.parametrize(
    ("body", "field"),
    [
        ({"k": 0}, "k"),
        ({"k": 1_001}, "k"),
        ({"at": "soon"}, "at"),
        ({"exlude": []}, "exlude"),
        ({"exclude": ["a", ""]}, "exclude.1"),
        ({"exclude_seen": "purchase"}, "exclude_seen"),
        ({"attributes": {"price": {"below": 5}}}, "attributes.price"),
        ({"history": ["a", {"item": "b", "value": "x"}]}, "history.1.value"),
        ({"user": None}, "body"),
    ],
)
def test_a_bad_question_gets_one_error_that_names_its_field(api, refusal, body, field):
    reply = api.http.post("/v1/predict", json={"user": "u", **body})
    assert refusal(reply).startswith(f"{field}: ")
    assert len(reply.json()["errors"]) == 1


def test_a_post_refuses_options_in_its_query_string(api, refusal):
    assert refusal(api.http.post("/v1/predict?k=3", json={"user": "u"})).startswith("k: ")


@pytest.mark.parametrize(
    ("url", "start"),
    [
        ("/v1/predict", "user: "),
        ("/v1/predict?user=", "user: "),
        ("/v1/predict?user=u&kk=3", "kk: "),
        ("/v1/trending?attribute=red", "attribute.0: "),
        ("/v1/similar?user=u&item=i", "user, item: "),
        ("/v1/similar?user=u&category=c", "category, attribute: "),
        ("/v1/neighbors?user=u&cursor=x", "cursor: "),
    ],
)
def test_a_bad_query_string_names_its_field(api, refusal, url, start):
    assert refusal(api.http.get(url)).startswith(start)
