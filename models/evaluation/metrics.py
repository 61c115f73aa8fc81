"""Ranking metrics. A rank counts from 1, and is 0 for a miss."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...storage.compute.arrays import Doubles, Ints

DEPTH, DEEPEST = 100, 1_000  # ranks

Ranks = NDArray[Any]


def rank_of(item: int, ranked: Ints) -> int:
    places = (ranked == item).nonzero()[0]
    return int(places[0]) + 1 if len(places) else 0


def reciprocal(ranks: Ranks, depth: int = DEPTH) -> Doubles:
    return np.where((ranks > 0) & (ranks <= depth), 1 / np.maximum(ranks, 1), 0.0)


def recall(ranks: Ranks, k: int) -> Doubles:
    return ((ranks > 0) & (ranks <= k)).astype(np.float64)


def ndcg(ranks: Ranks, k: int) -> Doubles:
    return recall(ranks, k) / np.log2(np.maximum(ranks, 1) + 1.0)


def standard_error(values: Doubles, users: Ints) -> float:
    """That of the mean. One user's events are not independent, so errors are clustered by user."""
    sums = np.bincount(np.unique(users, return_inverse=True)[1], values - values.mean())
    return float(np.sqrt(sums @ sums * len(sums) / (len(sums) - 1))) / len(values) if len(sums) > 1 else np.inf


def interval(values: Doubles, users: Ints) -> tuple[float, float]:
    """95% bounds on the mean of values from 0 to 1."""
    mean, margin = float(values.mean()), 1.96 * standard_error(values, users)
    return max(0.0, mean - margin), min(1.0, mean + margin)


def figures(ranks: Ranks, users: Ints, k: int, depth: int = DEPTH) -> dict[str, Any]:
    """Each metric's mean and interval, which are None where there are no ranks."""
    found: dict[str, Any] = {"events": len(ranks)}
    for name, values in {"mrr": reciprocal(ranks, depth), "recall": recall(ranks, k), "ndcg": ndcg(ranks, k)}.items():
        found[name] = float(values.mean()) if len(ranks) else None
        found[f"{name}_interval"] = interval(values, users) if len(ranks) else None
    return found
