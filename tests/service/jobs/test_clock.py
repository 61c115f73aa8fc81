"""A wall clock that jumps."""

import time
from contextlib import closing

import numpy as np
import pytest
from harness import Server, eventually

from nextedge.service.jobs.scheduler import training_due
from nextedge.service.settings import Settings
from nextedge.storage import records
from nextedge.storage.backlog import Backlog
from nextedge.storage.locations import open_store
from nextedge.storage.replay import ledger_in_time_order

YEAR = 365 * 86_400
SHIFTED = """
import os, time
true_time = time.time
time.time = lambda: true_time() + os.stat(__file__ + ".shift").st_size
"""


@pytest.fixture
def shift(tmp_path, monkeypatch):
    """Sets how many seconds ahead the clock is, in the processes that start from now on."""
    (tmp_path / "sitecustomize.py").write_text(SHIFTED)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    with (tmp_path / "sitecustomize.py.shift").open("wb") as file:
        yield file.truncate


def test_a_jump_forward_expires_nothing_and_afterwards_stalls_nothing(tmp_path, shift):
    def erase(user):
        server.call("DELETE", "/v1/users", user=user)
        eventually(lambda: not (status := server.get("/v1/status"))["erasure_pending"] and not status["rebuilding"], 50)

    with Server(tmp_path / "store", retention_days=30) as server:
        server.post("/v1/events", [{"user": user, "item": "tent"} for user in ("kept", "first", "second")])
        shift(YEAR)
        server.post("/v1/events", [{"user": "kept", "item": "mat"}] * 100)
        erase("first")
        assert server.get("/v1/status")["events"] == 102
        shift(0)
        eventually(lambda: server.get("/v1/status")["clock"] <= time.time(), 50)
        erase("second")
        server.post("/v1/events", {"user": "kept", "item": "stove"})
        history = [edge["item"] for edge in server.get("/v1/neighbors", user="kept", limit=1_000)["edges"]]
        assert history == ["stove", *["mat"] * 100, "tent"]


def test_true_times_come_back_if_it_was_the_earlier_clock_that_was_right(tmp_path):
    def times_after(record):
        store.append(records.encode(record))
        return ledger_in_time_order(store).graph.edges.time.tolist()

    with closing(open_store(str(tmp_path))) as store:
        times_after(records.Events(["a", "a"], ["x", "y"], np.array([5.0, YEAR])))
        assert times_after(records.ClockWentBack(9.0)) == [5, 9]
        assert times_after(records.Compacted(2, YEAR + 1, 0)) == [5, YEAR]


def test_a_run_that_is_dated_in_the_future_does_not_put_off_the_next():
    backlog = Backlog(new_events=1, trained_at=2 * YEAR, has_version=True)
    assert training_due(backlog, Settings(), YEAR) and not training_due(backlog, Settings(), 2 * YEAR + 1)
