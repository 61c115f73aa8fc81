"""Events in groups of four with no node in common, so that a group can share each load of the cells' weights.

Every node still meets its events in their own order, so the states are exactly those of one event at a time.
"""

import numpy as np

from ...storage.compute.arrays import Ints
from ...storage.compute.dense import Four
from ...storage.compute.kernels import inlined, kernel

_SLOTS = 4_096  # nodes that share one are taken for the same node, which costs only speed
_REACH = 1_024  # groups that an event may move ahead by


def in_fours(users: Ints, items: Ints) -> Ints:
    """[groups, 4] indexes of the events. A group with fewer repeats its first."""
    groups, slots = np.empty((len(users), 4), np.int32), min(_SLOTS, 8 << len(users).bit_length())
    return groups[: _group(users, items, np.zeros((2, slots), np.int32), groups)]


@inlined
def members(groups: Ints, group: int) -> Four:
    """Those of the first or the last group, for a number beyond them."""
    row = groups[min(max(group, 0), len(groups) - 1)]
    return row[0], row[1], row[2], row[3]


@kernel
def _group(users: Ints, items: Ints, free_from: Ints, groups: Ints) -> int:
    count = first_open = 0
    for event in range(len(users)):
        user, item = users[event] & (free_from.shape[1] - 1), items[event] & (free_from.shape[1] - 1)
        first_open = max(first_open, count - _REACH)
        group = max(free_from[0, user], free_from[1, item], first_open)
        while group < count and groups[group, 3] != groups[group, 0]:
            first_open += group == first_open
            group += 1
        if group == count:
            groups[group] = event
            count += 1
        else:
            groups[group, 1 + (groups[group, 1] != groups[group, 0]) + (groups[group, 2] != groups[group, 0])] = event
        free_from[0, user] = free_from[1, item] = group + 1
    return count
