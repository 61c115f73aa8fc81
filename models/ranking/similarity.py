"""Nearest items and users, by the cosine of their static vectors, or of their dynamic ones where they have none.

Up to `EXACT` nodes are all compared. Beyond that, only those that the graph or the version links to the subject,
and the most active ones.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ...storage.catalogue.catalogue import Selection
from ...storage.catalogue.terms import Condition
from ...storage.compute.arrays import Floats, Ints
from ...storage.compute.dense import dot
from ...storage.compute.kernels import kernel
from ...storage.graph.graph import Graph
from ..state.state import State

EXACT = 4_096
_ITEMS, _USERS_EACH = 16, 64  # a user's last items, and each one's last users
_SPARE = 256  # more than are asked for, to choose among where links are few


class Nearest(NamedTuple):
    rows: Ints
    scores: Floats


def similar_items(state: State, item: int, count: int, selection: Selection | None) -> Nearest:
    graph, vectors, counts = state.graph, state.jodie.vectors, state.signals.counts
    listings, statics = graph.catalogue.listings, state.version.statics
    rows = np.arange(min(len(graph.items), EXACT + 1), dtype=np.int32) if selection is None else selection.items
    if len(rows) > EXACT:
        linked = counts.links[counts.items[item]["links"]]["item"]
        near = vectors.graph_items[statics.neighbours[vectors.item_rows[item]]] - 1
        rows = np.concatenate([near[near >= 0], linked, counts.pool, _spare(graph, selection, count + _SPARE)])
        if not counts.items[item]["links"]:
            rows = np.concatenate([rows, _in_same_categories(graph, item)])
        if selection is not None:
            rows = rows[rows < len(selection.mask)]
            rows = rows[selection.mask[rows]]
    rows = rows[graph.catalogue.shown(rows) & (rows != item)]
    if not counts.items[item]["links"]:  # it has no events, and so only its categories to go by
        topics, own = listings["topics"][rows], listings["topics"][item]
        return _best(rows, np.bitwise_count(topics & own) / np.maximum(np.bitwise_count(topics | own), 1), count)
    return _nearest(statics.items, vectors.item_rows, vectors.items.__getitem__, item, rows, count)


def _spare(graph: Graph, selection: Selection | None, count: int) -> Ints:
    """The first `count` items that may be shown, so that a list is filled however few the links lead to."""
    total, reach = len(graph.items if selection is None else selection.items), count
    while True:
        rows = np.arange(min(reach, total), dtype=np.int32) if selection is None else selection.items[:reach]
        rows = rows[graph.catalogue.shown(rows)]
        if len(rows) >= count or reach >= total:
            return rows[:count]
        reach *= 4


def _in_same_categories(graph: Graph, item: int) -> Ints:
    described = graph.catalogue.get(item)
    if not (described and described.categories):
        return np.zeros(0, np.int32)
    return graph.catalogue.select([Condition(None, tuple(described.categories))]).items[-EXACT:]


def similar_users(state: State, user: int, count: int) -> Nearest:
    graph, vectors, signals = state.graph, state.jodie.vectors, state.signals
    rows = np.arange(min(len(graph.users), EXACT + 1), dtype=np.int32)
    if len(rows) > EXACT:
        items = graph.edges.item[signals.by_user.of(user)[-_ITEMS:]].tolist()
        latest = np.arange(max(0, signals.applied - count - _SPARE), signals.applied)
        rows = graph.edges.user[np.concatenate([*(signals.by_item.of(item)[-_USERS_EACH:] for item in items), latest])]
    rows = rows[(signals.by_user.spans["length"][rows] > 0) & (rows != user)]
    return _nearest(state.version.statics.users, vectors.user_rows, state.user_vectors, user, rows, count)


def _nearest(
    statics: Floats, static_rows: Ints, dynamics: Callable[[Ints], Floats], subject: int, rows: Ints, count: int
) -> Nearest:
    scores = np.empty(len(rows), np.float32)
    if static_rows[subject] and statics[static_rows[subject]].any():
        _dots(statics, int(static_rows[subject]), static_rows[rows], scores)
    else:
        scores = dynamics(rows) @ dynamics(np.array([subject], np.int32))[0]
    return _best(rows, scores, count)


def _best(rows: Ints, scores: Floats, count: int) -> Nearest:
    """`rows` may repeat. A cut by score comes first where it can, since sorting them all costs far more."""
    if len(rows) > 8 * count:
        cut = scores >= np.partition(scores, -8 * count)[-8 * count]
        if len(set(rows[cut].tolist())) >= count:
            rows, scores = rows[cut], scores[cut]
    rows, firsts = np.unique(rows, return_index=True)
    order = (-scores[firsts]).argsort(kind="stable")[:count]
    return Nearest(rows[order], scores[firsts[order]])


@kernel
def _dots(vectors: Floats, subject: int, rows: Ints, out: Floats) -> None:
    for index in range(len(rows)):
        out[index] = dot(vectors, subject, vectors, rows[index])
