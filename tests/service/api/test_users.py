import time
from dataclasses import replace

import pytest
from harness import Server, eventually, run
from streams import START

from nextedge.models.state.version import Version
from nextedge.storage.artifacts.registry import Registry
from nextedge.storage.ids import digests
from nextedge.storage.log import records
from nextedge.storage.log.locations import open_store


def items_of(server, user):
    return [edge["item"] for edge in server.get("/v1/neighbors", user=user, limit=1_000)["edges"]]


def files_with(folder, content):
    return sorted(path.name for path in folder.rglob("*") if path.is_file() and content in path.read_bytes())


def compacted(server):
    status = server.get("/v1/status")
    return not status["erasure_pending"] and not status["rebuilding"]


def test_a_merge_takes_effect_at_once_and_for_later_events(api, own, refusal):
    visitor, user = f"{own}visitor", f"{own}user"
    api.post(
        "/v1/events", [{"user": who, "item": f"{own}{n}", "timestamp": n} for n, who in enumerate([visitor, user] * 2)]
    )
    offset = api.post("/v1/users/merge", {"visitor": visitor, "user": user})["offset"]
    assert api.post("/v1/users/merge", {"visitor": visitor, "user": user})["offset"] == offset
    api.post("/v1/events", {"user": visitor, "item": f"{own}4"})
    assert items_of(api, user) == items_of(api, visitor) == [f"{own}{n}" for n in (4, 3, 2, 1, 0)]
    assert api.predict(user=user, exclude_seen=True, candidates=[f"{own}0"]) == []
    assert api.get("/v1/neighbors", item=f"{own}0")["edges"][0]["user"] == user
    reply = api.http.post("/v1/users/merge", json={"visitor": visitor, "user": f"{own}other"})
    assert refusal(reply, 409, "conflict").startswith("visitor: ")


@pytest.mark.parametrize("name", ["undefined", "null", "None", " "])
@pytest.mark.parametrize("field", ["visitor", "user"])
def test_a_placeholder_is_never_merged(api, refusal, field, name):
    reply = api.http.post("/v1/users/merge", json={"visitor": "v", "user": "u", field: name})
    assert refusal(reply).startswith(f"{field}: ")


@pytest.mark.parametrize(
    ("query", "field"), [("user=a&user=b", "user"), ("user=a&dry_run=1", "dry_run"), ("user=j%F6rg", "query")]
)
def test_an_erasure_that_would_not_do_what_it_says_is_refused(api, refusal, query, field):
    assert refusal(api.http.delete(f"/v1/users?{query}")).startswith(f"{field}: ")


def test_an_erased_user_leaves_every_answer_at_once_and_every_file_by_itself(trained_store, refusal):
    user, visitor, digest = "customer-123", "cookie-of-123", digests(["customer-123"])
    old = {"user": user, "item": "alder-tent", "timestamp": START + 5}
    store = open_store(str(trained_store))
    store.append(records.encode(records.Labels([user, "customer-1"], [START + 9.0] * 2, [1, 0])))

    def is_gone():
        assert items_of(server, user) == items_of(server, visitor) == []
        assert server.get("/v1/predict", user=user)["items"] == server.get("/v1/predict", user="nobody")["items"]
        refusal(server.http.get("/v1/embeddings", params={"user": user}), 404, "not_found")
        others = server.get("/v1/similar", user="customer-1", k=1_000)["users"]
        others += server.get("/v1/neighbors", item="alder-tent", limit=1_000)["edges"]
        assert not {user, visitor, ""} & {each["user"] for each in others}

    with Server(trained_store, log_level="debug") as server:
        untimed = {"user": visitor, "item": "alder-tent", "id": "first"}
        server.post("/v1/events", [old, untimed, {"user": "customer-1", "item": "alder-tent"}])
        server.post("/v1/users/merge", {"visitor": visitor, "user": user})
        server.stop()
        server.start()
        assert "snapshot.bin" in files_with(trained_store, user.encode())
        assert digest[0] in Version.from_tensors(Registry(store).load("v1")).statics.user_digests
        remaining = server.get("/v1/status")["events"] - len(items_of(server, user))

        server.call("DELETE", "/v1/users", user=user)
        is_gone()
        assert server.post("/v1/events", [old, untimed])["accepted"] == 0
        eventually(lambda: compacted(server))
        assert files_with(trained_store, user.encode()) == files_with(trained_store, visitor.encode()) == []
        assert files_with(trained_store / "models", digest.tobytes()) == []
        assert user not in server.log

        assert server.post("/v1/events", [old, {**old, "user": visitor}])["accepted"] == 0
        server.post("/v1/models/activate", {"version": "v1"})
        is_gone()
        assert files_with(trained_store, user.encode()) == []
        assert server.get("/v1/status")["events"] == remaining
        assert server.post("/v1/events", {"user": user, "item": "birch-mat"})["accepted"] == 1
        assert items_of(server, user) == ["birch-mat"]
    store.close()


def test_a_model_that_saw_a_fast_clock_forgets_an_erased_user_too(trained_store):
    store, digest = open_store(str(trained_store)), digests(["customer-1"]).tobytes()
    version = Version.from_tensors(Registry(store).load("v1"))
    Registry(store).save("v1", replace(version, until=time.time() + 200).tensors())
    store.append(records.encode(records.Erase(time.time(), "customer-1")))
    store.close()
    assert files_with(trained_store / "models", digest) == ["v1.safetensors"]
    run("compact", store=trained_store)
    assert files_with(trained_store / "models", digest) == []


def test_nothing_expires_unasked_and_retention_drops_old_events_and_idle_users(server):
    old = [{"user": f"idle-{n}", "item": f"dusty-{n}", "timestamp": START} for n in range(500)]
    server.post("/v1/items", {"item": "dusty-0", "title": "Still for sale"})
    server.post(
        "/v1/events", [*old, {"user": "loyal", "item": "then", "timestamp": START}, {"user": "loyal", "item": "now"}]
    )
    server.post("/v1/events", {"user": "loyal", "item": "now"})
    server.stop()
    server.start()
    assert server.get("/v1/status")["events"] == 503
    server.stop()
    server.settings["retention_days"] = 30
    server.start()
    eventually(lambda: server.get("/v1/status")["events"] == 2)
    assert [server.get("/v1/status")[count] for count in ("users", "items")] == [1, 2]
    assert items_of(server, "loyal") == ["now", "now"]
    assert files_with(server.store, b"idle-") == []
