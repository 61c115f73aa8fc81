from collections import Counter
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nextedge.models.ctdne.graph import walk_graph
from nextedge.models.ctdne.options import CtdneOptions
from nextedge.models.ctdne.sampling import random_stream
from nextedge.models.ctdne.walks import Quota, draw_walks, plan

DISTRIBUTIONS = ["uniform", "linear", "exponential"]
EPOCH = 1_700_000_000.0  # neighbouring seconds are equal in float32


def graph_of(edges, options):
    sources, targets, times = np.array(edges).T
    nodes = int(max(sources.max(), targets.max())) + 1
    return walk_graph(sources.astype(np.int32), targets.astype(np.int32), EPOCH + times, nodes, options)


def walks_of(edges, attempts, **settings):
    options = CtdneOptions(**{"min_walk_length": 2, **settings})
    quota = Quota(attempts * options.walk_length, attempts * options.walk_length, attempts)
    walks = draw_walks(graph_of(edges, options), options, quota, random_stream(0))
    return [tuple(walks.tokens[first:end].tolist()) for first, end in pairwise(walks.bounds)]


def respects_time(walk, edges, ties):
    """Whether some choice of edges makes the walk, never going back in time or straight back along an edge."""
    reachable = {(None, -np.inf)}
    for pair in map(frozenset, pairwise(walk)):
        steps = {(pair, time) for source, target, time in edges if {source, target} == pair}
        reachable = {
            step
            for step in steps
            if any(step[1] > last[1] or (ties and step[1] == last[1] and step != last) for last in reachable)
        }
    return bool(reachable)


def assert_frequencies(drawn, weights):
    counts, expected = Counter(drawn), np.array(list(weights.values())) / sum(weights.values()) * len(drawn)
    assert set(counts) <= set(weights)
    assert np.all(np.abs([counts[key] for key in weights] - expected) <= 4 * np.sqrt(expected))


@settings(deadline=None, derandomize=True, max_examples=150)
@given(
    edges=st.lists(st.tuples(st.integers(0, 6), st.integers(0, 6), st.integers(0, 5)), min_size=1, max_size=20),
    ties=st.booleans(),
    start_edge=st.sampled_from(DISTRIBUTIONS),
    next_edge=st.sampled_from(DISTRIBUTIONS),
    time_scale=st.sampled_from([None, 1e-300, 1e300]),
    shortest=st.integers(2, 4),
)
def test_every_walk_respects_time(edges, ties, start_edge, next_edge, time_scale, shortest):
    edges = [*edges, (0, 1, 2)]
    distributions = {"start_edge": start_edge, "next_edge": next_edge, "time_scale": time_scale}
    walks = walks_of(edges, 50, ties=ties, min_walk_length=shortest, walk_length=8, **distributions)
    assert len(walks) == 50 or shortest > 2
    for walk in set(walks):
        assert shortest <= len(walk) <= 8
        assert respects_time(walk, edges, ties)


@pytest.mark.parametrize(
    ("distribution", "weights"),
    [("uniform", [1, 1, 1, 1]), ("linear", [1, 2, 3, 4]), ("exponential", np.exp(np.array([0, 1, 5, 6]) / 3))],
)
def test_start_edges_follow_their_distribution_in_both_directions(distribution, weights):
    edges = [(0, 1, 0), (2, 3, 1), (4, 5, 5), (6, 7, 6)]
    walks = walks_of(edges[::-1], 40_000, start_edge=distribution, time_scale=3.0, walk_length=2)
    assert_frequencies(walks, {(node, node ^ 1): weights[node // 2] for node in range(8)})


@pytest.mark.parametrize("ties", [False, True])
@pytest.mark.parametrize("distribution", DISTRIBUTIONS)
def test_next_edges_follow_their_distribution(distribution, ties):
    times = {1: 5, 2: 10, 3: 10, 4: 10, 5: 11, 6: 14, 7: 16}
    settings = {"start_edge": "uniform", "next_edge": distribution, "time_scale": 3.0, "ties": ties, "walk_length": 3}
    walks = walks_of([(leaf, 0, time) for leaf, time in times.items()], 200_000, **settings)
    allowed = [2, 4, 5, 6, 7] if ties else [5, 6, 7]
    weights = {
        "uniform": dict.fromkeys(allowed, 1),
        "linear": {leaf: len(allowed) - rank for rank, leaf in enumerate(allowed)},
        "exponential": {leaf: np.exp(-times[leaf] / 3) for leaf in allowed},
    }
    assert_frequencies([walk[2] for walk in walks if walk[0] == 3], weights[distribution])


def test_an_edge_recorded_twice_is_not_a_way_back():
    assert set(walks_of([(0, 1, 0), (1, 0, 0), (0, 1, 0)], 100)) == {(0, 1), (1, 0)}


def test_deepwalk_starts_at_any_node_and_ignores_time():
    walks = walks_of([(0, 1, 3), (0, 2, 2), (0, 2, 1)], 30_000, mode="deepwalk", next_edge="linear", walk_length=3)
    assert_frequencies(walks, {(0, 1, 0): 1, (0, 2, 0): 2, (1, 0, 1): 1, (1, 0, 2): 2, (2, 0, 1): 1, (2, 0, 2): 2})


@pytest.mark.parametrize("max_tokens", [None, 300_000])
def test_walks_stop_at_the_papers_windows_or_at_the_cap(max_tokens):
    options = CtdneOptions(max_tokens=max_tokens, walks_per_node=50)
    graph = graph_of(np.random.default_rng(0).integers(100, size=(20_000, 3)), options)
    chunks, quota = plan(graph, options)
    lengths = np.concatenate(
        [np.diff(draw_walks(graph, options, quota, random_stream(i)).bounds) for i in range(chunks)]
    )
    if max_tokens:
        assert 0.99 * max_tokens < lengths.sum() <= max_tokens
    else:
        assert (lengths - 10 + 1).sum() == pytest.approx(50 * 100 * (80 - 10 + 1), rel=0.01)
