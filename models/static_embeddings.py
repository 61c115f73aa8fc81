"""The static vectors of a model version, found by the digest of an ID."""

from typing import NamedTuple

import numpy as np

from ..storage.compute.arrays import Floats, Ints, Longs
from ..storage.compute.simd import LANES

NEIGHBOURS = 16


class StaticEmbeddings(NamedTuple):
    """Digests are sorted. Row r + 1 of a matrix belongs to digest r, and row 0, all zeros, to every other ID."""

    user_digests: Longs
    item_digests: Longs
    users: Floats  # CTDNE, unit length
    items: Floats  # CTDNE, unit length
    tuned: Floats  # the items' vectors as JODIE's training left them
    neighbours: Ints  # [1 + items, NEIGHBOURS]: the rows nearest by CTDNE


def no_static_embeddings() -> StaticEmbeddings:
    none, zero = np.zeros(0, np.int64), np.zeros((1, LANES), np.float32)
    return StaticEmbeddings(none, none, zero, zero, zero, np.zeros((1, NEIGHBOURS), np.int32))


def rows_of(known: Longs, wanted: Longs) -> Ints:
    """The matrix row of each wanted digest."""
    if not len(known):
        return np.zeros(wanted.shape, np.int32)
    places = known.searchsorted(wanted)
    return ((places + 1) * (known.take(places, mode="clip") == wanted)).astype(np.int32)


def hash_embeddings(digests: Longs) -> Floats:
    """Nearly orthogonal vectors from the digests' bits, which tell apart the items that training has not seen."""
    bits = np.unpackbits(digests.view(np.uint8)).reshape(-1, LANES)
    return (bits.astype(np.float32) - np.float32(0.5)) * np.float32(0.125)


def without_users(statics: StaticEmbeddings, digests: Longs) -> StaticEmbeddings:
    keep = ~np.isin(statics.user_digests, digests)
    return statics._replace(user_digests=statics.user_digests[keep], users=statics.users[np.append(True, keep)])
