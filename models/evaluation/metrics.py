"""Ranking metrics. A rank counts from 1, and is 0 for a miss."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...storage.compute.arrays import Doubles, Ints

DEPTH = 100

Ranks = NDArray[Any]


def rank_of(item: int, ranked: Ints) -> int:
    places = (ranked == item).nonzero()[0]
    return int(places[0]) + 1 if len(places) else 0


def reciprocal(ranks: Ranks) -> Doubles:
    return np.where((ranks > 0) & (ranks <= DEPTH), 1 / np.maximum(ranks, 1), 0.0)


def recall(ranks: Ranks, k: int) -> Doubles:
    return ((ranks > 0) & (ranks <= k)).astype(np.float64)


def ndcg(ranks: Ranks, k: int) -> Doubles:
    return recall(ranks, k) / np.log2(np.maximum(ranks, 1) + 1.0)


def interval(values: Doubles, users: Ints) -> tuple[float, float]:
    """95% bounds on the mean. One user's events are not independent, so errors are clustered by user."""
    mean = float(values.mean())
    _, cluster = np.unique(users, return_inverse=True)
    sums = np.bincount(cluster, values - mean)
    if len(sums) < 2:
        return 0.0, 1.0
    margin = 1.96 * float(np.sqrt(sums @ sums * len(sums) / (len(sums) - 1))) / len(values)
    return max(0.0, mean - margin), min(1.0, mean + margin)
