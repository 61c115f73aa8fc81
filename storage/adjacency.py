"""Each node's edges in order of time."""

from dataclasses import dataclass, field

import numpy as np

from .arrays import Doubles, Ints, Rows, grown
from .kernels import kernel

_SPAN = np.dtype([("start", "i8"), ("length", "i4"), ("capacity", "i4")])


@dataclass
class Adjacency:
    """Edge numbers by node, ordered by (time, number). A node's block of `arena` moves to a larger one when full."""

    spans: Rows = field(default_factory=lambda: np.zeros(0, _SPAN))
    arena: Ints = field(default_factory=lambda: np.zeros(0, np.int32))
    used: int = 0

    def reserve(self, nodes: int) -> None:
        self.spans = grown(self.spans, nodes)

    def of(self, node: int) -> Ints:
        start, length, _ = self.spans[node].item()
        return self.arena[start : start + length]

    def add(self, nodes: Ints, times: Doubles, start: int, stop: int) -> None:
        """Enter the edges from `start` to `stop`, given their columns."""
        while True:
            start, self.used = _add(self.spans, self.arena, self.used, nodes, times, start, stop)
            if start == stop:
                return
            self.arena = grown(self.arena, len(self.arena) + 4 * (stop - start))

    def merge(self, source: int, target: int, times: Doubles) -> None:
        edges = np.concatenate([self.of(source), self.of(target)])
        start, _, capacity = self.spans[target].item()
        if len(edges) > capacity:
            start, capacity = self.used, 2 * len(edges)
            self.used += capacity
            self.arena = grown(self.arena, self.used)
        self.spans[target] = start, len(edges), capacity
        self.of(target)[:] = edges[np.lexsort((edges, times[edges]))]
        self.clear(source)

    def clear(self, node: int) -> None:
        self.spans[node] = 0, 0, 0


@kernel
def _add(spans: Rows, arena: Ints, used: int, nodes: Ints, times: Doubles, start: int, stop: int) -> tuple[int, int]:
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
        low = end = first + length
        if length and times[arena[end - 1]] > times[edge]:
            low, high = first, end - 1
            while low < high:
                middle = (low + high) // 2
                low, high = (low, middle) if times[arena[middle]] > times[edge] else (middle + 1, high)
            for index in range(end - low):
                arena[np.uint64(end - index)] = arena[np.uint64(end - index - 1)]
        arena[low] = edge
        span["length"] = length + 1
    return stop, used
