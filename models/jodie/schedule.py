"""Events in groups of four with no node in common, so that a group can share each load of the cells' weights.

Every node still meets its events in their own order, so the states are exactly those of one event at a time.
"""

from typing import NamedTuple

import numpy as np

from ...storage.compute.arrays import Ints
from ...storage.compute.dense import Four
from ...storage.compute.kernels import inlined, kernel

_SLOTS = 4_096  # nodes that share one are taken for the same node, which costs only speed
_REACH = 1_024  # groups that an event may move ahead by


class Schedule(NamedTuple):
    """Room to group up to `len(groups)` events."""

    groups: Ints  # [groups, 4] edge numbers. A group with fewer repeats its first
    free_from: Ints  # [2, slots]: for users and for items, the first group that a node is not yet in


def new_schedule(events: int) -> Schedule:
    return Schedule(np.empty((events, 4), np.int32), np.empty((2, min(_SLOTS, 8 << events.bit_length())), np.int32))


def in_fours(users: Ints, items: Ints) -> Ints:
    """[groups, 4] indexes of all these events."""
    schedule = new_schedule(len(users))
    return schedule.groups[: group_events(users, items, np.arange(len(users), dtype=np.int32), schedule)]


@inlined
def members(groups: Ints, group: int) -> Four:
    """Those of the first or the last group, for a number beyond them."""
    row = groups[min(max(group, 0), len(groups) - 1)]
    return row[0], row[1], row[2], row[3]


@kernel
def group_events(users: Ints, items: Ints, events: Ints, schedule: Schedule) -> int:
    """Group `events`, which index `users` and `items`. Returns the number of groups."""
    groups, free_from, slots = schedule.groups, schedule.free_from, schedule.free_from.shape[1] - 1
    for event in events:
        free_from[0, users[event] & slots] = free_from[1, items[event] & slots] = 0
    count = first_open = 0
    for event in events:
        user, item = users[event] & slots, items[event] & slots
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
