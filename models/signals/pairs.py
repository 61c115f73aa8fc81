"""A hash table of the (user, item) pairs that have occurred: how often, with which event types, and the last verdict.

It makes `exclude_seen` and dislikes exact at a cost that does not grow with a user's history. A row holds a key and
64 bits of facts. From the lowest: a bit for each common event type, five flags, the count of positive events, and
the pair's verdict, which is its latest edge that is a target or a negative.
"""

import numpy as np

from ...storage.compute.arrays import Longs, zeros
from ...storage.compute.kernels import inlined, kernel
from ...storage.feedback import IGNORED, IMPRESSION, NEGATIVE
from ...storage.graph.graph import Edges

KEY, FACTS = 0, 1
TYPE_BITS = 15  # the first types have one each
_OCCURRED = 1 << TYPE_BITS
SEEN = _OCCURRED << 1  # through an event that is neither ignored nor an impression
BOUGHT = SEEN << 1  # or rated
AGAIN = BOUGHT << 1  # bought again, on another occasion
DISLIKED = AGAIN << 1  # the verdict is a negative
_COUNT_SHIFT, _VERDICT_SHIFT = TYPE_BITS + 5, 32
_FLAGS = DISLIKED - 1
_MOST = (1 << _VERDICT_SHIFT - _COUNT_SHIFT) - 1
PURCHASES = 1 << 31  # added to an item, the key of a second row, whose verdict is the last event of type purchase


@inlined
def _key(holder: int, item: int) -> int:
    return (np.int64(holder) + 1) << 32 | item  # type: ignore[return-value]


@inlined
def _home(pairs: Longs, key: int) -> int:
    """Rises with the hash, so that moving to a larger table is a sequential pass."""
    mixed = np.uint64(key ^ key >> 29) * np.uint64(0x9E3779B97F4A7C15) >> np.uint64(32)
    return np.int64(mixed * np.uint64(len(pairs)) >> np.uint64(32))  # type: ignore[return-value]


@inlined
def home(pairs: Longs, holder: int, item: int) -> int:
    return _home(pairs, _key(holder, item))


@inlined
def _after(pairs: Longs, row: int) -> int:
    return row + 1 if row + 1 < len(pairs) else 0


@inlined
def _find(pairs: Longs, key: int) -> int:
    row = _home(pairs, key)
    while pairs[row, KEY] != 0 and pairs[row, KEY] != key:
        row = _after(pairs, row)
    return row


@inlined
def facts_of(pairs: Longs, holder: int, item: int) -> int:
    """0 if the pair has not occurred. `holder` is the number that a user's pairs are kept under."""
    return pairs[_find(pairs, _key(holder, item)), FACTS]


@inlined
def count_in(facts: int) -> int:
    return facts >> _COUNT_SHIFT & _MOST


@inlined
def verdict_in(facts: int) -> int:
    """An edge, or -1."""
    return (facts >> _VERDICT_SHIFT) - 1


@inlined
def is_liked(facts: int) -> bool:
    return verdict_in(facts) >= 0 and facts & DISLIKED == 0


@inlined
def of_edge(edges: Edges, edge: int, positive: bool, is_verdict: bool) -> int:
    """The facts of a pair that has this edge alone."""
    kind, role = edges.type[edge], edges.role[edge]
    flags = (1 << np.int64(kind) if kind < TYPE_BITS else 0) | SEEN * (role not in (IGNORED, IMPRESSION)) | _OCCURRED
    verdict = (np.int64(edge) + 1) * is_verdict << _VERDICT_SHIFT | DISLIKED * (role == NEGATIVE)
    return flags | np.int64(positive) << _COUNT_SHIFT | verdict


@inlined
def add(pairs: Longs, holder: int, item: int, facts: int, edges: Edges) -> tuple[int, bool]:
    """Join these facts to the pair's. Returns those that it had, and whether the added verdict is the later one."""
    key = _key(holder, item)
    row = _find(pairs, key)
    known = pairs[row, FACTS]
    old, new = verdict_in(known), verdict_in(facts)
    later = new >= 0 and (old < 0 or (edges.time[new], new) > (edges.time[old], old))
    verdict = (facts if later else known) & (-1 << _VERDICT_SHIFT | DISLIKED)
    count = min(count_in(known) + count_in(facts), _MOST)
    pairs[row, KEY], pairs[row, FACTS] = key, (known | facts) & _FLAGS | count << _COUNT_SHIFT | verdict
    return known, later


@inlined
def raise_flags(pairs: Longs, holder: int, item: int, flags: int) -> None:
    """Of a pair that has occurred."""
    pairs[_find(pairs, _key(holder, item)), FACTS] |= flags


@inlined
def remove(pairs: Longs, holder: int, item: int) -> int:
    """Returns the pair's facts, or 0. Later rows move back into the gap, so that every search still finds its key."""
    gap = _find(pairs, _key(holder, item))
    facts, row = pairs[gap, FACTS], _after(pairs, gap)
    while facts != 0 and pairs[row, KEY] != 0:
        if (row - _home(pairs, pairs[row, KEY])) % len(pairs) >= (row - gap) % len(pairs):
            pairs[gap, KEY], pairs[gap, FACTS] = pairs[row, KEY], pairs[row, FACTS]
            gap = row
        row = _after(pairs, row)
    pairs[gap, KEY] = pairs[gap, FACTS] = 0
    return facts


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
