"""Damaged files are noticed, never served or copied, and can be set aside."""

import sqlite3
from contextlib import closing
from types import SimpleNamespace

import numpy as np
import psutil
import pytest
from harness import eventually, run
from hypothesis import given
from hypothesis import strategies as st
from xxhash import xxh3_128

from nextedge.service.jobs.checking import examine, set_aside
from nextedge.storage.errors import DamagedError, FormatError, InputError
from nextedge.storage.ledger.compaction import compact
from nextedge.storage.ledger.replay import ledger_in_time_order
from nextedge.storage.log import records
from nextedge.storage.log.backup import Backup, back_up
from nextedge.storage.log.locations import open_store
from nextedge.storage.log.store import entries

EVENTS = records.Events(["ada", "bob"], ["tent", "mat"], np.array([1.0, 2.0]))


def post_batches(server, count=10):
    for batch in range(count):
        server.post("/v1/events", [{"user": f"user-{batch}", "item": f"item-{n}"} for n in range(100)])


def flip(path, at):
    with path.open("r+b") as file:
        file.seek(at)
        byte = file.read(1)[0]
        file.seek(at)
        file.write(bytes([byte ^ 1]))


@given(st.integers(0, 8 * len(records.encode(EVENTS)) - 1))
def test_any_flipped_bit_of_a_record_is_noticed(bit):
    payload = bytearray(records.encode(EVENTS))
    payload[bit // 8] ^= 1 << bit % 8
    with pytest.raises(DamagedError, match="offset 7"):
        records.decode(bytes(payload), 7)


def test_the_write_ahead_log_is_emptied_when_writes_pause_and_at_a_stop(server):
    wal = server.store / "log.sqlite-wal"
    post_batches(server)
    eventually(lambda: wal.stat().st_size == 0, 60)
    post_batches(server)
    server.stop()
    assert not wal.exists()
    server.start()
    assert server.get("/v1/status")["events"] == 2_000


def test_a_log_that_a_damaged_frame_has_cut_short_is_refused(tmp_path):
    with closing(open_store(str(tmp_path / "live"))) as store:
        for _ in range(10):
            store.append(records.encode(EVENTS))
        (tmp_path / "killed").mkdir()
        for name in "log.sqlite", "log.sqlite-wal", "write.lock":
            (tmp_path / "killed" / name).write_bytes((store.folder / name).read_bytes())
    flip(wal := tmp_path / "killed/log.sqlite-wal", wal.stat().st_size // 2)
    with pytest.raises(FormatError, match="but had reached 10"):
        open_store(str(tmp_path / "killed"))


def test_a_log_shorter_than_its_snapshot_is_an_error_and_the_snapshot_brings_the_events_back(server, tmp_path):
    post_batches(server)
    server.stop()
    with closing(sqlite3.connect(server.store / "log.sqlite")) as log, log:
        log.execute("DELETE FROM log WHERE position > 1")
    (server.store / "write.lock").unlink()
    snapshot = (server.store / "snapshot.bin").read_bytes()
    for command in "serve", "compact":
        refused = run(command, check=False, store=server.store, port=server.port)
        assert refused.returncode == 1 and "ends at offset 1, but had reached 10" in refused.stderr
    assert (server.store / "snapshot.bin").read_bytes() == snapshot

    repaired = run("check", "--repair", "--aside", tmp_path / "aside", store=server.store)
    assert "from offset 2 to offset 10" in repaired.stdout
    assert (tmp_path / "aside/snapshot.bin").read_bytes() == snapshot
    run("import", tmp_path / "aside/events.parquet", store=server.store)
    server.start()
    assert server.get("/v1/status")["events"] == 1_000


def test_a_flipped_id_is_named_and_never_served_until_it_is_set_aside(server, tmp_path):
    post_batches(server)
    server.stop()
    (server.store / "snapshot.bin").unlink()
    flip(path := server.store / "log.sqlite", path.read_bytes().index(b"user-4") + 5)
    found = run("check", check=False, store=server.store)
    assert found.returncode == 1 and "offset 5 is damaged" in found.stdout
    assert "offset 5 is damaged" in run("backup", tmp_path / "backup", check=False, store=server.store).stderr
    assert not (tmp_path / "backup").exists()

    server.start(until=lambda reply: "offset 5 is damaged" in reply.text)
    assert server.http.post("/v1/events", json={"user": "a", "item": "b"}).json()["code"] == "unreadable_store"
    run("check", "--repair", "--aside", tmp_path / "aside", store=server.store)
    assert b"user-5" in (tmp_path / "aside/record-5.bin").read_bytes()
    assert server.get("/v1/status")["events"] == 900
    assert len(server.get("/v1/neighbors", user="user-5", limit=1_000)["edges"]) == 100
    assert "Nothing is damaged" in run("check", store=server.store).stdout


def test_a_backup_with_a_damaged_record_is_not_restored(tmp_path):
    with closing(open_store(str(tmp_path / "store"))) as store:
        store.append(records.encode(EVENTS))
        back_up(store, tmp_path / "backup")
    content = (tmp_path / "backup").read_bytes()[:-16].replace(b"ada", b"adb")
    (tmp_path / "backup").write_bytes(content + xxh3_128(content).digest())
    with pytest.raises(FormatError, match="damaged record, at offset 1"):
        Backup(tmp_path / "backup")


def test_compaction_gives_a_record_of_format_1_its_checksum(tmp_path):
    with closing(open_store(str(tmp_path))) as store:
        store.append(b"\x01" + records.encode(EVENTS)[9:])
        compact(store, 1, 0)
        assert [payload for _, payload in entries(store)] == [records.encode(EVENTS)]


@pytest.mark.parametrize(("kind", "refused"), [("nfs4", True), ("fuse.sshfs", True), ("xfs", False)])
def test_a_folder_on_a_network_file_system_is_refused(tmp_path, monkeypatch, kind, refused):
    mounts = {"/": "nfs", str(tmp_path): kind, str(tmp_path / "sto"): "ext4"}
    table = [SimpleNamespace(mountpoint=place, fstype=its) for place, its in mounts.items()]
    monkeypatch.setattr(psutil, "disk_partitions", lambda all: table)
    if refused:
        with pytest.raises(InputError, match=f"is on {kind}"):
            open_store(str(tmp_path / "store"))
    else:
        with closing(open_store(str(tmp_path / "store"))) as store:
            assert store._writer.execute("PRAGMA fullfsync").fetchone() == (1,)


def test_repair_mends_the_records_that_an_import_and_an_erasure_hang_on(tmp_path):
    part = records.Events(EVENTS.users, EVENTS.items, EVENTS.times, batch="file")
    with closing(open_store(str(tmp_path / "store"))) as store:
        store.append(records.encode(part))
        for record in records.Imported("file"), records.Erase(5.0, "ada"):
            payload = records.encode(record)
            store.append(payload[:-1] + bytes([payload[-1] ^ 4]))
        set_aside(store, examine(store), None, tmp_path / "aside")
        assert ledger_in_time_order(store).graph.users.names == ["bob"]
