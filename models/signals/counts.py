"""The arrays that hold all counters."""

from typing import NamedTuple

import numpy as np

from ...storage.compute.arrays import Doubles, Ints, Longs, Rows, zeros
from ...storage.compute.kernels import inlined
from ...storage.compute.simd import prefetch
from . import links, popularity

WINDOW = 10  # how many of a user's last items a new one is linked with
TICKS_PER_MARK = 64

USER = np.dtype(
    [
        ("last_time", "f8"),
        ("count", "i4"),  # of positive events
        ("repeats", "i4"),
        ("recent", "i4", WINDOW),  # the last items, newest first, as `_entry` packs them
        ("holder", "i4"),  # the number that their pairs are kept under, less their own row
        ("paid_at", "i4"),  # the tick by which others will have matched the ticks that this user supplied
    ]
)

_TOTALS = np.dtype(
    [("clock", "f8"), ("last_time", "f8")]
    + [(name, "i8") for name in ("ticks", "events", "repeats", "pairs", "linked", "pooled", "negatives", "people")]
    + [(name, "i8") for name in ("purchases", "buyers", "returners", "rebuys")]  # the first counts events of that type
    + [(name, "i8") for name in ("first_buyers", "first_returners")]  # the first few of each item
)


class Counts(NamedTuple):
    totals: Rows  # one row
    users: Rows
    items: Rows
    links: Rows  # [1 + linked items, links.ROW]
    pairs: Longs
    pool: Ints
    marks: Doubles  # the clock at every 64th tick
    like_ticks: Ints  # for each edge that is a target, the tick that it was counted at


def no_counts() -> Counts:
    return Counts(
        np.zeros(1, _TOTALS),
        np.zeros(0, USER),
        np.zeros(0, popularity.ITEM),
        zeros((1, links.ROW), links.LINK),
        np.zeros((16, 2), np.int64),
        np.zeros(popularity.POOL, np.int32),
        np.zeros(1),
        np.zeros(0, np.int32),
    )


@inlined
def link_weight(tick: int) -> float:
    """Later events weigh more, so that links follow the stream without ever being swept."""
    return np.sqrt(np.float32(tick + 1_000.0))


@inlined
def tick_at(counts: Counts, time: float) -> int:
    """The tick that the stream had at that time, rounded down to a mark."""
    low, high = 0, counts.totals[0]["ticks"] // TICKS_PER_MARK + 1
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (middle, high) if counts.marks[middle] <= time else (low, middle)
    return low * TICKS_PER_MARK


@inlined
def holder_of(counts: Counts, user: int) -> int:
    """The number that a user's pairs are kept under."""
    return user + counts.users[user]["holder"]


@inlined
def prefetch_item(counts: Counts, item: int) -> None:
    """Its row reaches into the cache line where the next one starts."""
    prefetch(counts.items, item, 0)
    prefetch(counts.items, min(item + 1, len(counts.items) - 1), 0)
