import tempfile
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nextedge.storage.ids import digest
from nextedge.storage.ledger import compaction
from nextedge.storage.ledger.compaction import compact
from nextedge.storage.ledger.replay import ledger_in_time_order
from nextedge.storage.log import records
from nextedge.storage.log.records import (
    DeleteEvents,
    Erase,
    Events,
    Imported,
    Item,
    Items,
    Labels,
    Merge,
    UndoImport,
    UndoMerge,
)
from nextedge.storage.log.sqlite import SqliteStore
from nextedge.storage.log.store import entries

IN_MEMORY = "/dev/shm" if Path("/dev/shm").is_dir() else None  # hundreds of stores would wait for the disk
NAMES = [f"person-{letter}" for letter in "abcd"]
USERS, TIMES = st.sampled_from(NAMES), st.integers(1, 9).map(float)


def events(rows, batch=None):
    users, items, times, keys = zip(*rows, strict=True)
    return Events(list(users), list(items), np.array(times, float), np.array(keys) if any(keys) else None, batch=batch)


ROWS = st.lists(
    st.tuples(USERS, st.sampled_from("xyz"), TIMES, st.sampled_from([0, 0, 1, 2, 3])), min_size=1, max_size=4
)
LIVE = st.one_of(
    st.builds(events, ROWS),
    st.builds(Merge, USERS, USERS, TIMES),
    st.builds(Erase, TIMES, USERS),
    st.builds(lambda user, at: DeleteEvents([digest(user)], since=at), USERS, TIMES),
    st.builds(lambda user, at: Labels([user], [at], [1]), USERS, TIMES),
)
UNDOING = st.builds(lambda user: UndoMerge(digest(user), -1), USERS) | st.just(UndoImport("file"))
LOGS = st.lists(
    LIVE | st.builds(events, ROWS, st.just("file")) | st.just(Imported("file")) | UNDOING, min_size=4, max_size=14
)


@contextmanager
def store_of(log):
    with tempfile.TemporaryDirectory(dir=IN_MEMORY) as folder, closing(SqliteStore(Path(folder))) as store:
        for record in log:
            store.append(records.encode(record))
        yield store


def meaning(store):
    graph = ledger_in_time_order(store).graph
    users, items, edges = graph.users.names, graph.items.names, graph.edges
    return {
        "edges": [(users[edges.user[n]], items[edges.item[n]], edges.time[n]) for n in range(graph.size)],
        "labels": [(users[label.user], label.time) for label in graph.labels],
        "merges": {users[visitor]: users[user] for visitor, user in graph.merged_into.items()},
        "tombstones": graph.tombstones,
    }


def payloads(store):
    return [entry.payload for entry in entries(store)]


@settings(max_examples=100)
@given(LOGS, st.lists(LIVE, max_size=4))
def test_compaction_changes_neither_what_the_log_means_nor_what_later_records_do(log, later):
    with store_of(log) as store, store_of([*log, *later]) as untouched:
        before = meaning(store)
        compact(store, len(log), 0)
        assert meaning(store) == before
        once = payloads(store)
        compact(store, len(log), 0)
        assert payloads(store) == once
        for record in later:
            store.append(records.encode(record))
        assert meaning(store) == meaning(untouched)


@settings(max_examples=40)
@given(LOGS, st.integers(0, 4))
def test_a_compaction_that_is_killed_can_be_run_again(log, rewrites):
    class Dying:
        def __getattr__(self, name):
            nonlocal rewrites
            if name == "rewrite" and (rewrites := rewrites - 1) < 0:
                raise InterruptedError
            return getattr(store, name)

    with store_of(log) as store, pytest.MonkeyPatch.context() as patch:
        patch.setattr(compaction, "_BYTES_AT_ONCE", 1)
        before = meaning(store)
        with suppress(InterruptedError):
            compact(Dying(), len(log), 0)
        assert meaning(store) == before
        compact(store, len(log), 0)
        assert meaning(store) == before


@settings(max_examples=40)
@given(LOGS, USERS)
def test_no_byte_of_an_erased_persons_ids_stays_in_the_folder(log, user):
    with store_of(log) as store:
        names = ledger_in_time_order(store).graph.names_of(user)
        compact(store, store.append(records.encode(Erase(10.0, user))).position.offset, 0)
        store.scrub()
        content = b"".join(path.read_bytes() for path in store.folder.rglob("*") if path.is_file())
        assert [name for name in names if name.encode() in content] == []


@settings(max_examples=40)
@given(LOGS, TIMES)
def test_retention_drops_exactly_the_events_before_its_horizon(log, horizon):
    with store_of(log) as store:
        expected = [edge for edge in meaning(store)["edges"] if edge[2] >= horizon]
        compact(store, len(log), horizon)
        assert meaning(store)["edges"] == expected


def test_the_parts_of_an_unfinished_import_go():
    whole = [Items([Item("kept")], "whole"), Imported("whole")]
    with store_of([events([("u", "i", 1, 0)], "killed"), Items([Item("i")], "killed"), *whole]) as store:
        compact(store, 4, 0)
        assert payloads(store) == [records.encode(record) for record in whole]


def test_rounds_of_erasing_leave_no_id_in_a_file_that_shrinks():
    random, erased = np.random.default_rng(0), []
    with store_of([]) as store:
        for turn in range(6):
            users = [f"<{turn}-{number}-{'x' * random.integers(200)}>" for number in range(400)]
            for user in users:
                store.append(records.encode(events([(user, "x" * random.integers(1, 900), 1, 0)])))
            for user in random.permutation(users)[:360].tolist():
                erased.append(user), store.append(records.encode(Erase(2.0, user)))
            store._checkpoint(1)
            before = (store.folder / "log.sqlite").stat().st_size
            compact(store, store.last().offset, 0)
            store.scrub()
            content = (store.folder / "log.sqlite").read_bytes()
            assert len(content) < before and not [user for user in erased if user.encode() in content]


def test_expired_events_with_ids_can_be_stored_again():
    old, new = ("u", "old", 1, 11), ("u", "new", 9, 12)
    with store_of([events([old, new])]) as store:
        compact(store, 1, 5)
        store.append(records.encode(events([old, new])))
        assert meaning(store)["edges"] == [("u", "old", 1), ("u", "new", 9)]
