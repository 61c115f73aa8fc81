from harness import Server, eventually


def listed(server, user="customer-1", item="alder-mat"):
    """All that any list shows."""
    replies = [
        server.post("/v1/predict", {"user": user, "k": 1_000}),
        server.post("/v1/predict", {"history": ["alder-tent", "birch-tent"], "k": 1_000, "explain": True}),
        server.post("/v1/predict", {"user": user, "candidates": ["alder-tent", "birch-tent"]}),
        server.get("/v1/trending", k=1_000, category="Camping"),
        server.get("/v1/similar", item=item, k=1_000),
    ]
    entries = [entry for reply in replies for entry in reply["items"]]
    reasons = {item for entry in entries for item in entry.get("explanation", {}).get("past_items", [])}
    return {entry["item"] for entry in entries} | reasons


def test_an_upsert_changes_only_what_it_gives_and_keeps_text_as_text(api, own):
    item = {"item": own, "title": "<script>x'; --", "categories": [own], "attributes": {"n": 1, "on": True}}
    assert api.post("/v1/items", item)["accepted"] == 1
    assert api.predict(user="anybody", categories=[own]) == [own]
    api.post("/v1/items", [{"item": own, "available": False}])
    assert api.get("/v1/items", item=own) == {**item, "available": False}
    assert api.predict(user="anybody", categories=[own]) == []
    api.post("/v1/items", [{"item": own, "available": True}])
    assert api.predict(user="anybody", categories=[own]) == [own]


def test_a_patch_merges_attributes_by_name_and_null_removes_one(api, own, refusal):
    api.post("/v1/items", {"item": own, "categories": [own], "attributes": {"a": 1, "b": 2}, "available": False})
    api.call("PATCH", "/v1/items", [{"item": own, "attributes": {"b": None, "c": ["x", 3]}}])
    expected = {"title": None, "categories": [own], "attributes": {"a": 1, "c": ["x", 3]}, "available": False}
    assert api.get("/v1/items", item=own) == {"item": own, **expected}
    halves = [{"item": own, "attributes": {f"{half}{n}": n for n in range(32)}} for half in "xy"]
    assert refusal(api.http.patch("/v1/items", json=halves)).startswith("row 1, attributes: ")
    api.post("/v1/items", {"item": own, "attributes": {"d": 4}})
    assert api.get("/v1/items", item=own)["attributes"] == {"d": 4}


def test_filters_match_any_entry_of_a_list_and_compare_dates(api, own, refusal):
    def found(**attributes):
        return sorted(item[-1] for item in api.predict(user="anybody", categories=[own], attributes=attributes))

    days = {"a": "1962-05-02", "b": "2024-03-02T23:30:00Z", "c": "2024-03-02T23:30:00-05:00", "d": 2024}
    items = [{"item": own + n, "attributes": {"on": day, "tags": [n, "all"]}} for n, day in days.items()]
    api.post("/v1/items", [item | {"categories": [f"{own} > Cups"]} for item in items])
    assert (found(tags="b"), found(tags="all"), found(on="1962-05-02")) == (["b"], list("abcd"), ["a"])
    assert (found(on={"max": "2024-03-02"}), found(on={"min": "2024-03-03"})) == (["a", "b"], ["c"])
    assert found(on={"min": 0}) == ["d"]
    for bounds in {"min": "March"}, {"min": "2024-01-01", "max": 5}:
        assert "ISO dates" in refusal(api.http.post("/v1/predict", json={"user": "u", "attributes": {"on": bounds}}))


def test_a_bad_item_is_named_and_nothing_is_stored(api, own, refusal):
    reply = api.http.post("/v1/items", json=[{"item": own}, {"item": "b", "attributes": {"size": [[1]]}}])
    assert refusal(reply).startswith("row 1, attributes.size: ")
    refusal(api.http.get("/v1/items", params={"item": own}), 404, "not_found")


def test_items_removed_during_a_retrain_stay_out_after_late_events_a_rollback_and_a_restart(trained_store, refusal):
    removed = {"alder-tent", "birch-tent"}
    with Server(trained_store) as server:
        assert removed <= listed(server)
        server.post("/v1/train")
        eventually(lambda: server.get("/v1/train")["state"] != "queued")
        server.call("DELETE", "/v1/items", item="alder-tent")
        server.post("/v1/items", {"item": "birch-tent", "available": False})
        server.post("/v1/events", [{"user": "customer-1", "item": item} for item in sorted(removed)])
        assert not removed & listed(server)
        eventually(lambda: server.get("/v1/train")["state"] in ("succeeded", "rejected"))
        for version in "v2", "v1":
            assert server.post("/v1/models/activate", {"version": version})["model"] == version
            assert not removed & listed(server)
        versions = server.get("/v1/models")["versions"]
        assert [(each["version"], each["live"]) for each in versions] == [("v2", False), ("v1", True)]
        refusal(server.http.post("/v1/models/activate", json={"version": "../v1"}), 404, "not_found")
        server.stop()
        server.start()
        assert not removed & listed(server)
        assert server.get("/v1/neighbors", item="alder-tent")["edges"] == []
        server.post("/v1/items", [{"item": item, "available": True} for item in sorted(removed)])
        assert removed <= listed(server)


def test_only_targets_make_an_item_popular_and_a_negative_is_never_recommended_back(tmp_path, refusal):
    def crowd(item, kind, size):
        return [{"user": f"{kind}{n}", "item": item, "type": kind} for n in range(size)]

    def top():
        return server.get("/v1/trending", k=1)["items"][0]["item"]

    with Server(tmp_path / "store", event_types="hover=context") as server:
        crowds = crowd("bought", "buy", 5) + crowd("hovered", "hover", 50) + crowd("hated", "dislike", 50)
        server.post("/v1/events", crowds + crowd("skipped", "skip", 20))
        assert top() == "skipped" and "skipped" in server.predict(user="skip0")
        assert "hated" not in server.predict(user="dislike0") + server.predict(user="dislike0", candidates=["hated"])
        offset = server.call("PUT", "/v1/event-types", {"types": {"skip": "negative"}})["offset"]
        assert top() == "bought" and "skipped" not in server.predict(user="skip0")
        assert server.call("PUT", "/v1/event-types", {"types": {"skip": "negative"}})["offset"] == offset
        roles = {"buy": "target", "hover": "context", "dislike": "negative", "skip": "negative"}
        assert server.get("/v1/event-types")["types"] == roles
        assert refusal(server.http.put("/v1/event-types", json={"types": {"a": "good"}})).startswith("types.a: ")
