"""A version's vector for each common term, which give an item that training has not seen its first JODIE vector."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...storage.compute.arrays import Floats, Ints, Longs
from ...storage.compute.dense import add_scaled
from ...storage.compute.kernels import kernel
from ..static_embeddings import rows_of

_MOST = 16_384  # terms
_SHRINKAGE = 2  # items


class TermVectors(NamedTuple):
    """Terms are sorted. Row r + 1 belongs to term r, and row 0, all zeros, to every other."""

    terms: Longs
    weights: Floats
    vectors: Floats  # the mean of the trained items that have the term

    def of_items(self, openings: NDArray[np.uint32]) -> Floats:
        """The weighted mean over each row of terms."""
        rows = rows_of(self.terms, openings.astype(np.int64))
        weights = self.weights[rows] / np.maximum(self.weights[rows].sum(axis=1, keepdims=True), np.float32(1))
        return np.vecmat(weights, self.vectors[rows])


def fit_term_vectors(openings: NDArray[np.uint32], vectors: Floats) -> TermVectors:
    """From the terms and the vectors of trained items, a row for each."""
    terms, counts = np.unique(openings[openings > 0].astype(np.int64), return_counts=True)
    kept = np.sort(np.argsort(-counts, kind="stable")[: min(_MOST, np.count_nonzero(counts > 1))])
    terms, counts = terms[kept], counts[kept]
    sums = np.zeros((len(terms) + 1, vectors.shape[1]), np.float32)
    _add_up(rows_of(terms, openings.astype(np.int64)), vectors, sums)
    sums[1:] /= (counts + _SHRINKAGE)[:, None]
    return TermVectors(terms, np.append(0, np.log(len(vectors) / counts)).astype(np.float32), sums)


@kernel
def _add_up(rows: Ints, vectors: Floats, sums: Floats) -> None:
    for item in range(len(rows)):
        for row in rows[item]:
            add_scaled(sums, row, row > 0, vectors, item)
