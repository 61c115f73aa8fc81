import tempfile
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nextedge.storage import compaction, records
from nextedge.storage.compaction import compact
from nextedge.storage.records import Erase, Events, Imported, Item, Items, Labels, Merge
from nextedge.storage.replay import ledger_in_time_order
from nextedge.storage.sqlite import SqliteStore
from nextedge.storage.store import entries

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
    st.builds(lambda user, at: Labels([user], [at], [1]), USERS, TIMES),
)
LOGS = st.lists(LIVE | st.builds(events, ROWS, st.just("file")) | st.just(Imported("file")), min_size=4, max_size=14)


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
