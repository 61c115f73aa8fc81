"""The static vectors of a model version, found by the digest of an ID."""

from typing import NamedTuple

import numpy as np

from ..storage.compute.arrays import Floats, Ints, Longs
from ..storage.compute.simd import LANES

CTDNE_WIDTH = LANES
NEIGHBOURS = 16
FIRST_SQUARE = 0.1  # Adagrad's sum for an item that has had no step yet


class StaticEmbeddings(NamedTuple):
    """Digests are sorted. Row r + 1 of a matrix belongs to digest r, and row 0, all zeros, to every other ID."""

    user_digests: Longs
    item_digests: Longs
    users: Floats  # CTDNE, unit length
    items: Floats  # CTDNE, unit length
    tuned: Floats  # the items' vectors as JODIE's training left them
    squares: Floats  # Adagrad's sum for each of those
    neighbours: Ints  # [1 + items, NEIGHBOURS]: the rows nearest by CTDNE


def no_static_embeddings(width: int = LANES) -> StaticEmbeddings:
    none, zero = np.zeros(0, np.int64), np.zeros((1, CTDNE_WIDTH), np.float32)
    tuned, squares = np.zeros((1, width), np.float32), np.full(1, FIRST_SQUARE, np.float32)
    return StaticEmbeddings(none, none, zero, zero, tuned, squares, np.zeros((1, NEIGHBOURS), np.int32))


def rows_of(known: Longs, wanted: Longs) -> Ints:
    """The matrix row of each wanted digest."""
    if not len(known):
        return np.zeros(wanted.shape, np.int32)
    places = known.searchsorted(wanted)
    return ((places + 1) * (known.take(places, mode="clip") == wanted)).astype(np.int32)


def hash_embeddings(digests: Longs, width: int) -> Floats:
    """Nearly orthogonal vectors from the digests' bits, which tell apart the items that training has not seen.

    They fill the last 64 of `width` columns.
    """
    vectors, bits = np.zeros((len(digests), width), np.float32), np.unpackbits(digests.view(np.uint8)).reshape(-1, 64)
    vectors[:, -64:] = (bits - np.float32(0.5)) * np.float32(0.125)
    return vectors


def without_users(statics: StaticEmbeddings, digests: Longs) -> StaticEmbeddings:
    keep = ~np.isin(statics.user_digests, digests)
    return statics._replace(user_digests=statics.user_digests[keep], users=statics.users[np.append(True, keep)])
