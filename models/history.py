"""Which events the models take as a user's history."""

import numpy as np

from ..storage.compute.arrays import Bytes, Ints, Mask, extended
from ..storage.compute.kernels import inlined, kernel
from ..storage.feedback import CONTEXT, NEGATIVE, TARGET
from ..storage.graph.graph import Edges


def type_slots_of(types: list[str], learned: list[str]) -> Bytes:
    """For each of a graph's `types`: one more than its place among those `learned`, or 0."""
    return np.array([learned.index(name) + 1 if name in learned else 0 for name in types], np.uint8)


def with_slots_for(slots: Bytes, types: list[str], learned: list[str]) -> Bytes:
    """`slots`, extended to the types that a graph has gained."""
    return extended(slots, type_slots_of(new, learned)) if (new := types[len(slots) :]) else slots


@inlined
def is_positive(edges: Edges, type_slots: Bytes, edge: int) -> bool:
    """Whether an edge is a target, or context of a type that the version has learned, and so has a slot for."""
    role = edges.role[edge]
    return role == TARGET or (role == CONTEXT and type_slots[edges.type[edge]] > 0)


def positives(edges: Edges, type_slots: Bytes, numbers: Ints) -> Mask:
    """`is_positive` for each of these edges."""
    mask = np.empty(len(numbers), np.bool_)
    _mark_positives(edges, type_slots, numbers, mask)
    return mask


@kernel
def _mark_positives(edges: Edges, type_slots: Bytes, numbers: Ints, mask: Mask) -> None:
    for index, edge in enumerate(numbers):
        mask[index] = is_positive(edges, type_slots, edge)


def standing(edges: Edges, type_slots: Bytes) -> Mask:
    """Of edges in time order, the positive ones, less those of pairs whose last like or dislike is a dislike."""
    mask, negative = positives(edges, type_slots, np.arange(len(edges.user), dtype=np.int32)), edges.role == NEGATIVE
    if not negative.any():
        return mask
    pairs = edges.user.astype(np.int64) << 32 | edges.item
    newest_first = np.flatnonzero(negative | (edges.role == TARGET))[::-1]
    verdicts = newest_first[np.unique(pairs[newest_first], return_index=True)[1]]
    return mask & ~np.isin(pairs, pairs[verdicts[negative[verdicts]]])
