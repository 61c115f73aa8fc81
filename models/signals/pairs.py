"""A hash table of the (user, item) pairs that have occurred: how often, and with which event types.

It makes `exclude_seen` and dislikes exact at a cost that does not grow with a user's history.
"""

import numpy as np

from ...storage.arrays import Ints, Longs, zeros
from ...storage.feedback import NEGATIVE
from ...storage.graph import Edges
from ...storage.kernels import inlined, kernel

KEY, FACTS = 0, 1
LAST_BIT = 46  # each type has a bit, and those from this one on share it
DISLIKED = 1 << LAST_BIT + 1
_COUNT_SHIFT = LAST_BIT + 2
_MOST = (1 << 63 - _COUNT_SHIFT) - 1
EVERY_TYPE = DISLIKED - 1


@inlined
def _key(user: int, item: int) -> int:
    return (np.int64(user) + 1) << 32 | item  # type: ignore[return-value]


@inlined
def _home(pairs: Longs, key: int) -> int:
    """Rises with the hash, so that moving to a larger table is a sequential pass."""
    mixed = np.uint64(key ^ key >> 29) * np.uint64(0x9E3779B97F4A7C15) >> np.uint64(32)
    return np.int64(mixed * np.uint64(len(pairs)) >> np.uint64(32))  # type: ignore[return-value]


@inlined
def home(pairs: Longs, user: int, item: int) -> int:
    return _home(pairs, _key(user, item))


@inlined
def _find(pairs: Longs, key: int) -> int:
    row = _home(pairs, key)
    while pairs[row, KEY] != 0 and pairs[row, KEY] != key:
        row = row + 1 if row + 1 < len(pairs) else 0
    return row


@inlined
def note(pairs: Longs, user: int, edges: Edges, edge: int) -> bool:
    """Count an edge as `user`'s. Returns whether the pair had occurred before."""
    key = _key(user, edges.item[edge])
    bits = 1 << min(int(edges.type[edge]), LAST_BIT) | DISLIKED * (edges.role[edge] == NEGATIVE)
    row = _find(pairs, key)
    facts = pairs[row, FACTS]
    pairs[row, KEY] = key
    pairs[row, FACTS] = (facts | bits) + (np.int64(facts >> _COUNT_SHIFT < _MOST) << _COUNT_SHIFT)
    return facts != 0


@inlined
def count(pairs: Longs, user: int, item: int) -> int:
    return pairs[_find(pairs, _key(user, item)), FACTS] >> _COUNT_SHIFT


@inlined
def has_type(pairs: Longs, user: int, item: int, types: int) -> bool:
    """Whether the pair has occurred with any of the types whose bits are set."""
    return pairs[_find(pairs, _key(user, item)), FACTS] & types != 0


@kernel
def adopt(pairs: Longs, user: int, edges: Edges, adopted: Ints) -> int:
    """Count these edges as `user`'s too. Returns how many pairs are new."""
    new = 0
    for edge in adopted:
        new += not note(pairs, user, edges, edge)
    return new


def with_room(pairs: Longs, needed: int) -> Longs:
    """The table itself, or a larger copy if `needed` pairs would fill more than 70% of it."""
    if needed < 0.7 * len(pairs):
        return pairs
    larger = zeros((max(2 * len(pairs), int(needed / 0.6) + 16), 2), np.int64)
    _move(pairs, larger)
    return larger


@kernel
def _move(old: Longs, new: Longs) -> None:
    for row in range(len(old)):
        if old[row, KEY]:
            place = _find(new, old[row, KEY])
            new[place, KEY], new[place, FACTS] = old[row, KEY], old[row, FACTS]
