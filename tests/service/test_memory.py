"""A server whose memory runs out."""

import asyncio
import resource
from contextlib import closing

import numpy as np
import psutil
import pytest
from harness import eventually

from nextedge.models.state.state import State
from nextedge.service.engine.live import LiveState
from nextedge.storage.errors import UnavailableError
from nextedge.storage.log.locations import open_store
from nextedge.storage.log.records import Events
from nextedge.storage.system import memory


def test_writes_that_cannot_fit_are_refused_before_they_are_stored_and_deleting_makes_room(server):
    def batch(number):
        return [{"user": "bot", "item": f"item-{number}-{n}"} for n in range(5_000)]

    server.post("/v1/events", [{"user": "ada", "item": "tent"}, *batch(0)])
    cap = psutil.Process(server.process.pid).memory_info().data + 350 * 2**20
    resource.prlimit(server.process.pid, resource.RLIMIT_DATA, (cap, cap))
    for stored in range(1, 100):
        if not (reply := server.http.post("/v1/events", json=batch(stored))).is_success:
            break
    assert (reply.status_code, reply.json()["code"], stored > 2) == (503, "out_of_memory", True)
    assert server.http.get("/readyz").is_success and server.predict(user="ada")
    assert server.call("DELETE", "/v1/events", user="bot")["deleted"] == 5_000 * stored
    eventually(lambda: server.http.post("/v1/events", json=batch(0)).is_success, 60)
    server.kill()
    server.start()
    assert server.get("/v1/status")["events"] == 5_001


def test_a_state_that_failed_to_apply_a_record_is_not_served(tmp_path, monkeypatch):
    def fail(*_):
        raise MemoryError

    async def scenario(engine):
        event = Events(["ada"], ["tent"], np.ones(1))
        async with engine.running():
            await engine.until_ready(300)
            with monkeypatch.context() as patch:
                patch.setattr(State, "advance", fail)
                with pytest.raises(UnavailableError, match="may or may not"):
                    await engine.write(event)
                with pytest.raises(UnavailableError, match="nothing was stored"):
                    await engine.write(event)
                with pytest.raises(UnavailableError, match="does not fit"):
                    await engine.until_ready()
            await engine.until(lambda: engine.ready, 60, "it never recovered")
            assert engine.state.events == engine.state.signals.applied == 1

    with closing(open_store(str(tmp_path))) as store:
        asyncio.run(scenario(LiveState(store, None)))


def test_a_containers_limit_counts_and_its_cached_files_are_room(tmp_path, monkeypatch):
    for group, limit in ("pod", "1000"), ("pod/app", "max"):
        (tmp_path / group).mkdir()
        files = {"memory.max": limit, "memory.current": "900", "memory.stat": "active_file 20\ninactive_file 30\n"}
        for name, text in files.items():
            (tmp_path / group / name).write_text(text)
    (tmp_path / "membership").write_text("0::/pod/app\n")
    monkeypatch.setitem(memory._CGROUPS, "", (tmp_path, "memory.max", "memory.current"))
    assert list(memory._room_in_cgroups(tmp_path / "membership")) == [150]
