"""What the heads know about a user at a moment. Training and serving share this one definition.

A row depends only on events up to the user's latest one, so it is the same whenever it is computed. The exception is
the static vector of an item that training has not seen, which is still being learned.
"""

from typing import NamedTuple

import numpy as np

from ...storage.compute.arrays import Bytes, Doubles, Floats, Ints, Rows
from ...storage.compute.kernels import inlined, kernel, shared
from ...storage.graph.adjacency import Adjacency, count_up_to
from ...storage.graph.graph import Edges
from ..jodie.cells import TYPES, log_gap
from ..jodie.prediction import project
from ..jodie.vectors import Vectors
from ..state.version import Version

HOUR, DAY, WEEK = 3_600.0, 86_400.0, 604_800.0
RECENT = 16  # the events of a user, or of an item, that are read one by one
_DAYS = 8  # the active days that give a user's rhythm
_EVENT_FEATURES = 16
_READ = 64  # numbers of each vector, however wide: the first of a user's, and the last of an item's

# The columns: the user's projected vector, their latest item's static vector, each type's share of their recent
# events, the latest event's features, and the counts.
FIRST_TYPE = 2 * _READ
FIRST_FEATURE = FIRST_TYPE + TYPES
COUNTED = FIRST_FEATURE + _EVENT_FEATURES
COLUMNS = COUNTED + 20
EVENTS, AGE, SILENCE, SILENT_DAYS, IN_HOUR, IN_DAY, IN_WEEK, ACTIVE_DAYS, RHYTHM, OVERDUE = range(COUNTED, COUNTED + 10)
LAST_GAP, USUAL_GAP, VARIETY, SAME_ITEM, VALUE = range(COUNTED + 10, COUNTED + 15)
ITEM_EVENTS, ITEM_GAP, ITEM_PACE, ITEM_CROWD, ITEM_OWNED = range(COUNTED + 15, COLUMNS)


class Moments(NamedTuple):
    """Each row is a user, as they stand at a time."""

    users: Ints
    latest: Ints  # their latest edge by then
    at: Doubles


class _Lists(NamedTuple):
    spans: Rows
    arena: Ints


class Histories(NamedTuple):
    edges: Edges
    by_user: Adjacency
    by_item: Adjacency

    def latest_by(self, users: Ints, at: Doubles) -> Ints:
        """Each user's latest edge by a time, or -1 if they have none, as when they were erased or merged away."""
        latest = np.empty(len(users), np.int32)
        _find(_Lists(self.by_user.spans, self.by_user.arena), self.edges.time, Moments(users, latest, at))
        return latest

    def features(self, moments: Moments, states: Floats, vectors: Vectors, version: Version) -> Floats:
        """[moments, COLUMNS], given as `states` each user's dynamic vector just after their latest edge."""
        out, projected = np.zeros((len(moments.users), COLUMNS), np.float32), states.copy()
        by_user, by_item = (_Lists(each.spans, each.arena) for each in (self.by_user, self.by_item))
        project(version.jodie, projected, moments.at - self.edges.time[moments.latest])
        out[:, :_READ] = projected[:, :_READ]
        rows = vectors.item_rows[items := self.edges.item[moments.latest]]
        untrained = vectors.keys[items] - version.jodie.gain * vectors.items[items]
        out[:, _READ:FIRST_TYPE] = np.where(rows[:, None] > 0, version.statics.tuned[rows], untrained)[:, -_READ:]
        _count(self.edges, by_user, by_item, vectors.type_slots, moments, out)
        return out


@inlined
def _history(lists: _Lists, node: int, times: Doubles, time: float, edge: int) -> slice:
    """Where the arena holds a node's edges up to (time, edge)."""
    start, length = lists.spans[node]["start"], lists.spans[node]["length"]
    return slice(start, start + count_up_to(lists.arena[start : start + length], times, time, edge))


@kernel
def _find(by_user: _Lists, times: Doubles, moments: Moments) -> None:
    for row in range(len(moments.users)):
        history = by_user.arena[_history(by_user, moments.users[row], times, moments.at[row], len(times))]
        moments.latest[row] = history[-1] if len(history) else -1


@shared
def _shares(nodes: Ints, recent: Ints) -> tuple[float, float]:
    """Of the `recent` edges, the share that bring a new node, and the share whose node is the last edge's."""
    distinct = same = 0
    for index in range(len(recent)):
        node, first = nodes[recent[index]], 0
        while nodes[recent[first]] != node:
            first += 1
        distinct += first == index
        same += node == nodes[recent[-1]]
    return distinct / len(recent), same / len(recent)


@inlined
def _count_activity(times: Doubles, history: Ints, at: float, out: Floats) -> None:
    last = times[history[-1]]
    out[EVENTS], out[AGE], out[SILENCE] = np.log(len(history)), log_gap(last, times[history[0]]), log_gap(at, last)
    out[SILENT_DAYS] = max(0.0, at - last) / DAY  # the logarithm is too flat near the horizon
    for column, seconds in ((IN_HOUR, HOUR), (IN_DAY, DAY), (IN_WEEK, WEEK)):
        out[column] = np.log(len(history) - count_up_to(history, times, last - seconds, -1))
    days = 1
    day = last
    while days < _DAYS and times[history[0]] < day - DAY / 2:
        day = times[history[count_up_to(history, times, day - DAY / 2, -1) - 1]]
        days += 1
    out[ACTIVE_DAYS] = np.log(days)
    if days > 1:
        out[RHYTHM] = rhythm = np.log((last - day) / (days - 1))
        out[OVERDUE] = np.log1p(np.exp(out[SILENCE] - rhythm))


@inlined
def _count_recent(edges: Edges, recent: Ints, type_slots: Bytes, out: Floats) -> None:
    for index in range(len(recent)):
        slot = type_slots[edges.type[recent[index]]]
        if slot:
            out[FIRST_TYPE + slot - 1] += 1 / len(recent)
        if index:
            out[LAST_GAP] = log_gap(edges.time[recent[index]], edges.time[recent[index - 1]])
            out[USUAL_GAP] += out[LAST_GAP] / (len(recent) - 1)
    out[VARIETY], out[SAME_ITEM] = _shares(edges.item, recent)
    if not np.isnan(edges.value[recent[-1]]):
        out[VALUE] = np.arcsinh(edges.value[recent[-1]])
    for feature in range(min(edges.features.shape[1], _EVENT_FEATURES)):
        out[FIRST_FEATURE + feature] = np.arcsinh(edges.features[edges.feature_row[recent[-1]], feature])


@inlined
def _count_item(edges: Edges, history: Ints, out: Floats) -> None:
    recent, last = history[-RECENT:], edges.time[history[-1]]
    out[ITEM_EVENTS] = np.log(len(history))
    out[ITEM_GAP] = log_gap(last, edges.time[history[max(0, len(history) - 2)]])
    out[ITEM_PACE] = log_gap(last, edges.time[recent[0]]) - np.log(len(recent))
    out[ITEM_CROWD], out[ITEM_OWNED] = _shares(edges.user, recent)


@kernel
def _count(edges: Edges, by_user: _Lists, by_item: _Lists, type_slots: Bytes, moments: Moments, out: Floats) -> None:
    for row in range(len(out)):
        edge = moments.latest[row]
        time = edges.time[edge]
        history = by_user.arena[_history(by_user, moments.users[row], edges.time, time, edge)]
        _count_activity(edges.time, history, moments.at[row], out[row])
        _count_recent(edges, history[-RECENT:], type_slots, out[row])
        _count_item(edges, by_item.arena[_history(by_item, edges.item[edge], edges.time, time, edge)], out[row])
