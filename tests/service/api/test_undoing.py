"""Erasing, deleting events and undoing merges, down to the store's files."""

import pytest
from harness import Server, run


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("undoing") / "store", run_jobs="false") as server:
        yield server


def items_of(server, user):
    return sorted(edge["item"] for edge in server.get("/v1/neighbors", user=user, limit=1_000)["edges"])


def files_after_compaction(server):
    run("compact", store=server.store)
    assert not server.get("/v1/status")["erasure_pending"]
    return files_of(server)


def files_of(server):
    return b"".join(path.read_bytes() for path in server.store.rglob("*") if path.is_file())


def test_a_retry_with_no_timestamp_does_not_bring_an_erased_id_back(shop):
    event = {"user": "forgotten", "item": "tent", "id": "once"}
    shop.post("/v1/events", event)
    shop.call("DELETE", "/v1/users", user="forgotten")
    assert b"forgotten" not in files_after_compaction(shop)
    assert shop.post("/v1/events", [event, {"user": "other", "item": "tent"}])["duplicates"] == 1
    assert b"forgotten" not in files_of(shop)


def test_deleted_events_leave_answers_at_once_and_files_at_compaction(shop):
    def event(user, item, at, **more):
        return {"user": user, "item": item, "timestamp": at, **more}

    spam = event("bot", "spam-item", 5, id="spam")
    mine = [event("ada", "a", 10, type="view"), event("ada-phone", "b", 20, type="view"), event("ada", "c", 20)]
    shop.post("/v1/events", [spam, event("ada", "spam-item", 6), *mine, event("ada", "d", 31, type="view")])
    shop.post("/v1/users/merge", {"visitor": "ada-phone", "user": "ada"})
    assert shop.call("DELETE", "/v1/events", item="spam-item")["deleted"] == 2
    assert shop.call("DELETE", "/v1/events", user="ada", type="view", since=20, until=30)["deleted"] == 1
    assert shop.call("DELETE", "/v1/events", user="nobody")["deleted"] == 0
    assert items_of(shop, "ada") == ["a", "c", "d"] and "spam-item" not in shop.predict(user="bot", k=100)
    assert shop.get("/v1/status")["erasure_pending"]
    shop.post("/v1/events", event("ada", "later", 25, type="view"))
    assert b"spam-item" not in files_after_compaction(shop)
    assert items_of(shop, "ada") == ["a", "c", "d", "later"]
    assert shop.post("/v1/events", spam)["duplicates"] == 1 and b"spam-item" not in files_of(shop)


@pytest.mark.parametrize("query", ["", "type=view", "user=a&since=5&until=4", "user=a&user=b", "user=a&typo=view"])
def test_a_deletion_that_is_too_wide_or_mistyped_is_refused(shop, refusal, query):
    refusal(shop.http.delete(f"/v1/events?{query}"))


def test_undoing_a_merge_gives_the_visitor_back_what_came_under_its_id(shop, refusal):
    shop.post("/v1/events", [{"user": "eve", "item": "own"}, {"user": "tablet", "item": "before"}])
    shop.post("/v1/users/merge", {"visitor": "tablet", "user": "eve"})
    shop.post("/v1/events", {"user": "tablet", "item": "after"})
    files_after_compaction(shop)
    shop.call("DELETE", "/v1/users/merge", visitor="tablet")
    assert (items_of(shop, "eve"), items_of(shop, "tablet")) == (["own"], ["after", "before"])
    refusal(shop.http.delete("/v1/users/merge?visitor=tablet"), 404, "not_found")
    shop.post("/v1/users/merge", {"visitor": "tablet", "user": "max"})
    shop.call("DELETE", "/v1/users", user="eve")
    files_after_compaction(shop)
    assert (items_of(shop, "eve"), items_of(shop, "max")) == ([], ["after", "before"])


def test_undoing_an_import_leaves_a_merge_that_was_also_asked_for(shop, tmp_path):
    (file := tmp_path / "links.csv").write_text("user_id,anonymous_id,item,timestamp\nkim,kims-phone,linked,5\n")
    shop.post("/v1/events", {"user": "kims-phone", "item": "live"})
    run("import", file, store=shop.store)
    assert items_of(shop, "kim") == ["linked", "live"]
    shop.post("/v1/users/merge", {"visitor": "kims-phone", "user": "kim"})
    files_after_compaction(shop)
    run("import", file, "--undo", store=shop.store)
    assert items_of(shop, "kim") == ["live"]


def test_a_user_has_a_bounded_number_of_visitors(shop, refusal):
    aliases = [{"type": "alias", "previousId": f"customer-{n}", "userId": "glutton"} for n in range(150)]
    reply = shop.post("/v1/batch", {"batch": aliases})
    assert (reply["merged"], len(reply["rejected"])) == (100, 50)
    chained = shop.http.post("/v1/users/merge", json={"visitor": "glutton", "user": "next"})
    assert "over 100 visitors" in refusal(chained, 409, "conflict")
