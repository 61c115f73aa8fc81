import tracemalloc
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from streams import ledger_of

from nextedge.models.ranking.pipeline import Ranker
from nextedge.models.ranking.query import Query
from nextedge.models.ranking.scorer import ROWS, TRENDING
from nextedge.models.signals import links, pairs, popularity
from nextedge.models.state.state import State
from nextedge.storage.log.records import Events, Merge
from nextedge.storage.log.store import Position


def state_of(*columns, **optional):
    state = State.of(ledger_of(*columns, **optional))
    state.advance()
    return state


def successors(state, item):
    counts, (first, width) = state.signals.counts, links.NEXT
    row = counts.links[counts.items["links"][state.graph.items.find(f"i{item}")], first : first + width]
    return {state.graph.items.names[link["item"]] for link in row if link["weight"]}


@given(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 3), st.integers(0, 9)), min_size=1, max_size=80))
def test_adjacency_is_in_order_of_time_then_arrival(events):
    state = state_of(*zip(*events, strict=True))
    edges = state.graph.edges
    for adjacency, nodes in ((state.signals.by_user, edges.user), (state.signals.by_item, edges.item)):
        for node in set(nodes[: len(events)]):
            expected = sorted((e for e in range(len(events)) if nodes[e] == node), key=lambda e: edges.time[e])
            assert adjacency.of(node).tolist() == expected


def test_a_late_event_makes_no_transition_and_is_not_the_last_item():
    state = state_of([1, 1, 1], ["a", "late", "b"], [20, 10, 30])
    assert successors(state, "a") == {"ib"}
    assert successors(state, "late") == set()


def test_links_lead_on_from_a_low_rating_and_never_to_it():
    stars = np.float32([5, 5, 1, 5])
    state = state_of([0, 1, 1, 1], ["low", "a", "low", "b"], types=["rating"] * 4, values=stars)
    assert (successors(state, "a"), successors(state, "low")) == (set(), {"ib"})
    table = state.signals.counts.links
    assert state.graph.items.find("ilow") not in table["item"][table["weight"] > 0]


def test_a_basket_keeps_its_order():
    state = state_of([1, 1, 1], ["a", "b", "c"], [5, 5, 5])
    assert (successors(state, "a"), successors(state, "b")) == ({"ib"}, {"ic"})


def test_one_event_from_the_future_does_not_move_the_clock():
    assert state_of([1, 2, 3, 4, 5], [1] * 5, [10, 11, 1e9, 12, 13]).signals.clock == 12


def test_late_events_are_counted_as_of_their_own_time():
    items = [*range(20_000), *["now"] * 5, *["old"] * 50]
    state = state_of(range(len(items)), items, [*range(100, 20_105), *[150] * 50])
    best = Ranker(state).rank(Query(), 1, TRENDING).items[0]
    assert state.graph.items.names[best] == "inow"
    assert state.signals.counts.items["people"][state.graph.items.find("iold")] == 50


def test_frequent_successors_outlast_a_flood_of_rare_ones():
    random = np.random.default_rng(0)
    following = np.where(random.random(6_000) < 0.3, random.integers(1, 6, 6_000), 10 + np.arange(6_000))
    state = state_of(np.repeat(np.arange(6_000), 2), np.column_stack([np.zeros(6_000, int), following]).ravel())
    assert {f"i{item}" for item in range(1, 6)} <= successors(state, 0)


def test_the_pool_holds_exactly_the_most_active_items():
    items = np.random.default_rng(0).zipf(1.2, 30_000) % 9_000
    counts = state_of(range(len(items)), items).signals.counts
    levels = counts.items["slow"]
    assert sorted(levels[counts.pool]) == sorted(levels)[-popularity.POOL :]


def test_chained_merges_keep_no_copies_of_a_long_history():
    state = state_of([0] * 10_000 + [*range(1, 4_001, 2)], [*range(10_000), *range(2_000)])
    state.shared.apply(Position(), Merge("u0", "u1", 0.0))
    tracemalloc.start()
    for user in range(1, 4_000):
        state.shared.apply(Position(), Merge(f"u{user}", f"u{user + 1}", 0.0))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4e6
    counts, user = state.signals.counts, state.graph.find_user("u0")
    assert (user, len(state.graph.names_of("u7"))) == (state.graph.users.find("u4000"), 4_001)
    assert np.count_nonzero(counts.pairs[:, pairs.KEY]) == counts.totals["pairs"] == 10_000
    assert state.signals.by_user.of(user).tolist() == list(range(12_000))
    assert not len(Ranker(state).rank(Query(user, exclude_seen=True), 10).items)


_user, _time = st.sampled_from("abcd"), st.integers(0, 9)
_event = st.tuples(_user, st.sampled_from("uvwxyz"), _time, st.sampled_from(["view", "view", "refund", "impression"]))


@given(st.lists(st.one_of(_event, _event, _event, st.tuples(_user, _user)), min_size=20, max_size=80))
def test_each_persons_latest_verdict_counts_once_whatever_the_order_of_events_and_merges(steps):
    state = State()
    for step in steps:
        if len(step) == 2:
            state.shared.apply(Position(), Merge(*step, 0.0))
        else:
            state.shared.apply(Position(), Events([step[0]], [step[1]], np.array([step[2]], float), types=[step[3]]))
    state.advance()
    graph, counts = state.graph, state.signals.counts
    events = [(number, *step) for number, step in enumerate(step for step in steps if len(step) == 4)]
    verdicts = {
        (graph.find_user(user), graph.items.find(item)): (kind, edge)
        for edge, user, item, _, kind in sorted(events, key=lambda event: event[3])
        if kind != "impression"
    }
    for item, node in enumerate(counts.items[: len(graph.items)]):
        ticks = counts.like_ticks[
            [edge for (_, its), (kind, edge) in verdicts.items() if (its, kind) == (item, "view")]
        ]
        assert node["people"] == len(ticks)
        assert np.exp(node["fast"]) == pytest.approx(1 + np.exp(ticks / popularity.FAST).sum(), rel=1e-4)
    everything = np.arange(len(graph.items), dtype=np.int32)
    for user in {user for user, _ in verdicts}:
        hidden = set(everything) - set(Ranker(state).rank(Query(user, candidates=everything), 10).items)
        assert hidden == {item for (whose, item), (kind, _) in verdicts.items() if (whose, kind) == (user, "refund")}


def test_a_dislike_holds_and_is_lifted_from_beyond_the_history_that_is_read():
    types = ["dislike", "dislike", "view", *[""] * 1_500]
    state = state_of([0] * len(types), [0, 1, 1, *[2] * 1_500], types=types)
    assert sorted(Ranker(state).rank(Query(0, candidates=np.arange(3, dtype=np.int32)), 10).items) == [1, 2]


def test_pair_counts_cover_a_history_longer_than_the_one_that_is_read():
    items = np.random.default_rng(0).integers(40, size=5_000)
    state = state_of([1] * len(items), items)
    ranker = Ranker(state)
    candidates = ranker.featurize(Query(0))
    found = 2 ** ranker.buffers.features[ROWS["pair_count"], : len(candidates)] - 1
    truth = Counter(f"i{item}" for item in items)
    expected = [truth[state.graph.items.names[item]] for item in candidates]
    np.testing.assert_allclose(found, expected, rtol=0.07)
