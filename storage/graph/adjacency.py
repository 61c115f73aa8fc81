"""Each node's edges in order of time."""

from dataclasses import dataclass, field

import numpy as np

from ..compute.arrays import Doubles, Ints, Longs, Rows, grown
from ..compute.kernels import kernel, shared

_SPAN = np.dtype([("start", "i8"), ("length", "i4"), ("capacity", "i4")])
_SLICE = 1 << 16  # edges


@dataclass
class Adjacency:
    """Edge numbers by node, ordered by (time, number). A node's block of `arena` moves to a larger one when full."""

    spans: Rows = field(default_factory=lambda: np.zeros(0, _SPAN))
    arena: Ints = field(default_factory=lambda: np.zeros(0, np.int32))
    used: int = 0
    latest: float = 0.0  # no edge is later

    def reserve(self, nodes: int) -> None:
        self.spans = grown(self.spans, nodes)

    def of(self, node: int) -> Ints:
        start, length, _ = self.spans[node].item()
        return self.arena[start : start + length]

    def add(self, nodes: Ints, times: Doubles, start: int, stop: int) -> None:
        """Enter the edges from `start` to `stop`, given their columns."""
        if not self.used:
            self._make_room_for(nodes[start:stop])
        for first in range(start, stop, _SLICE):
            self._add(nodes, times, first, min(first + _SLICE, stop))

    def _make_room_for(self, nodes: Ints) -> None:
        """A replay then moves no block, and leaves no gaps."""
        counts = np.bincount(nodes, minlength=len(self.spans))
        capacities = counts + (counts + 3) // 4
        self.spans["start"], self.spans["capacity"] = capacities.cumsum() - capacities, capacities
        self.used = int(capacities.sum())
        self.arena = grown(self.arena, self.used + self.used // 2)

    def _add(self, nodes: Ints, times: Doubles, start: int, stop: int) -> None:
        reached = start
        while True:
            reached, self.used = _append(self.spans, self.arena, self.used, nodes, reached, stop)
            if reached == stop:
                break
            self.arena = grown(self.arena, len(self.arena) + 4 * (stop - reached))
        late, self.latest = _any_late(times[start:stop], self.latest)
        if late:
            _sort_in(self.spans, self.arena, nodes, times, start + np.lexsort((times[start:stop], nodes[start:stop])))

    def merge(self, source: int, target: int, times: Doubles) -> None:
        """The shorter list joins the longer one in its block, so that a chain of merges copies no long list."""
        shorter, longer = sorted((source, target), key=lambda node: self.spans[node]["length"])
        moved, (start, length, capacity) = self.of(shorter).astype(np.int64), self.spans[longer].item()
        if length + len(moved) > capacity:
            start, capacity = self.used, 2 * (length + len(moved))
            self.used += capacity
            self.arena = grown(self.arena, self.used)
            self.arena[start : start + length] = self.of(longer)
        self.spans[target] = start, length + len(moved), capacity
        _insert(self.of(target), times, moved)
        self.clear(source)

    def clear(self, node: int) -> None:
        self.spans[node] = 0, 0, 0


@kernel
def _append(spans: Rows, arena: Ints, used: int, nodes: Ints, start: int, stop: int) -> tuple[int, int]:
    """Returns the first edge for which the arena had no room, and how much of the arena is used."""
    for edge in range(start, stop):
        span = spans[nodes[edge]]
        first, length = span["start"], span["length"]
        if length == span["capacity"]:
            capacity = max(4, 2 * length)
            if used + capacity > len(arena):
                return edge, used
            for index in range(length):
                arena[used + index] = arena[first + index]
            span["start"], span["capacity"] = used, capacity
            first, used = used, used + capacity
        arena[first + length] = edge
        span["length"] = length + 1
    return stop, used


@kernel
def _any_late(times: Doubles, latest: float) -> tuple[bool, float]:
    """Whether any time is before `latest` or one ahead of it, and the latest of them all."""
    late = False
    for time in times:
        late, latest = late | (time < latest), max(time, latest)
    return late, latest


@kernel
def _sort_in(spans: Rows, arena: Ints, nodes: Ints, times: Doubles, new: Longs) -> None:
    """Merge the edges just appended, given by node and time, with the earlier ones, each of which moves once."""
    stop = len(new)
    while stop:
        node, start = nodes[new[stop - 1]], stop - 1
        while start and nodes[new[start - 1]] == node:
            start -= 1
        first = spans[node]["start"]
        _insert(arena[first : first + spans[node]["length"]], times, new[start:stop])
        stop = start


@kernel
def _insert(block: Ints, times: Doubles, new: Longs) -> None:
    """Merge `new` edges, which are in order, into a block that has room for them at its end."""
    unmoved = len(block) - len(new)
    for before in range(len(new) - 1, -1, -1):
        edge = new[before]
        place = count_up_to(block[:unmoved], times, times[edge], edge)
        moving, moved = block[place:unmoved], block[place + before + 1 :]
        for index in range(len(moving) - 1, -1, -1):
            moved[np.uint64(index)] = moving[np.uint64(index)]
        block[place + before], unmoved = edge, place


@shared
def count_up_to(edges: Ints, times: Doubles, time: float, edge: int) -> int:
    """How many of a node's `edges` come no later than (time, edge)."""
    low, high = 0, len(edges)
    if high and (edges[-1] == edge or times[edges[-1]] < time):
        return high
    while low < high:
        middle = (low + high) // 2
        other = edges[middle]
        if times[other] < time or (times[other] == time and other <= edge):
            low = middle + 1
        else:
            high = middle
    return low
