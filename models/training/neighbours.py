"""Each item's nearest items by the cosine of their static vectors, found exactly among the most active ones."""

import numpy as np

from ...storage.compute.arrays import Floats, Ints, aligned, zeros
from ...storage.compute.dense import add_products, four_from, no_sums
from ...storage.compute.kernels import kernel
from ...storage.compute.simd import LANES, maximum, splat, store, total
from ...storage.compute.top_k import insert
from ..static_embeddings import NEIGHBOURS

ASKED, LISTED = 100_000, 20_000  # the most active items that get neighbours, and that can be one
_CHUNK = 1_024  # rows, which stay in the cache while all keys pass


def nearest_rows(vectors: Floats, activity: Ints) -> Ints:
    """[rows, NEIGHBOURS], nearest first, for vectors of length 1. Row 0 fills in where there are too few."""
    active = np.argsort(-activity, kind="stable")[: min(ASKED, np.count_nonzero(activity))].astype(np.int32)
    listed, neighbours = active[:LISTED], np.zeros((len(vectors), NEIGHBOURS), np.int32)
    size, padded = vectors.shape[1], np.pad(vectors[listed], ((0, -len(listed) % LANES), (0, 0)))
    keys, work = aligned(padded.reshape(-1, LANES, size).mT).reshape(-1, LANES), zeros((1, LANES), np.float32)
    for rows in np.split(active, range(_CHUNK, len(active), _CHUNK)):
        cosines = np.full((len(rows), NEIGHBOURS), -2, np.float32)
        _search(aligned(vectors[rows]), rows, keys, listed, cosines, neighbours, work)
    return neighbours


@kernel
def _search(asked: Floats, rows: Ints, keys: Floats, listed: Ints, cosines: Floats, out: Ints, work: Floats) -> None:
    """`keys` holds the vectors of `listed`, in transposed blocks of `LANES`."""
    for number, block in enumerate(range(0, len(listed), LANES)):
        for first in range(0, len(rows), 4):
            sums = add_products(no_sums(), asked, four_from(first, len(rows)), keys, number * asked.shape[1], 0)
            for index in range(first, min(first + 4, len(rows))):
                lanes, best = sums[index - first], cosines[index]
                if total(maximum(lanes - splat(best[-1]), splat(0.0))) > 0:
                    store(work, 0, 0, lanes)
                    for lane, other in enumerate(listed[block : block + LANES]):
                        if other != rows[index]:
                            insert(best, out[rows[index]], len(best), work[0, lane], other)
