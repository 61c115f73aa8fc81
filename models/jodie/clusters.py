"""An index of a version's items by their static vectors, through which JODIE searches beyond the most active ones."""

import warnings
from typing import NamedTuple

import numpy as np
lazy from sklearn.cluster import KMeans
lazy from sklearn.exceptions import ConvergenceWarning

from ...storage.compute.arrays import Floats, Ints, aligned
from ..signals.popularity import POOL

_USUAL_SIZE, _MOST, _FITTED_ON, _ROUNDS = 24, 512, 40_000, 8  # items; clusters; items; of k-means


class Clusters(NamedTuple):
    centres: Floats  # [clusters, width]
    levels: Floats  # the log of the mean number of events of each one's items
    starts: Ints  # where each one's items are in `rows`, and then the end of the last one's
    rows: Ints  # of the static embeddings. In each cluster, the most active item comes first


def no_clusters() -> Clusters:
    return Clusters(np.zeros((0, 0), np.float32), np.zeros(0, np.float32), np.zeros(1, np.int32), np.zeros(0, np.int32))


def cluster(vectors: Floats, activity: Ints, seed: int) -> Clusters:
    """Items with no `activity` are left out. A catalogue that fits in the pool of active items needs no index."""
    rows = np.argsort(-activity, kind="stable")[: np.count_nonzero(activity)].astype(np.int32)
    if len(rows) <= POOL:
        return no_clusters()
    means = KMeans(min(_MOST, len(rows) // _USUAL_SIZE), init="random", n_init=1, max_iter=_ROUNDS, random_state=seed)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # equal vectors leave clusters empty
        labels = means.fit(vectors[rows[:_FITTED_ON]]).predict(vectors[rows])
    sizes = np.bincount(labels, minlength=means.n_clusters)
    levels = np.log((np.bincount(labels, activity[rows], len(sizes)) + 1) / (sizes + 1)).astype(np.float32)
    starts = np.append(0, sizes.cumsum()).astype(np.int32)
    return Clusters(aligned(means.cluster_centers_), levels, starts, rows[labels.argsort(kind="stable")])
