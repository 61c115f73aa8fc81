"""The graph as walks read it. Each edge is two hops, one each way, and each hop knows which hops may follow it."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...storage.compute.arrays import Doubles, Ints
from ...storage.compute.kernels import kernel
from .options import CtdneOptions
from .sampling import Sampler, sampler

# The columns of a hop. It arrives at NODE, and the choices from there are the hops FIRST .. END - 1. If the way back
# is tied with other choices it is the hop BACK, and choices up to BACK stand for the hop before them, which skips it.
NODE, FIRST, END, BACK = range(4)


class WalkGraph(NamedTuple):
    hops: Ints
    """[2 * edges, 4], by the node they leave and then by time."""
    edges: Ints
    """[edges, 2]: the two hops of each edge, latest edge first."""
    offsets: Ints
    """[nodes + 1]: where the hops that leave each node begin."""
    linked: Ints
    """The nodes that have an edge."""
    start: Sampler
    onward: Sampler
    temporal: bool


def walk_graph(sources: Ints, targets: Ints, times: Doubles, nodes: int, options: CtdneOptions) -> WalkGraph:
    """Index undirected edges given in any order. Loops are left out: they relate a node to no other."""
    temporal = options.mode == "temporal"
    kept = sources != targets
    if temporal and options.ties:
        kept &= ~_echoes(sources, targets, times)
    order = np.argsort(times, kind="stable")
    order = order[kept[order]]
    ends, times = np.column_stack((sources[order], targets[order])), times[order]
    degrees = np.bincount(ends.ravel(), minlength=nodes)
    offsets = np.concatenate(([0], np.cumsum(degrees))).astype(np.int32)
    linked = np.flatnonzero(degrees).astype(np.int32)
    hops, edges, hop_times = np.empty((ends.size, 4), np.int32), np.empty_like(ends), np.empty(ends.size)
    _place(ends, times, offsets, offsets[:-1].copy(), hops, edges, hop_times)

    if temporal:
        _order_in_time(hops, hop_times, offsets, options.ties)
    else:
        hops[:, BACK] = -1
    scale = options.time_scale or _default_scale(times)
    start = sampler(options.start_edge, -times[::-1], linked[:0], scale)
    onward = sampler(options.next_edge if temporal else "uniform", hop_times, offsets[linked], scale)
    return WalkGraph(hops, edges, offsets, linked, start, onward, temporal)


def _echoes(sources: Ints, targets: Ints, times: Doubles) -> NDArray[np.bool_]:
    """Which edges repeat the pair and time of another. A walk could bounce between the two for ever."""
    pairs = np.minimum(sources, targets).astype(np.int64) << 32 | np.maximum(sources, targets)
    order = np.lexsort((pairs, times))
    echoes = np.zeros(len(order), np.bool_)
    echoes[order[1:]] = (np.diff(pairs[order]) == 0) & (np.diff(times[order]) == 0)
    return echoes


def _default_scale(times: Doubles) -> float:
    span = float(times[-1] - times[0]) if len(times) else 0.0
    return span / 10 or 1.0


@kernel
def _place(ends: Ints, times: Doubles, offsets: Ints, free: Ints, hops: Ints, edges: Ints, hop_times: Doubles) -> None:
    """Counting-sort the hops of time-ordered edges by node. Any hop of the node arrived at may follow."""
    for edge in range(len(ends)):
        row = len(ends) - 1 - edge
        for side in range(2):
            edges[row, side] = free[ends[edge, side]]
            free[ends[edge, side]] += 1
        for side in range(2):
            hop, node = edges[row, side], ends[edge, 1 - side]
            hops[hop, NODE], hops[hop, BACK] = node, edges[row, 1 - side]
            hops[hop, FIRST], hops[hop, END] = offsets[node], offsets[node + 1]
            hop_times[hop] = times[edge]


@kernel
def _order_in_time(hops: Ints, hop_times: Doubles, offsets: Ints, ties: bool) -> None:
    """Narrow each hop's choices to those that are later, or with `ties` no earlier."""
    for node in range(len(offsets) - 1):
        first = later = offsets[node]
        while first < offsets[node + 1]:
            while later < offsets[node + 1] and hop_times[later] == hop_times[first]:
                later += 1
            for hop in range(first, later):
                hops[hops[hop, BACK], FIRST] = first + 1 if ties else later
            first = later
