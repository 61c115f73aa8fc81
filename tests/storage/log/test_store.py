"""The contract that every back end keeps."""

import random
import secrets
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

import pytest
from redises import RedisServer

from nextedge.storage.errors import ConflictError, InputError
from nextedge.storage.log.locations import open_store
from nextedge.storage.log.store import READ_BYTES, DivergedError, Entry, Position, entries


@pytest.fixture(scope="module")
def redis_server(tmp_path_factory):
    with RedisServer(tmp_path_factory.mktemp("contract") / "redis", rdbcompression="no") as running:
        yield running


@pytest.fixture(params=["sqlite", "redis"])
def place(request, tmp_path):
    """A store's location, and the folder in which its files end up."""
    if request.param == "sqlite":
        return str(tmp_path / "store"), tmp_path
    server = request.getfixturevalue("redis_server")
    return f"{server.url}?prefix={secrets.token_hex(4)}&timeout=1", server.folder


@pytest.fixture
def connect(place):
    with ExitStack() as stack:
        yield lambda: stack.enter_context(closing(open_store(place[0])))


@pytest.fixture
def store(connect):
    return connect()


def payloads(store):
    return {position.offset: payload for position, payload in entries(store)}


def test_a_new_store_is_empty(store):
    assert (store.last(), store.read(0), store.names(), store.get("absent")) == (Position(), [], [], None)


def test_only_a_store_that_exists_opens_without_create(place, connect):
    with pytest.raises(InputError, match="no store"):
        open_store(place[0], create=False)
    connect()
    open_store(place[0], create=False).close()


def test_offsets_count_from_one_and_each_append_names_the_one_before(store, connect):
    first, second = store.append(b"\x00\xff\r\n"), store.append(b"b")
    assert (first.previous, first.position.offset) == (Position(), 1)
    assert (second.previous, second.position.offset) == (first.position, 2)
    other = connect()
    assert other.last() == second.position
    assert other.read(0) == [Entry(first.position, b"\x00\xff\r\n"), Entry(second.position, b"b")]
    assert other.read(*first.position) == [Entry(second.position, b"b")]
    assert other.read(*second.position) == []


def test_concurrent_writers_make_one_chain(connect):
    stores = [connect(), connect()]
    with ThreadPoolExecutor(4) as pool:
        appended = list(pool.map(lambda n: stores[n % 2].append(b"%d" % n), range(200)))
    assert payloads(stores[0]) == {each.position.offset: b"%d" % n for n, each in enumerate(appended)}
    chain = sorted(appended)
    assert [each.position.offset for each in chain] == list(range(1, 201))
    assert [each.previous for each in chain[1:]] == [each.position for each in chain[:-1]]


def test_pages_are_bounded_but_hold_at_least_one_entry(store):
    for size in 3 * READ_BYTES, *[READ_BYTES // 2] * 4:
        store.append(bytes(size))
    assert [len(store.read(after)) for after in (0, 1, 4)] == [1, 2, 1]
    assert [position.offset for position, _ in entries(store, 1, 4)] == [2, 3, 4]


def test_a_reader_of_another_history_is_told_so(store):
    offset, stamp = store.append(b"a").position
    for position in (offset, stamp ^ 1), (offset + 1, stamp):
        with pytest.raises(DivergedError):
            store.read(*position)


def test_a_pass_over_the_log_fails_if_its_end_has_gone(store):
    store.append(b"a"), store.append(b"b")
    reading = entries(store)
    next(reading)
    store.rewrite({2: None})
    with pytest.raises(DivergedError):
        list(reading)


def test_waiting_ends_at_an_append_or_in_time(store, connect):
    store.wait(0, 0.01)
    threading.Timer(0.05, connect().append, [b"a"]).start()
    while not store.read(0):
        store.wait(0, 600)
    store.wait(0, 600)
    assert payloads(store) == {1: b"a"}


def test_a_rewrite_keeps_positions_and_frees_no_offset(store):
    positions = [store.append(b"%d" % n).position for n in range(4)]
    store.rewrite({1: b"new", 2: None, 4: None, 9: b"absent"})
    assert store.read(0) == [Entry(positions[0], b"new"), Entry(positions[2], b"2")]
    previous, position = store.append(b"next")
    assert (previous, position.offset) == (positions[2], 5)


def test_a_load_keeps_gaps_and_stamps_and_a_large_rewrite_works(store):
    log = [Entry(Position(3 * n, 2**63 - n), b"%d" % n) for n in range(1, 9_001)]
    store.load([log[:10], log[10:]])
    assert list(entries(store)) == log
    assert store.append(b"next").position.offset == 27_001
    store.rewrite({position.offset: None for position, _ in log})
    assert payloads(store) == {27_001: b"next"}


def test_a_load_is_all_or_nothing_and_only_into_a_new_log(store):
    def broken():
        yield [Entry(Position(1, 1), b"a")]
        raise KeyError

    with pytest.raises(KeyError):
        store.load(broken())
    assert store.append(b"own").position.offset == 1
    with pytest.raises(ConflictError, match="not empty"):
        store.load([[Entry(Position(7, 1), b"a")]])
    assert payloads(store) == {1: b"own"}


def test_blobs_are_replaced_listed_and_deleted(store, connect):
    large = random.Random(0).randbytes(3 * 2**20 + 1)
    for name, content in ("v1.bin", large), ("empty", b""), ("v1", large), ("v1", b"small"):
        store.put(name, content)
    other = connect()
    assert {name: other.get(name) for name in other.names()} == {"empty": b"", "v1": b"small", "v1.bin": large}
    store.delete("v1"), store.delete("v1")
    assert (other.names(), other.get("v1"), other.get("v1.bin")) == (["empty", "v1.bin"], None, large)


def test_a_blob_is_never_seen_half_replaced(store, connect):
    versions, other = [bytes([n]) * (2**21 + n) for n in range(8)], connect()
    store.put("model", versions[0])
    with ThreadPoolExecutor(1) as pool:
        writing = pool.submit(lambda: [store.put("model", version) for version in versions])
        while not writing.done():
            assert other.get("model") in versions
    assert other.get("model") == versions[-1]


def test_scrubbing_leaves_no_old_bytes_in_any_file(store, place):
    def files():
        return b"".join(path.read_bytes() for path in place[1].rglob("*") if path.is_file())

    for payload in b"secret-replaced", b"public-kept", b"secret-removed":
        store.append(payload)
    store.put("a", b"secret-blob"), store.put("b", b"secret-old-blob")
    store.scrub()
    assert files().count(b"secret-") >= 4
    store.rewrite({1: b"blank", 3: None})
    store.delete("a"), store.put("b", b"new")
    store.scrub()
    assert b"secret-" not in files()
    assert b"public-kept" in files()


def test_a_lease_has_one_holder_at_a_time(store, connect):
    other = connect()
    with store.lease("jobs"):
        for rival in store, other:
            with pytest.raises(ConflictError, match="jobs lease"), rival.lease("jobs", 0.1):
                pass
        with other.lease("history"):
            store.append(b"a"), other.append(b"b")
    with other.lease("jobs"):
        assert payloads(other) == {1: b"a", 2: b"b"}


def test_a_lease_ends_with_its_process(store, place):
    holder = (
        "import sys; from nextedge.storage.log.locations import open_store\n"
        "with open_store(sys.argv[1]).lease('jobs'): print(flush=True); input()"
    )
    with subprocess.Popen([sys.executable, "-c", holder, place[0]], stdin=-1, stdout=-1) as process:
        process.stdout.readline()
        with pytest.raises(ConflictError), store.lease("jobs"):
            pass
        process.kill()
    with store.lease("jobs", 60):
        assert store.append(b"a").position.offset == 1
