"""A wall clock that jumps."""

import time

import pytest
from harness import Server, eventually

from nextedge.service.jobs.scheduler import training_due
from nextedge.service.settings import Settings
from nextedge.storage.ledger.backlog import Backlog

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


def test_true_times_come_back_if_it_was_the_earlier_clock_that_was_right(tmp_path, shift):
    def times():
        return [edge["timestamp"] for edge in server.get("/v1/neighbors", user="ada")["edges"]]

    shift(YEAR)
    with Server(tmp_path / "store") as server:
        server.post("/v1/events", [{"user": "ada", "item": item} for item in "abc"])
        true_times = times()
        shift(0)
        eventually(lambda: max(times()) <= time.time(), 50)
        assert server.call("DELETE", "/v1/events", item="a", until=time.time())["deleted"] == 1
        shift(YEAR)
        eventually(lambda: times() == true_times[:2], 50)


def test_a_run_that_is_dated_in_the_future_does_not_put_off_the_next():
    backlog = Backlog(new_events=1, trained_at=2 * YEAR, activation_offset=1)
    assert training_due(backlog, Settings(), YEAR) and not training_due(backlog, Settings(), 2 * YEAR + 1)
