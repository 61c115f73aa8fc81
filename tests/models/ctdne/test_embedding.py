from dataclasses import replace

import numpy as np
import pytest

from nextedge.models.ctdne.embedding import embed
from nextedge.models.ctdne.options import CtdneOptions
from nextedge.models.ctdne.skipgram import Embedding
from nextedge.storage.errors import InputError

SMALL = CtdneOptions(dimensions=16, min_walk_length=3, max_tokens=200_000, threads=1)


def communities(nodes=80, seed=0):
    """Nine edges in ten join nodes that are equal modulo 4."""
    random = np.random.default_rng(seed)
    sources, targets = random.integers(nodes, size=(2, 4_000), dtype=np.int32)
    targets = np.where(random.random(4_000) < 0.9, targets - targets % 4 + sources % 4, targets)
    return sources, targets, random.random(4_000)


def unit(rows):
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)


def neighbours_in_own_group(vectors, groups):
    similarity = unit(vectors) @ unit(vectors).T
    np.fill_diagonal(similarity, -1)
    return np.mean(groups[similarity.argmax(axis=1)] == groups)


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"mode": "deepwalk"},
        {"threads": 2, "max_tokens": 600_000},
        {"dimensions": 100, "window": 40, "negatives": 20},
        {"start_edge": "exponential", "next_edge": "exponential", "ties": False},
    ],
)
def test_planted_communities_are_recovered(changes):
    options = replace(SMALL, **changes)
    embedding = embed(*communities(), 80, options)
    for rows in embedding:
        assert (rows.shape, rows.dtype, rows.flags.c_contiguous) == ((80, options.dimensions), np.float32, True)
    assert neighbours_in_own_group(embedding.vectors, np.arange(80) % 4) > 0.95


def test_groups_that_only_time_reveals_are_recovered():
    """Every user meets every item equally often, but each group of users is active in an era of its own."""
    users, items = np.divmod(np.tile(np.arange(80 * 10), 3), 10)
    times = users % 4 + np.random.default_rng(0).random(len(users))
    options = replace(SMALL, start_edge="uniform", next_edge="exponential", time_scale=0.05)

    def recovered(mode):
        vectors = embed(users, items + 80, times, 90, replace(options, mode=mode)).vectors
        return neighbours_in_own_group(vectors[:80], np.arange(80) % 4)

    assert recovered("temporal") > 0.95
    assert recovered("deepwalk") < 0.5


def test_one_thread_repeats_its_result_for_a_seed():
    first, again, other = (embed(*communities(), 80, replace(SMALL, seed=seed)) for seed in (1, 1, 2))
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)


def test_a_warm_start_keeps_the_space_and_places_new_nodes_in_it():
    start = embed(*communities(), 80, SMALL)
    untouched = np.array(start)
    later, options = communities(100, seed=1), replace(SMALL, seed=1)
    warm, cold = embed(*later, 100, options, start=start), embed(*later, 100, options)

    for old, kept, fresh in zip(start, warm, cold, strict=True):
        assert np.mean(np.sum(unit(old) * unit(kept[:80]), axis=1)) > 0.75
        assert np.mean(np.sum(unit(old) * unit(fresh[:80]), axis=1)) < 0.4
    nearest_old = (unit(warm.vectors[80:]) @ unit(start.vectors).T).argmax(axis=1)
    assert np.array_equal(nearest_old % 4, np.arange(80, 100) % 4)
    assert np.array_equal(start, untouched)


def test_nodes_on_no_walk_keep_their_start_or_else_are_zero():
    start = Embedding(*np.random.default_rng(0).normal(0, 0.1, (2, 82, 16)).astype(np.float32))
    for old, new in zip(start, embed(*communities(), 85, SMALL, start=start), strict=True):
        assert np.array_equal(new[80:82], old[80:82])
        assert not new[82:].any()


@pytest.mark.parametrize(
    ("edges", "changes", "walked"),
    [
        ([], {}, []),
        ([], {"next_edge": "exponential", "start_edge": "exponential"}, []),
        ([(1, 1, 0), (1, 1, 1), (1, 1, 2)], {}, []),
        ([(0, 1, 0)], {}, []),
        ([(0, 1, 0)], {"min_walk_length": 2}, [0, 1]),
        ([(0, 1, 0)], {"min_walk_length": 2, "max_tokens": 1}, []),
        ([(0, 1, 5), (1, 2, 5), (2, 0, 5)], {"next_edge": "exponential"}, [0, 1, 2]),
        ([(0, 1, 5), (1, 2, 5), (2, 0, 5)], {"ties": False}, []),
    ],
)
def test_degenerate_graphs_end_with_vectors_only_for_walked_nodes(edges, changes, walked):
    embedding = embed(*np.reshape(edges, (-1, 3)).T, 4, replace(SMALL, **changes))
    assert np.isfinite(embedding).all()
    for rows in embedding:
        assert np.flatnonzero(rows.any(axis=1)).tolist() == walked


def test_progress_rises_to_one():
    reports = []
    embed(
        *communities(), 80, replace(SMALL, walks_per_node=40, max_tokens=None), progress=lambda _, x: reports.append(x)
    )
    assert reports == sorted(reports)
    assert (reports[0], reports[-1]) == (0, 1)
    assert len(set(reports)) > 2


@pytest.mark.parametrize(
    ("edges", "message"),
    [
        (([0], [2], [0]), "node ids"),
        (([-1], [1], [0]), "node ids"),
        (([0], [1], [np.nan]), "finite"),
        (([0], [], []), "length"),
    ],
)
def test_edges_that_would_corrupt_memory_are_refused(edges, message):
    with pytest.raises(ValueError, match=message):
        embed(*map(np.array, edges), 2, SMALL)


@pytest.mark.parametrize(
    "bad",
    [{"dimensions": 0}, {"min_walk_length": 81}, {"time_scale": float("nan")}, {"next_edge": "soon"}, {"seed": -1}],
)
def test_a_bad_option_is_named(bad):
    with pytest.raises(InputError, match=next(iter(bad))):
        CtdneOptions(**bad)
