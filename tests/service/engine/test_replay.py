"""Live state equals replayed state equals a restored snapshot, whatever the log holds."""

import asyncio
import shutil
import tempfile
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from nextedge.models.ranking.pipeline import Ranker
from nextedge.models.ranking.query import Query
from nextedge.service.engine import recovery
from nextedge.service.engine.live import LiveState
from nextedge.storage.artifacts.registry import Registry
from nextedge.storage.ids import digest
from nextedge.storage.ledger.compaction import compact
from nextedge.storage.log import records
from nextedge.storage.log.locations import open_store
from nextedge.storage.log.records import Events
from nextedge.storage.log.snapshots import SNAPSHOT

USERS = [f"customer-{number}" for number in range(1, 6)]
users = st.sampled_from(USERS)
items = st.sampled_from(["cedar-tent", "cedar-mat", "alder-pen", "new", "newer"])
versions = st.sampled_from(["v1", "v2", "v3"])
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
    st.builds(records.Activate, versions, alongside=st.none() | st.lists(versions, max_size=2)),
    st.builds(records.Activate, versions),
    st.just(records.Reorder()),
    st.builds(records.Schema, st.just({"view": "context"})),
)


def observed(state):
    graph, ranker, vectors = state.graph, Ranker(state), state.jodie.vectors
    seen = [state.events, graph.user_count, graph.item_count, state.model, state.signals.clock, state.untrained_events]
    for row in map(graph.find_user, USERS):
        ranking = ranker.rank(Query(row), 10)
        seen += [[graph.items.names[item] for item in ranking.items], ranking.scores.tolist()]
        if row >= 0:
            seen += [state.user_vector(row).tolist(), graph.edges.time[state.signals.by_user.of(row)].tolist()]
    return [*seen, vectors.items[: len(graph.items)].tolist()]


async def live_through(store, groups):
    """Records of one group are written at once, as by concurrent requests."""
    engine = LiveState(store, store.folder)
    async with engine.running():
        await engine.until_ready(300)
        for group in groups:
            await asyncio.gather(*map(engine.write, group))
        await engine.until(lambda: not engine.outdated, 60, "no rebuild")
    return [engine.ranker_of(model).state for model in engine.models or [None]]


@pytest.fixture
def three_versions(trained_store, monkeypatch):
    """v2 has other weights than v1, and v3 has learned no type. A version reads only the last five edges."""
    monkeypatch.setattr("nextedge.models.state.state.WARM_UP", 5)
    with closing(open_store(str(trained_store))) as store:
        first = recovery.load_version(store, "v1")
        Registry(store).save("v2", replace(first, jodie=first.jodie._replace(cells=-first.jodie.cells)).tensors())
        Registry(store).save("v3", replace(first, types=[]).tensors())
    return trained_store


@settings(max_examples=40, suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow])
@given(st.lists(st.lists(any_record, min_size=1, max_size=3), min_size=1, max_size=8), st.integers(0, 8))
def test_live_equals_replay_equals_snapshot(three_versions, groups, restart):
    with tempfile.TemporaryDirectory() as folder, closing(open_store(folder)) as store:
        shutil.copytree(three_versions / "models", Path(folder) / "models", dirs_exist_ok=True)
        asyncio.run(live_through(store, groups[:restart]))
        live = [observed(state) for state in asyncio.run(live_through(store, groups[restart:]))]
        for default in recovery.replay(store), recovery.restore(store, store.folder):
            states = recovery.live_states(store, default.ledger.live, [default])
            recovery.catch_up(store, states)
            assert live == [observed(state) for state in states]


@pytest.mark.parametrize(("version", "replayed"), [("v2", False), ("v3", True)])
def test_an_activation_keeps_the_shared_state_unless_it_changes_which_context_counts(three_versions, version, replayed):
    async def activate(store):
        engine = LiveState(store, None)
        async with engine.running():
            await engine.until_ready(300)
            await engine.rebuild_with(records.Schema({"view": "context"}))
            before = engine.state.shared
            await engine.rebuild_with(records.Activate(version))
            return before, engine.state

    with closing(open_store(str(three_versions))) as store:
        before, state = asyncio.run(activate(store))
    assert (state.model, state.shared is not before) == (version, replayed)
    assert (state.jodie.first, state.jodie.applied) == (5_995, 6_000)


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


def test_a_snapshot_of_another_log_is_not_used(snapshotted, tmp_path, request):
    request.addfinalizer((other := open_store(str(tmp_path / "other"))).close)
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
    recovery.catch_up(store, [state])
    assert [state.graph.find_user(user) for user in ("kept", "visitor", "erased")] == [0, -1, -1]
    assert (state.events, state.graph.user_count) == (1, 1)
    store.close()
