"""Training, swapping and rolling back, through a real server."""

import json
import threading
from contextlib import closing

import httpx
import numpy as np
import pytest
from harness import Server, eventually, run
from streams import shop_events, write_csv

from nextedge.models.progress import silent
from nextedge.models.state.version import Version
from nextedge.models.training.gate import Verdict
from nextedge.service.engine.recovery import replay
from nextedge.service.jobs import training
from nextedge.service.jobs.scheduler import rest_left
from nextedge.service.settings import Settings
from nextedge.storage.artifacts.registry import KEPT, Registry
from nextedge.storage.log import records
from nextedge.storage.log.locations import open_store


def test_one_event_moves_both_vectors_and_shows_in_the_next_prediction(trained_store):
    with Server(trained_store) as server:
        nodes = {"user": "customer-1"}, {"item": "hazel-tent"}
        before = [server.get("/v1/embeddings", **node) for node in nodes]
        for user in ("customer-1", "newcomer"):
            server.post("/v1/events", {"user": user, "item": "hazel-tent", "type": "view"})
        for node, old in zip(nodes, before, strict=True):
            new = server.get("/v1/embeddings", **node)
            assert (new["static"], new["model"]) == (old["static"], "v1")
            assert np.linalg.norm(new["static"]) == pytest.approx(1, abs=1e-3)
            assert np.abs(np.subtract(new["dynamic"], old["dynamic"])).max() > 1e-3
        for user in ("customer-1", "newcomer"):
            assert any("sleeping-bag" in item for item in server.predict(user=user, k=4))


def test_a_retrain_under_live_traffic_fails_no_request_and_misses_no_event(trained_store):
    with Server(trained_store) as server:
        statuses, stop, later = [], threading.Event(), iter(shop_events(30_000)[6_000:])

        def traffic():
            with httpx.Client(base_url=server.url, trust_env=False, timeout=60) as http:
                while not stop.wait(0.01):
                    event = next(later)
                    statuses.append(http.post("/v1/events", json=event).status_code)
                    statuses.append(http.get("/v1/predict", params={"user": event["user"]}).status_code)

        thread = threading.Thread(target=traffic)
        thread.start()
        try:
            job = server.train()
        finally:
            stop.set()
            thread.join()

        status = server.get("/v1/status")
        assert (job["state"], status["model"], set(statuses)) == ("succeeded", "v2", {200})
        assert status["events"] == 6_000 + len(statuses) // 2
        assert status["live_accuracy"]["mrr"] > 3 * status["live_accuracy"]["trending_mrr"]
        newest = server.get("/v1/models")["versions"][0]
        assert newest["live"] and "goes on from the live" in newest["reason"] and newest["metrics"]["live_mrr"] > 0

        server.call("DELETE", "/v1/items", item="cedar-tent")
        server.post("/v1/events", {"user": "customer-1", "item": "cedar-tent"})
        assert server.post("/v1/models/activate", {"version": "v1"})["model"] == "v1"
        assert server.http.post("/v1/models/activate", json={"version": "../v9"}).status_code == 404
        server.stop()
        server.start()
        assert server.get("/v1/status")["model"] == "v1"
        assert "cedar-tent" not in server.predict(user="customer-1", k=1_000)


def test_a_server_says_why_it_skips_training_and_later_trains_by_itself_with_its_encoder(tmp_path):
    with Server(tmp_path, auto_train="true", train_events=300, encoder="attention") as server:
        events = shop_events(330)
        server.post("/v1/events", events[:3])
        job = server.train()
        assert (job["state"], server.get("/v1/status")["model"]) == ("skipped", None)
        assert "there are 3" in job["message"]
        server.post("/v1/events", events[3:])
        assert eventually(lambda: server.get("/v1/status")["model"]) == "v1"
        eventually(lambda: server.get("/v1/train")["state"] == "succeeded")
        assert "with the attention encoder" in server.get("/v1/train")["message"]
        assert len(server.predict(user=events[0]["user"])) == 10


def test_a_replay_over_http_gives_the_figures_of_evaluate(tmp_path):
    events, store = shop_events(3_000, seed=1), tmp_path / "store"
    run("import", write_csv(tmp_path / "start.csv", events[:2_400]), store=store)
    assert "v1 is live" in run("train", store=store).stdout
    whole = write_csv(tmp_path / "all.csv", events)
    report = json.loads(run("evaluate", whole, "--store", store, "--json", "--plot", tmp_path / "plot.png").stdout)

    ranks = []
    with Server(store) as server:
        server.post("/v1/events", events[2_400:2_700])
        for event in events[2_700:]:
            ranked = server.predict(user=event["user"], at=event["timestamp"], k=100)
            ranks.append(ranked.index(event["item"]) + 1 if event["item"] in ranked else np.inf)
            server.post("/v1/events", event)

    assert np.mean(1 / np.array(ranks)) == pytest.approx(report["mrr"], abs=1e-12)
    assert np.mean(np.array(ranks) <= 10) == report["recall"] > 0.3
    assert (tmp_path / "plot.png").read_bytes().startswith(b"\x89PNG")
    assert "Co-occurrence" in run("evaluate", whole, "--store", store).stdout
    too_early = run("evaluate", tmp_path / "start.csv", "--store", store, check=False)
    assert too_early.returncode == 1 and "trained on events later" in too_early.stderr


def test_automatic_runs_rest_in_proportion_to_their_cost(trained_store):
    with closing(open_store(str(trained_store))) as store:
        (run_before,) = Registry(store).describe()
        cost, ended = run_before.metrics["cpu_seconds"], run_before.created
        assert cost / (cost + rest_left(store, Settings(), ended)) < 0.25
        assert rest_left(store, Settings(), ended + 5 * cost) < 0
        assert rest_left(store, Settings(train_events=100), ended) < cost / 10


def test_a_version_made_live_during_a_run_outlasts_the_pruning_after_it(tmp_path, monkeypatch):
    with closing(open_store(str(tmp_path))) as store:
        for number in range(1, KEPT + 1):
            Registry(store).save(f"v{number}", Version().tensors())
        store.append(records.encode(records.Activate(f"v{KEPT}")))

        def lose_after_a_rollback(*_, **__):
            store.append(records.encode(records.Activate("v1")))
            return Verdict(Version(), False, "worse", {})

        monkeypatch.setattr(training, "train", lose_after_a_rollback)
        assert training.run_training(store, Settings(), silent).state == "rejected"
        assert replay(store).model == "v1"


@pytest.mark.parametrize(("times", "late"), [([1, 2, 3], False), ([1, 3, 2], True), ([2, 1, 3], False)])
def test_a_run_has_late_events_put_in_order_if_there_are_any(tmp_path, monkeypatch, times, late):
    """A little disorder among different users is not lateness."""
    monkeypatch.setattr(training, "train", lambda *_, **__: Verdict(Version(), True, "first", {}))
    with closing(open_store(str(tmp_path))) as store:
        store.append(records.encode(records.Events(["a", "b", "b"], ["x", "y", "z"], np.array(times, float))))
        for _ in range(2):
            training.run_training(store, Settings(), silent)
        assert [records.kind_of(entry.payload) for entry in store.read(0)].count("Reorder") == late
        assert replay(store).graph.edges.time[:3].tolist() == (sorted(times) if late else times)
