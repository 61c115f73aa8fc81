"""JODIE's live state: a dynamic vector for each user and item, moved by every positive event in order."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from ...storage.compute.arrays import Bytes, Doubles, Floats, Ints, grown, zeros
from ...storage.compute.dense import pick, store_four
from ...storage.compute.kernels import inlined, kernel
from ...storage.compute.simd import LANES, Lanes, load, store
from ...storage.graph.graph import Edges, Graph
from ...storage.ids import digests
from ..history import is_positive, positives
from ..state.version import Version
from ..static_embeddings import hash_embeddings, rows_of
from .cells import USER_GAP, Inputs, Weights, describe, log_gap, normalised, prefetch_rows, projected, scaled, step
from .schedule import in_fours, members

_SLICE = 1 << 14  # edges


class Vectors(NamedTuple):
    """By graph row, except `graph_items`."""

    users: Floats
    items: Floats
    statics: Floats  # the static part of each item's key
    user_times: Doubles
    item_times: Doubles
    user_rows: Ints  # rows of the version's `StaticEmbeddings`
    item_rows: Ints
    graph_items: Ints  # for each item row of `StaticEmbeddings`, one more than its graph row, or 0
    type_slots: Bytes  # for each of the graph's types, one more than its place among the version's, or 0


def _no_vectors() -> Vectors:
    matrix, times, rows = np.zeros((0, LANES), np.float32), np.zeros(0), np.zeros(0, np.int32)
    return Vectors(matrix, matrix, matrix, times, times, rows, rows, rows, np.zeros(1, np.uint8))


@dataclass
class JodieState:
    vectors: Vectors = field(default_factory=_no_vectors)
    applied: int = 0
    users: int = 0
    items: int = 0
    types: int = 0

    def reserve(self, graph: Graph, version: Version) -> None:
        """Give the graph's new nodes their rows and static vectors."""
        if len(graph.users) > self.users:
            self._add_users(graph, version)
        if len(graph.items) > self.items:
            self._add_items(graph, version)
        if len(graph.types) > self.types:
            new, self.types = slice(self.types, len(graph.types)), len(graph.types)
            self.vectors = self.vectors._replace(type_slots=grown(self.vectors.type_slots, new.stop))
            self.vectors.type_slots[new] = version.type_slots(graph.types.names[new])

    def _add_users(self, graph: Graph, version: Version) -> None:
        new, old = slice(self.users, len(graph.users)), self.vectors
        self.vectors = old._replace(
            **{name: grown(getattr(old, name), new.stop) for name in ("users", "user_times", "user_rows")}
        )
        keys = digests(graph.users.names[new])
        rows = rows_of(version.statics.user_digests, keys)
        if graph.tombstones:
            rows *= ~graph.buried(graph.users.names[new], np.full(len(keys), version.until))
        self.vectors.user_rows[new], self.users = rows, new.stop

    def _add_items(self, graph: Graph, version: Version) -> None:
        new, old = slice(self.items, len(graph.items)), self.vectors
        self.vectors = vectors = old._replace(
            graph_items=grown(old.graph_items, len(version.statics.tuned)),
            **{name: grown(getattr(old, name), new.stop) for name in ("items", "statics", "item_times", "item_rows")},
        )
        keys = digests(graph.items.names[new])
        vectors.item_rows[new] = rows = rows_of(version.statics.item_digests, keys)
        vectors.statics[new] = np.where(rows[:, None] > 0, version.statics.tuned[rows], hash_embeddings(keys))
        vectors.graph_items[rows] = np.arange(new.start + 1, new.stop + 1) * (rows > 0)
        self.items = new.stop

    def advance(self, edges: Edges, weights: Weights, stop: int) -> None:
        while (start := self.applied) < stop:
            end, contexts = min(stop, start + _SLICE), np.zeros((4, weights.scaling.shape[1]), np.float32)
            numbers = np.arange(start, end, dtype=np.int32)
            moving = numbers[positives(edges, self.vectors.type_slots, numbers)]
            groups = in_fours(edges.user.take(moving), edges.item.take(moving))
            _advance(weights, self.vectors, edges, moving.take(groups), contexts)
            self.applied = end

    def merge(self, visitor: int, user: int) -> None:
        """The merged user's state is the mean of the two, with the more recent one counted twice."""
        vectors = self.vectors
        earlier, later = sorted((user, visitor), key=vectors.user_times.__getitem__)
        mean = vectors.users[earlier] + 2 * vectors.users[later]
        vectors.users[user] = mean / max(float(np.linalg.norm(mean)), 1e-6)
        vectors.user_times[user] = vectors.user_times[later]
        self.erase(visitor)

    def erase(self, user: int) -> None:
        self.vectors.users[user] = self.vectors.user_times[user] = self.vectors.user_rows[user] = 0

    def fold_in(self, weights: Weights, edges: Edges, start: int = -1) -> Floats:
        """The state [1, 64] that user `start`, or else a new one, would have after `edges`. Nothing moves."""
        state, time = zeros((1, LANES), np.float32), 0.0
        if start >= 0:
            state[0], time = self.vectors.users[start], self.vectors.user_times[start]
        _fold_in(weights, self.vectors, edges, np.zeros((1, weights.scaling.shape[1]), np.float32), state, time)
        return state

    def projected(self, weights: Weights, user: int, at: float) -> Floats:
        state = self.vectors.users[user : user + 1].copy()
        _project(weights, state, self.vectors.user_times[user], at)
        return state[0]


@kernel
def _advance(weights: Weights, vectors: Vectors, edges: Edges, groups: Ints, contexts: Floats) -> None:
    inputs = Inputs(vectors.users, vectors.items, vectors.statics, contexts)
    for group in range(len(groups)):
        four, coming = members(groups, group), members(groups, group + 1)
        users, items = pick(edges.user, four), pick(edges.item, four)
        for place in range(4):
            before = vectors.user_times[users[place]], vectors.item_times[items[place]]
            describe(weights.scaling, vectors.type_slots, edges, four[place], before, contexts, place)
        prefetch_rows(vectors.users, pick(edges.user, coming))
        new_users = normalised(step(weights.cells, inputs, (users, items, items, (0, 1, 2, 3)), 0))
        prefetch_rows(vectors.items, pick(edges.item, coming))
        prefetch_rows(vectors.statics, pick(edges.item, coming))
        new_items = normalised(step(weights.cells, inputs, (users, items, items, (0, 1, 2, 3)), LANES))
        store_four(vectors.users, users, 0, new_users)
        store_four(vectors.items, items, 0, new_items)
        for place in range(4):
            user, item, time = users[place], items[place], edges.time[four[place]]
            vectors.user_times[user] = max(time, vectors.user_times[user])
            vectors.item_times[item] = max(time, vectors.item_times[item])


@kernel
def _fold_in(weights: Weights, vectors: Vectors, edges: Edges, context: Floats, state: Floats, time: float) -> None:
    inputs = Inputs(state, vectors.items, vectors.statics, context)
    for edge in range(len(edges.item)):
        if not is_positive(edges, vectors.type_slots, edge):
            continue
        item = edges.item[edge]
        describe(weights.scaling, vectors.type_slots, edges, edge, (time, vectors.item_times[item]), context, 0)
        first, items = (0, 0, 0, 0), (item, item, item, item)
        store(state, 0, 0, normalised(step(weights.cells, inputs, (first, items, items, first), 0))[0])
        time = max(time, edges.time[edge])


@inlined
def project(weights: Weights, state: Lanes, before: float, at: float) -> Lanes:
    """Where a user last seen at `before` is expected to be at `at`."""
    return projected(state, weights.drift, scaled(weights.scaling, USER_GAP, log_gap(at, before)))


@kernel
def _project(weights: Weights, state: Floats, before: float, at: float) -> None:
    store(state, 0, 0, project(weights, load(state, 0, 0), before, at))
