"""For each item, a fixed number of weighted links to the items that come after and before it.

An item's row holds four tables. Each is set-associative: a linked item can only sit in one set of eight, which is
one cache line. In a full set a newcomer wears down the lightest link, and takes its place once that is used up.

Links count people. The lowest bits of a weight hold a tag of the last user who added to it, who cannot add again
until somebody else has, and the link's support, which says whether it rests on one person.
"""

import numpy as np

from ...storage.compute.arrays import Row, Rows
from ...storage.compute.kernels import inlined

LINK = np.dtype([("item", "i4"), ("weight", "f4")])
WAYS = 8

# Each table's first column and width.
NEXT = 0, 32  # the very next item
PREVIOUS = 32, 32
OCCURS_AFTER = 64, 256  # within the next few items
OCCURS_BEFORE = 320, 128
ROW = 448

Table = tuple[int, int]

# A link's support: one person, who had met its item before or had not; or several people.
ONE_REPEAT, ONE_PERSON, SEVERAL = range(3)
_TAG_BITS = 5
_TAG, _MARKS = (1 << _TAG_BITS) - 1, (1 << _TAG_BITS + 2) - 1


@inlined
def mark_of(user: int, repeat: bool) -> int:
    """What a user's event leaves on a link to an item that they had met before, or had not."""
    return user & _TAG | (ONE_REPEAT if repeat else ONE_PERSON) << _TAG_BITS


@inlined
def _bits(weight: float) -> int:
    return np.float32(weight).view(np.int32)  # type: ignore[return-value]


@inlined
def _from_bits(bits: int) -> float:
    return np.int32(bits).view(np.float32)  # type: ignore[return-value]


@inlined
def supported_weight(link: Row, support: int) -> float:
    """The link's weight if it has at least this support, or else 0."""
    return link["weight"] * np.float32((_bits(link["weight"]) & _MARKS) >> _TAG_BITS >= support)


@inlined
def first_way(table: Table, item: int) -> int:
    return table[0] + (((np.int64(item) * 2654435761) >> 16) & (table[1] // WAYS - 1)) * WAYS  # type: ignore[return-value]


@inlined
def strengthen(links: Rows, row: int, table: Table, item: int, weight: float, mark: int) -> None:
    """Without branches, since which way it will be cannot be predicted."""
    ways, least = links[np.uint32(row), first_way(table, item) :], 2**62
    for way in range(WAYS):
        # Positive floats are in the order of their bits. The item's own link counts as lightest, like a free way.
        heaviness = _bits(ways[way]["weight"]) * (ways[way]["item"] != item)
        least = min(least, heaviness * WAYS + way)
    link, own = ways[least & WAYS - 1], least < WAYS
    bits = _bits(link["weight"])
    kept, known = (link["weight"] > weight) & (not own), own & (bits != 0)
    same_user = known & ((bits ^ mark) & _TAG == 0)
    link["item"] += (item - link["item"]) * (not kept)
    total = _from_bits(bits & ~_MARKS) * (own | kept) + weight * (1 - 1.5 * kept - same_user)
    mark = mark & _TAG | SEVERAL << _TAG_BITS if known else mark
    link["weight"] = _from_bits(_bits(total) + _MARKS // 2 & ~_MARKS | (bits & _MARKS if kept | same_user else mark))


@inlined
def weight_of(links: Rows, row: int, table: Table, item: int, support: int) -> float:
    first, weight = first_way(table, item), 0.0
    for way in range(first, first + WAYS):
        weight += supported_weight(links[row, way], support) if links[row, way]["item"] == item else 0.0
    return weight
