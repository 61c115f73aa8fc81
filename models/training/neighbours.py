"""Each item's nearest items by the cosine of their static vectors, found exactly among the most active ones."""

import numpy as np

from ...storage.compute.arrays import Floats, Ints, aligned, zeros
from ...storage.compute.dense import add_products, four_from, no_sums
from ...storage.compute.kernels import inlined, kernel
from ...storage.compute.simd import LANES, maximum, splat, store, total
from ..static_embeddings import NEIGHBOURS

ASKED, LISTED = 100_000, 20_000  # the most active items that get neighbours, and that can be one
_CHUNK = 1_024  # rows, which stay in the cache while all keys pass


def nearest_rows(vectors: Floats, activity: Ints) -> Ints:
    """[rows, NEIGHBOURS], nearest first, for vectors of length 1. Row 0 fills in where there are too few."""
    active = np.argsort(-activity, kind="stable")[: min(ASKED, np.count_nonzero(activity))].astype(np.int32)
    listed, neighbours = active[:LISTED], np.zeros((len(vectors), NEIGHBOURS), np.int32)
    padded = np.pad(vectors[listed], ((0, -len(listed) % LANES), (0, 0)))
    keys, work = aligned(padded.reshape(-1, LANES, LANES).mT).reshape(-1, LANES), zeros((1, LANES), np.float32)
    for rows in np.split(active, range(_CHUNK, len(active), _CHUNK)):
        cosines = np.full((len(rows), NEIGHBOURS), -2, np.float32)
        _search(aligned(vectors[rows]), rows, keys, listed, cosines, neighbours, work)
    return neighbours


@inlined
def _insert(cosines: Floats, nearest: Ints, cosine: float, row: int) -> None:
    place = len(cosines) - 1
    while place and cosines[place - 1] < cosine:
        cosines[place], nearest[place] = cosines[place - 1], nearest[place - 1]
        place -= 1
    cosines[place], nearest[place] = cosine, row


@kernel
def _search(asked: Floats, rows: Ints, keys: Floats, listed: Ints, cosines: Floats, out: Ints, work: Floats) -> None:
    """`keys` holds the vectors of `listed`, in transposed blocks of 64."""
    for block in range(0, len(listed), LANES):
        for first in range(0, len(rows), 4):
            sums = add_products(no_sums(), asked, four_from(first, len(rows)), keys, block, 0)
            for index in range(first, min(first + 4, len(rows))):
                lanes, best = sums[index - first], cosines[index]
                if total(maximum(lanes - splat(best[-1]), splat(0.0))) > 0:
                    store(work, 0, 0, lanes)
                    for lane, other in enumerate(listed[block : block + LANES]):
                        if work[0, lane] > best[-1] and other != rows[index]:
                            _insert(best, out[rows[index]], work[0, lane], other)
