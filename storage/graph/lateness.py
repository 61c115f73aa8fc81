"""Counting the events that came out of order."""

import numpy as np

from ..compute.arrays import Doubles, Ints
from ..compute.kernels import kernel
from .graph import Graph

_FAR_BEHIND = 3_600.0  # seconds. Less disorder among different users changes hardly anything


def late_edges(graph: Graph, among_last: int) -> int:
    """How many of the last edges came after a later one of the same user, or far behind one of anybody."""
    users, times = graph.edges.user[: graph.size], graph.edges.time[: graph.size]
    return _count(users, times, graph.size - among_last, np.zeros(len(graph.users))) if among_last else 0


@kernel
def _count(users: Ints, times: Doubles, first: int, latest: Doubles) -> int:
    late, clock = 0, 0.0
    for edge, user in enumerate(users):
        time = times[edge]
        late += edge >= first and time < max(latest[user], clock - _FAR_BEHIND)
        latest[user], clock = max(latest[user], time), max(clock, time)
    return late
