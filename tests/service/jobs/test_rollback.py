"""A rollback holds, and status describes the live version."""

from contextlib import closing

import msgspec
import numpy as np
import pytest
from harness import Server

from nextedge.models.progress import silent
from nextedge.models.ranking.scorer import linear_weights
from nextedge.models.state.version import Version
from nextedge.models.training.gate import Verdict
from nextedge.service.jobs import training
from nextedge.service.jobs.scheduler import TRAINING_REST, training_due
from nextedge.service.settings import Settings
from nextedge.storage.artifacts.registry import Registry
from nextedge.storage.ledger.backlog import Backlog
from nextedge.storage.ledger.replay import ledger_in_time_order
from nextedge.storage.log import records
from nextedge.storage.log.locations import open_store


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Makes a version with the given verdict. `meanwhile` happens while it is being trained."""

    def run(passed=True, meanwhile=lambda: None, asked=False):
        monkeypatch.setattr(training, "train", lambda *_, **__: (meanwhile(), Verdict(Version(), passed, "ok", {}))[1])
        return training.run_training(store, Settings(), silent, asked)

    with closing(open_store(str(tmp_path / "store"))) as store:
        run.is_due = lambda: training_due(ledger_in_time_order(store).backlog, Settings(), 1e11)
        yield run


def test_a_rollback_outlasts_runs_until_somebody_ends_it(tmp_path, run):
    def standing(after_events=0):
        offset = server.post("/v1/events", [{"user": "u", "item": "i"}] * after_events)["offset"]
        server.call("PUT", "/v1/event-types", {"types": {f"wait-for-a-rebuild-{offset}": "context"}})
        status = server.get("/v1/status")
        return status["model"], status["held"], status["untrained_events"]

    def activate(version):
        server.post("/v1/models/activate", {"version": version})

    with Server(tmp_path / "store", run_jobs="false") as server:
        standing(3), run()
        assert standing(4) == ("v1", False, 4)
        assert run(passed=False).state == "rejected"
        assert standing(1) == ("v1", False, 5)
        run()
        assert standing(2) == ("v3", False, 2) and run.is_due()

        job = run(meanwhile=lambda: activate("v1"))
        assert (job.state, job.version, job.message) == ("rejected", "v4", "a rollback holds; ok")
        assert standing(1) == ("v1", True, 8) and not run.is_due()
        activate("v1"), run()
        server.kill(), server.start()
        assert standing() == ("v1", True, 8) and server.get("/v1/models")["held"]

        activate("v4")
        assert standing() == ("v4", False, 1)
        activate("v3"), server.post("/v1/train")
        assert standing()[:2] == ("v3", False)
        activate("v1"), run(asked=True)
        assert standing() == ("v6", False, 0) and not run.is_due()


def test_a_skipped_run_does_not_put_off_the_first_automatic_one():
    def add(count):
        backlog.note(1, records.Events(["u"] * count, ["i"] * count, np.ones(count)))

    backlog, settings = Backlog(), Settings()
    add(3), backlog.note(2, records.TrainingEnded(1, 3, 50.0)), add(996)
    assert not training_due(backlog, settings, 51)
    add(1)
    assert training_due(backlog, settings, 51)
    backlog.note(3, records.TrainingEnded(2, 997, 60.0)), add(1)  # skipped again: too few were targets
    assert not training_due(backlog, settings, 61) and training_due(backlog, settings, 60 + TRAINING_REST)


def test_a_version_kept_alongside_answers_as_it_did_when_it_was_the_default(trained_store):
    with Server(trained_store, run_jobs="false") as server:
        first = server.get("/v1/predict", user="customer-1")
        with closing(open_store(str(trained_store))) as store:
            registry = Registry(store)
            plain = Version(ranker=linear_weights(item_slow=1.0), types=Version.from_tensors(registry.load("v1")).types)
            registry.publish(msgspec.structs.replace(registry.describe()[0], version="v2"), plain.tensors())
        assert server.http.get("/v1/predict?user=customer-1&model=v2").status_code == 404

        server.post("/v1/models/activate", {"version": "v2", "alongside": ["v1"]})
        for _ in "live", "restarted":
            default, named = (server.get("/v1/predict", user="customer-1", **model) for model in ({}, {"model": "v1"}))
            assert (default["model"], named["model"]) == ("v2", "v1")
            assert named["items"] == first["items"] != default["items"]
            assert [each["live"] for each in server.get("/v1/models")["versions"]] == [True, True]
            server.kill(), server.start()

        server.post("/v1/models/activate", {"version": "v2", "alongside": []})
        assert server.http.get("/v1/predict?user=customer-1&model=v1").status_code == 404
