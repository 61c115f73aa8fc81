"""How popular each item is lately, and the pool of the most active ones.

Popularity fades by the stream's own count of events, its ticks, so that it means the same on a busy and a quiet
site. A level is log Σ exp(tick / span) over the people who like an item, each at the tick of their latest event on
it. It never needs updating between events.
"""

import numpy as np

from ...storage.compute.arrays import Ints, Row, Rows
from ...storage.compute.kernels import inlined

FAST, MEDIUM, SLOW = 100.0, 2_000.0, 20_000.0
POOL = 1_024

ITEM = np.dtype(
    [
        ("fast", "f8"),
        ("medium", "f8"),
        ("slow", "f8"),
        ("entry", "f8"),  # the slow level over users' first events
        ("novel", "f8"),  # the medium level over first-time pairs
        ("first_time", "f8"),
        ("last_time", "f8"),
        ("weight", "f4"),  # of its events, on the scale of its links
        ("value", "f4"),  # a running mean
        ("people", "i4"),  # whose verdict on it is a like
        ("withdrawn", "i4"),  # likes that a negative has taken back
        ("events", "i4"),  # of a target type
        ("repeats", "i4"),
        ("last_user", "i4"),  # one more than the last user who added to `weight`
        ("last_tick", "i4"),
        ("links", "i4"),  # its row of links; 0 before its first event
        ("place", "i4"),  # one more than its place in the pool, or 0
        ("values", "i4"),
        ("buyers", "i4"),  # people who have bought or rated it
        ("returners", "i4"),  # those who bought it again on another occasion
        ("rebuys", "i4"),  # such occasions
        ("log_intervals", "f4"),  # the sum of the logs of the seconds before them
    ]
)


@inlined
def raised(level: float, term: float) -> float:
    """log(exp(level) + exp(term))."""
    return max(level, term) + np.log(np.float32(1.0) + np.exp(np.float32(-abs(level - term))))


@inlined
def lowered(level: float, term: float) -> float:
    """log(exp(level) - exp(term)), and no lower than the level of an item with no events."""
    rest = np.float32(1.0) - np.exp(np.float32(term - level))
    return max(level + np.log(max(rest, np.float32(1e-9))), 0.0)


@inlined
def add_like(item: Row, tick: int) -> None:
    item["fast"] = raised(item["fast"], tick / FAST)
    item["medium"] = raised(item["medium"], tick / MEDIUM)
    item["slow"] = raised(item["slow"], tick / SLOW)
    item["people"] += 1


@inlined
def remove_like(item: Row, tick: int) -> None:
    item["fast"] = lowered(item["fast"], tick / FAST)
    item["medium"] = lowered(item["medium"], tick / MEDIUM)
    item["slow"] = lowered(item["slow"], tick / SLOW)
    item["people"] -= 1


@inlined
def withdraw_like(item: Row, tick: int) -> None:
    """The levels over first events fall in proportion, since the tick of that person's first event is not kept."""
    medium, slow = item["medium"], item["slow"]
    remove_like(item, tick)
    item["novel"] = max(item["novel"] + item["medium"] - medium, 0.0)
    item["entry"] = max(item["entry"] + item["slow"] - slow, 0.0)


@inlined
def log_count(level: float, ticks: int, span: float) -> float:
    """The log of the faded count that a level stands for now, floored where it stops mattering."""
    return max(level - ticks / span, -6.0)


@inlined
def log_total(ticks: int, span: float) -> float:
    """The log of the faded counts of all items together."""
    return np.log(1.0 + span * (1.0 - np.exp(-ticks / span)))


@inlined
def enter_pool(pool: Ints, size: int, items: Rows, item: int) -> int:
    """Keep `pool[:size]` a min-heap of the highest slow levels, after `item`'s has changed. Returns the new size."""
    place, level = items[item]["place"] - 1, items[item]["slow"]
    if place < 0 and size < len(pool):
        place = size
        size += 1
    elif place < 0:
        if level <= items[pool[0]]["slow"]:
            return size
        items[pool[0]]["place"] = place = 0
    while place and items[pool[(place - 1) // 2]]["slow"] > level:
        _put(pool, items, place, pool[(place - 1) // 2])
        place = (place - 1) // 2
    while 2 * place + 1 < size:
        child = 2 * place + 1
        child += child + 1 < size and items[pool[child + 1]]["slow"] < items[pool[child]]["slow"]
        if items[pool[child]]["slow"] >= level:
            break
        _put(pool, items, place, pool[child])
        place = child
    _put(pool, items, place, item)
    return size


@inlined
def _put(pool: Ints, items: Rows, place: int, item: int) -> None:
    pool[place] = item
    items[item]["place"] = place + 1
