import gzip
import json
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from harness import Server
from streams import START

ODD_IDS = ["a/b", "a:b", "a b", "a+b", "靴", "A", "a", "007", "7", "9007199254740993", "NA", "null", "x'; --", "%41&="]


def history(server, user):
    return [(edge["item"], edge["timestamp"]) for edge in server.get("/v1/neighbors", user=user)["edges"]]


def test_a_read_sees_the_write_with_all_its_fields(api, own):
    event = {"user": own, "item": own, "timestamp": START, "type": "view", "value": 4.1, "label": 1}
    before = api.get("/v1/status")
    reply = api.post("/v1/events", event)
    assert reply == {"accepted": 1, "duplicates": 0, "clamped": 0, "offset": reply["offset"]}
    assert api.get("/v1/neighbors", user=own)["edges"] == api.get("/v1/neighbors", item=own)["edges"] == [event]
    assert api.get("/v1/predict", user=own)["offset"] >= reply["offset"]
    after = api.get("/v1/status")
    assert [after[count] - before[count] for count in ("events", "users", "items")] == [1, 1, 1]


def test_times_that_float32_confuses_stay_apart(api, own):
    api.post("/v1/events", [{"user": own, "item": "x", "timestamp": START + gap} for gap in (1, 60)])
    assert history(api, own) == [("x", START + 60), ("x", START + 1)]


def test_every_spelling_of_an_instant_is_the_same_time(api, own):
    spellings = [START, START * 1000, str(START), "2023-11-14T22:13:20Z", "2023-11-14 23:13:20+01:00"]
    api.post("/v1/events", [{"user": own, "item": "x", "timestamp": each} for each in spellings])
    assert history(api, own) == [("x", START)] * 5


def test_an_event_from_the_future_is_clamped_and_moves_no_clock(api, own):
    before = time.time()
    events = [{"user": own, "item": "x", "timestamp": "2077-01-01"}, {"user": own, "item": "y"}]
    assert api.post("/v1/events", events)["clamped"] == 1
    assert all(before <= at <= time.time() for _, at in history(api, own))
    assert api.get("/v1/status")["clock"] <= time.time()


def test_a_late_event_keeps_its_time_and_a_basket_its_order(api, own):
    for item, at in ("a", 20), ("b", 20), ("c", 20), ("late", 10):
        api.post("/v1/events", {"user": own, "item": item, "timestamp": at})
    assert history(api, own) == [("c", 20), ("b", 20), ("a", 20), ("late", 10)]


def test_ids_are_applied_once_and_odd_names_stay_distinct_across_a_restart(tmp_path, monkeypatch):
    monkeypatch.setenv("LANG", "C")
    monkeypatch.setenv("LC_ALL", "C")
    batch = [{"id": name, "user": name, "item": name, "timestamp": START} for name in ODD_IDS]
    with Server(tmp_path / "store") as server:
        first = server.post("/v1/events", [*batch, batch[0]])
        assert (first["accepted"], first["duplicates"]) == (len(batch), 1)
        server.kill()
        server.start()
        again = server.post("/v1/events", batch)
        assert (again["accepted"], again["duplicates"]) == (0, len(batch))
        assert server.get("/v1/status")["users"] == server.get("/v1/status")["items"] == len(batch)
        for name in ODD_IDS:
            others = set(ODD_IDS) - {name}
            assert history(server, name) == [(name, START)]
            assert server.get("/v1/items", item=name)["item"] == name
            assert server.get("/v1/embeddings", user=name)["dynamic"]
            assert {each["user"] for each in server.get("/v1/similar", user=name, k=50)["users"]} == others
            predicted = server.get("/v1/predict", user=name, exclude_seen=True, k=50)["items"]
            assert {each["item"] for each in predicted} == others
        assert server.post("/v1/events", [{"user": 7, "item": 9007199254740993}] * 2)["accepted"] == 2
        assert [item for item, _ in history(server, "7")] == ["9007199254740993"] * 2 + ["7"]
        server.call("DELETE", "/v1/users", user="a/b")
        server.call("DELETE", "/v1/items", item="a+b")
        assert [name for name in ODD_IDS if not history(server, name)] == ["a/b", "a+b"]


@pytest.mark.parametrize(
    ("field", "written"),
    [
        *(("user", bad) for bad in ('""', "true", "1.5", r'"\ud800"', "null", "[]", json.dumps("x" * 257))),
        *(("value", bad) for bad in ("NaN", "1e999", "true", '"4"')),
        *(("timestamp", bad) for bad in ("NaN", "-1", "1e14", "true", '"03-04-2021 07:01"', '"nan"')),
        ("item", r'"\udfff"'),
        ("type", r'"\ud800"'),
        ("id", '""'),
        ("label", "2"),
        ("features", "[1, 2]"),
        ("timestmap", "1"),
    ],
)
def test_a_bad_row_is_named_and_nothing_is_stored(api, own, refusal, field, written):
    good = json.dumps({"user": own, "item": "x"})
    bad = json.dumps({"user": own, "item": "x", field: "HERE"}).replace('"HERE"', written)
    reply = api.http.post("/v1/events", content=f"[{good}, {bad}]")
    assert refusal(reply).startswith(f"row 1, {field}: ")
    assert [(each["row"], each["field"]) for each in reply.json()["errors"]] == [(1, field)]
    assert history(api, own) == []


def test_skipping_stores_the_good_rows_and_lists_the_rest(api, own):
    good = {"user": own, "item": "x"}
    reply = api.post("/v1/events", [{"user": own}, good, 5, {**good, "features": [1]}, good], on_error="skip")
    assert reply["accepted"] == len(history(api, own)) == 2
    assert [(each["row"], each["field"]) for each in reply["rejected"]] == [(0, "item"), (2, "body"), (3, "features")]


@pytest.mark.parametrize("body", [b"", b"{", b"\xff\xfe\xfd", b"[" * 100_000], ids=range(4))
@pytest.mark.parametrize("path", ["/v1/events", "/v1/items", "/v1/predict", "/v1/users/merge", "/v1/batch"])
def test_a_body_that_is_not_json_is_refused(api, refusal, path, body):
    assert refusal(api.http.post(path, content=body)).startswith("body: ")


def test_bodies_are_limited_in_rows_and_in_bytes_after_unpacking(api, own, refusal):
    event, packed = {"user": own, "item": "x"}, {"Content-Encoding": "gzip"}
    assert "10,000" in refusal(api.http.post("/v1/events", json=[event] * 10_001))
    huge = b" " * (2**24 + 1)
    refusal(api.http.post("/v1/events", content=huge), 413, "too_large")
    refusal(api.http.post("/v1/events", content=iter([huge])), 413, "too_large")
    refusal(api.http.post("/v1/events", content=gzip.compress(huge, 1), headers=packed), 413, "too_large")
    assert "gzip" in refusal(api.http.post("/v1/events", json=event, headers=packed))
    assert api.http.post("/v1/events", content=gzip.compress(json.dumps(event).encode()), headers=packed).is_success
    assert api.post("/v1/events", [])["accepted"] == 0
    assert len(history(api, own)) == 1


def test_concurrent_senders_each_get_their_own_counts(api, own):
    def send(size):
        events = [{"user": own, "item": "x", "id": f"{own}{size}-{n}"} for n in range(size)]
        return api.post("/v1/events", [*events, {"user": own, "item": "x", "id": own}])

    with ThreadPoolExecutor(8) as pool:
        replies = list(pool.map(send, range(24)))
    assert sorted(reply["accepted"] - size for size, reply in enumerate(replies)) == [0] * 23 + [1]


def test_a_store_fixes_its_feature_length(tmp_path, refusal):
    event = {"user": "u", "item": "i"}
    with Server(tmp_path / "store", features=2) as server:
        assert server.post("/v1/events", [event, {**event, "features": [1, 2]}])["accepted"] == 2
        assert "takes 2" in refusal(server.http.post("/v1/events", json={**event, "features": [1, 2, 3]}))
        not_finite = json.dumps({**event, "features": [1, float("nan")]})
        assert refusal(server.http.post("/v1/events", content=not_finite)).startswith("row 0, features.1: ")


def test_one_row_with_features_does_not_pad_the_others(tmp_path):
    event = {"user": "u", "item": "i"}
    with Server(tmp_path / "store", features=1_024) as server:
        server.post("/v1/events", [{**event, "features": [0.5] * 1_024}, *[event] * 9_999])
        assert sum(path.stat().st_size for path in server.store.glob("log.sqlite*")) < 1e6


def test_event_types_never_run_out(api, own):
    api.post("/v1/events", [{"user": own + "junk", "item": own, "type": f"{own}{n}"} for n in range(300)])
    api.post("/v1/events", {"user": own, "item": own, "type": own + "purchase"})
    assert [edge["type"] for edge in api.get("/v1/neighbors", user=own)["edges"]] == [own + "purchase"]
    assert api.predict(user=own, candidates=[own], exclude_seen=[own + "purchase"]) == []


def test_an_event_keeps_its_order(api, own):
    api.post("/v1/events", [{"user": own, "item": "a", "order": 1001}, {"user": own, "item": "b"}])
    assert [edge.get("order") for edge in api.get("/v1/neighbors", user=own)["edges"]] == [None, "1001"]
