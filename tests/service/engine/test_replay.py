"""Live state equals replayed state equals a restored snapshot, whatever the log holds."""

import asyncio
import shutil
import tempfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from nextedge.models.ranking.ranker import Query, Ranker
from nextedge.service.engine import recovery
from nextedge.service.engine.live import LiveState
from nextedge.storage.ids import digest
from nextedge.storage.ledger.compaction import compact
from nextedge.storage.log import records
from nextedge.storage.log.locations import open_store
from nextedge.storage.log.records import Events
from nextedge.storage.log.snapshots import SNAPSHOT

USERS = [f"customer-{number}" for number in range(1, 6)]
users = st.sampled_from(USERS)
items = st.sampled_from(["cedar-tent", "cedar-mat", "alder-pen", "new", "newer"])
times = st.sampled_from([5.0, 6.0, 6.0, 100.0, 4_000.0, 1e6]).map(lambda seconds: 1.7e9 + seconds)


@st.composite
def events(draw):
    row = st.tuples(users, items, times, st.integers(0, 12), st.sampled_from(["", "view", "purchase", "dislike"]))
    names, things, moments, keys, types = map(list, zip(*draw(st.lists(row, min_size=1, max_size=6)), strict=True))
    return Events(names, things, np.array(moments), np.array(keys), types)


metadata = st.builds(records.Item, items, categories=st.lists(st.sampled_from("ab")), available=st.booleans())
any_record = st.one_of(
    events(),
    events(),
    events(),
    st.builds(records.Items, st.lists(metadata, max_size=3), st.none()),
    st.builds(records.DeleteItem, items),
    st.builds(records.Merge, users, users, times),
    st.builds(records.Erase, times, users),
    st.builds(lambda user, at: records.DeleteEvents([digest(user)], since=at), users, times),
    st.builds(lambda user: records.UndoMerge(digest(user), -1), users),
    st.just(records.Activate("v1")),
    st.builds(records.Schema, st.just({"view": "context"})),
)


def observed(state):
    graph, ranker, vectors = state.graph, Ranker(state), state.jodie.vectors
    seen = [state.events, graph.user_count, graph.item_count, state.model, state.signals.clock]
    for row in map(graph.find_user, USERS):
        ranking = ranker.rank(Query(row), 10)
        seen += [[graph.items.names[item] for item in ranking.items], ranking.scores.tolist()]
        if row >= 0:
            seen += [vectors.users[row].tolist(), graph.edges.time[state.signals.by_user.of(row)].tolist()]
    return [*seen, vectors.items[: len(graph.items)].tolist()]


async def live_through(store, groups):
    """Records of one group are written at once, as by concurrent requests."""
    engine = LiveState(store, store.folder)
    async with engine.running():
        await engine.until_ready(300)
        for group in groups:
            await asyncio.gather(*map(engine.write, group))
        await engine.until(lambda: not engine.state.ledger.stale, 60, "no rebuild")
    return engine.state


@settings(max_examples=40, suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow])
@given(st.lists(st.lists(any_record, min_size=1, max_size=3), min_size=1, max_size=8), st.integers(0, 8))
def test_live_equals_replay_equals_snapshot(trained_store, groups, restart):
    with tempfile.TemporaryDirectory() as folder:
        shutil.copytree(trained_store / "models", Path(folder) / "models")
        store = open_store(folder)
        asyncio.run(live_through(store, groups[:restart]))
        live = observed(asyncio.run(live_through(store, groups[restart:])))
        assert live == observed(recovery.replay(store))
        assert live == observed(recovery.restore(store, store.folder))
        store.close()


@pytest.fixture
def snapshotted(trained_store):
    store = open_store(str(trained_store))
    recovery.save(recovery.replay(store), trained_store)
    yield store
    store.close()


def test_a_snapshot_catches_up_with_later_entries(snapshotted):
    snapshotted.append(records.encode(Events(USERS, ["new"] * 5, np.full(5, 1.8e9))))
    assert observed(recovery.restore(snapshotted, snapshotted.folder)) == observed(recovery.replay(snapshotted))


@pytest.mark.parametrize("damage", [lambda b: b"", lambda b: b[: len(b) // 2], lambda b: b[:999] + b"?!" + b[1001:]])
def test_a_damaged_snapshot_is_not_used(snapshotted, damage):
    path = snapshotted.folder / SNAPSHOT
    path.write_bytes(damage(path.read_bytes()))
    assert recovery.restore(snapshotted, snapshotted.folder) is None


def test_a_snapshot_of_another_log_is_not_used(snapshotted, tmp_path):
    other = open_store(str(tmp_path / "other"))
    for _ in range(snapshotted.last().offset + 1):
        other.append(records.encode(records.DeleteItem("x")))
    assert recovery.restore(other, snapshotted.folder) is None


def test_the_cap_on_edges_keeps_the_newest_in_memory_and_all_in_the_count(snapshotted):
    newest = recovery.replay(snapshotted).graph.edges.time[5_000:6_000]
    snapshotted.append(records.encode(records.Schema(max_edges=1_000)))
    state = recovery.replay(snapshotted)
    assert (state.events, state.graph.edges.time[: state.graph.size].tolist()) == (6_000, newest.tolist())


def test_a_state_that_read_the_log_before_a_compaction_still_drops_those_it_erased(tmp_path):
    store = open_store(str(tmp_path))
    store.append(records.encode(Events(["kept", "visitor", "erased"], ["a", "b", "c"], np.arange(3.0))))
    state = recovery.replay(store)
    store.append(records.encode(records.Merge("visitor", "erased", 3.0)))
    compact(store, store.append(records.encode(records.Erase(4.0, "erased"))).position.offset, 0)
    recovery.catch_up(state, store)
    assert [state.graph.find_user(user) for user in ("kept", "visitor", "erased")] == [0, -1, -1]
    assert (state.events, state.graph.user_count) == (1, 1)
    store.close()
