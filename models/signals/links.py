"""For each item, a fixed number of weighted links to the items that come after and before it.

An item's row holds four tables. Each is set-associative: a linked item can only sit in one set of eight, which is
one cache line. In a full set a newcomer wears down the lightest link, and takes its place once that is used up.
"""

import numpy as np

from ...storage.arrays import Rows
from ...storage.kernels import inlined

LINK = np.dtype([("item", "i4"), ("weight", "f4")])
WAYS = 8

# Each table's first column and width.
NEXT = 0, 32  # the very next item
PREVIOUS = 32, 32
AHEAD = 64, 256  # within the next few items
BEHIND = 320, 128
ROW = 448

Table = tuple[int, int]


@inlined
def first_way(table: Table, item: int) -> int:
    return table[0] + (((np.int64(item) * 2654435761) >> 16) & (table[1] // WAYS - 1)) * WAYS  # type: ignore[return-value]


@inlined
def strengthen(links: Rows, row: int, table: Table, item: int, weight: float) -> None:
    """Without branches, since which way it will be cannot be predicted."""
    ways, least = links[np.uint32(row), first_way(table, item) :], 2**62
    for way in range(WAYS):
        # Positive floats are in the order of their bits. The item's own link counts as lightest, like a free way.
        heaviness = np.float32(ways[way]["weight"]).view(np.int32) * (ways[way]["item"] != item)
        least = min(least, heaviness * WAYS + way)
    link, own = ways[least & WAYS - 1], least < WAYS
    kept = (link["weight"] > weight) & (not own)
    link["item"] += (item - link["item"]) * (not kept)
    link["weight"] = link["weight"] * (own | kept) + weight * (1 - 1.5 * kept)


@inlined
def weight_of(links: Rows, row: int, table: Table, item: int) -> float:
    first, weight = first_way(table, item), 0.0
    for way in range(first, first + WAYS):
        weight += links[row, way]["weight"] if links[row, way]["item"] == item else 0.0
    return weight
