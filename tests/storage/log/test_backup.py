import struct
import threading
from contextlib import closing

import msgspec
import pytest
from harness import run
from redises import RedisServer
from xxhash import xxh3_128

from nextedge.storage.errors import ConflictError, FormatError, InputError
from nextedge.storage.log import records
from nextedge.storage.log.backup import Backup, back_up
from nextedge.storage.log.locations import open_back_end, open_store
from nextedge.storage.log.store import entries


@pytest.fixture(params=["sqlite", "redis"])
def location(request, tmp_path):
    if request.param == "sqlite":
        yield str(tmp_path / "target")
    else:
        with RedisServer(tmp_path / "redis") as server:
            yield server.url


@pytest.fixture
def source(tmp_path):
    """A log with gaps, and two blobs."""
    with closing(open_store(str(tmp_path / "source"))) as store:
        for number in range(1, 7):
            store.append(records.encode(records.DeleteItem(str(number) * 400_000)))
        store.rewrite({1: None, 4: None})
        store.put("v1.safetensors", bytes(range(256)) * 9_000), store.put("v1.json", b"{}")
        yield store


@pytest.fixture
def file(source, tmp_path):
    back_up(source, tmp_path / "backup")
    return tmp_path / "backup"


def everything(location):
    with closing(open_store(str(location))) as store:
        return list(entries(store)), {name: store.get(name) for name in store.names()}


def test_a_store_goes_there_and_back_with_nothing_lost(source, location, tmp_path):
    run("backup", tmp_path / "first", store=source.folder)
    assert "4 log entries and 2 model files" in run("restore", tmp_path / "first", "--store", location).stdout
    run("backup", "--out", tmp_path / "second", store=location)
    run("restore", tmp_path / "second", store=tmp_path / "back")
    assert everything(source.folder) == everything(location) == everything(tmp_path / "back")
    assert (tmp_path / "first").stat().st_mode & 0o077 == 0


def test_a_store_that_holds_anything_is_left_alone(file, location):
    with closing(open_store(location)) as store:
        store.append(b"own"), store.put("v1.json", b"own")
        before = everything(location)
        with pytest.raises(ConflictError, match="not empty"):
            Backup(file).restore(store)
    assert everything(location) == before


def test_a_restore_that_stops_is_not_served_and_can_be_run_again(file, source, location):
    checked, whole = Backup(file), file.read_bytes()
    file.write_bytes(whole[:-100])  # the last page can no longer be read
    with closing(open_back_end(location)) as store:
        with pytest.raises(msgspec.DecodeError):
            checked.restore(store)
        assert store.read(0) == []
        with pytest.raises(ConflictError, match="restore"):
            open_store(location)
        file.write_bytes(whole)
        checked.restore(store)
    assert everything(location) == everything(source.folder)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda whole: whole[:-1], "damaged"),
        (lambda whole: whole[:20], "damaged"),
        (lambda whole: whole + b"\0", "damaged"),
        (lambda whole: whole[:-99] + b"?" + whole[-98:], "damaged"),
        (lambda whole: whole[:16] + b"\x02" + whole[17:], "format 2"),
        (lambda whole: b"", "not a backup"),
    ],
)
def test_a_bad_file_is_refused(file, damage, message):
    file.write_bytes(damage(file.read_bytes()))
    with pytest.raises((FormatError, InputError), match=message):
        Backup(file)


@pytest.mark.parametrize(("kind", "body"), [(b"B", ["../outside", b""]), (b"P", [[[2, 0], b"a"], [[1, 0], b"b"]])])
def test_a_sound_checksum_does_not_excuse_bad_content(tmp_path, kind, body):
    frame = msgspec.msgpack.encode(body)
    content = b"nextedge backup\n\x01" + kind + struct.pack("<Q", len(frame)) + frame
    (tmp_path / "made").write_bytes(content + xxh3_128(content).digest())
    done = run("restore", tmp_path / "made", store=tmp_path / "target", check=False)
    assert done.returncode == 1 and "damaged" in done.stderr
    assert not (tmp_path / "target").exists()


def test_only_a_backup_is_overwritten(source, file):
    assert back_up(source, file).entries == 4
    with pytest.raises(InputError, match="not overwritten"):
        back_up(source, source.folder / "log.sqlite")


def test_a_backup_waits_for_a_compaction(source, tmp_path):
    copying = threading.Thread(target=back_up, args=(source, tmp_path / "backup"))
    with source.lease("history"):
        copying.start()
        copying.join(0.2)
        source.rewrite({2: None})
    copying.join()
    assert Backup(tmp_path / "backup").contents.entries == 3
