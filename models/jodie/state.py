"""JODIE's live state: a dynamic vector for each user and item, moved by every positive event in order."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from ...storage.compute.arrays import Bytes, Doubles, Floats, Ints, Rows, grown, zeros
from ...storage.compute.dense import pick, store_four
from ...storage.compute.kernels import inlined, kernel
from ...storage.compute.simd import LANES, Lanes, load, splat, store, total
from ...storage.graph.adjacency import Adjacency
from ...storage.graph.graph import Edges, Graph
from ..history import is_positive, with_slots_for
from ..static_embeddings import StaticEmbeddings, hash_embeddings, rows_of
from .cells import USER_GAP, Inputs, Weights, describe, log_gap, normalised, prefetch_rows, projected, scaled, step
from .schedule import Schedule, group_events, members, new_schedule

NOBODY = -1  # whom an erased user is merged into
NO_MERGES = np.zeros((0, 3), np.int32)
FOLDED_IN = 8  # of a user's last positive events, where some of those came before the edges that were applied
_SEARCHED = 256  # events, among which those are looked for
_SLICE = 1 << 14  # edges


class Vectors(NamedTuple):
    """Items' arrays are by graph row. Only users with an applied event have a dynamic vector, and row 0 is zeros."""

    users: Floats
    user_times: Doubles  # like `users`
    user_places: Ints  # by graph row: the row of `users`
    user_rows: Ints  # by graph row: the row of the version's static embeddings
    items: Floats
    item_times: Doubles
    item_rows: Ints
    statics: Floats  # the static part of each item's key
    graph_items: Ints  # for each item row of the static embeddings, one more than its graph row, or 0
    type_slots: Bytes  # for each of the graph's types, one more than its place among the version's, or 0


def _no_vectors() -> Vectors:
    matrix, times, rows = np.zeros((0, LANES), np.float32), np.zeros(0), np.zeros(0, np.int32)
    users = zeros((1, LANES), np.float32), np.zeros(1), rows, rows
    return Vectors(*users, matrix, times, rows, matrix, rows, np.zeros(0, np.uint8))


@dataclass
class JodieState:
    """It has applied the edges from `first` to `applied`, and the merges among them."""

    vectors: Vectors = field(default_factory=_no_vectors)
    first: int = 0
    applied: int = 0
    merges: int = 0  # how many rows of the shared state's it has passed
    places: int = 1  # the rows of `vectors.users` in use
    users: int = 0  # the graph's rows that are reserved
    items: int = 0

    def start_at(self, edge: int, merges: Ints) -> None:
        if edge > self.applied:
            self.first = self.applied = edge
            self.merges = int(merges[:, 0].searchsorted(edge))

    def reserve(
        self,
        graph: Graph,
        statics: StaticEmbeddings,
        types: list[str],
        until: float,
        first_vectors: Callable[[slice], Floats] | None = None,
    ) -> None:
        """Give the graph's new nodes their static vectors, which were trained on events up to the time `until`.

        An item that has none gets its `first_vectors` and a hash embedding. It waits if those end before it.
        """
        if len(keys := graph.users.digests[self.users :]):
            rows = rows_of(statics.user_digests, keys)
            if graph.tombstones and rows.any():  # an ID that was erased since may now be somebody else's
                rows[np.isin(keys, [key for key, at in graph.tombstones.copy().items() if at >= until])] = 0
            new = slice(self.users, self.users + len(keys))
            self._grow(new.stop, "user_places", "user_rows")
            self.vectors.user_rows[new], self.users = rows, new.stop
        while len(keys := graph.items.digests[self.items : self.items + _SLICE]):
            untrained = hash_embeddings(keys)
            if first_vectors:
                if not len(first := first_vectors(slice(self.items, self.items + len(keys)))):
                    break
                keys, untrained = keys[: len(first)], untrained[: len(first)] + first
            new, rows = slice(self.items, self.items + len(keys)), rows_of(statics.item_digests, keys)
            self._grow(len(graph.items.digests), "items", "item_times", "item_rows", "statics")
            self._grow(len(statics.tuned), "graph_items")
            self.vectors.statics[new] = np.where(rows[:, None] > 0, statics.tuned[rows], untrained)
            self.vectors.graph_items[rows] = np.arange(new.start + 1, new.stop + 1) * (rows > 0)
            self.vectors.item_rows[new], self.items = rows, new.stop
        if len(graph.types) > len(slots := self.vectors.type_slots):
            self.vectors = self.vectors._replace(type_slots=with_slots_for(slots, graph.types.names, types))

    def _grow(self, rows: int, *names: str) -> None:
        if rows > len(getattr(self.vectors, names[0])):
            self.vectors = self.vectors._replace(**{name: grown(getattr(self.vectors, name), rows) for name in names})

    def advance(self, weights: Weights, edges: Edges, stop: int, merges: Ints = NO_MERGES) -> None:
        """Apply the edges up to `stop`, and those of the shared state's `merges` that come no later."""
        while self.applied < stop or (self.merges < len(merges) and merges[self.merges, 0] <= stop):
            count, due = min(stop - self.applied, _SLICE), merges[self.merges : self.merges + _SLICE]
            count = min(count, due[-1, 0] - self.applied) if len(due) == _SLICE else count
            self._grow(self.places + count + len(due), "users", "user_times")
            work = _Work(np.empty(count, np.int32), new_schedule(count), _contexts(weights))
            self.places, merged = _advance(weights, self.vectors, edges, self.applied, due, self.places, work)
            self.applied, self.merges = self.applied + count, self.merges + merged

    def of_users(self, weights: Weights, edges: Edges, by_user: Adjacency, users: Ints) -> Floats:
        out, lists = np.zeros((len(users), LANES), np.float32), (by_user.spans, by_user.arena)
        _recall(weights, self.vectors, edges, lists, self.first, users, _contexts(weights), out)
        return out

    def kept(self, user: int) -> Floats | None:
        """A view [1, dimensions] of the vector of a user or of -1, unless it may have to be folded in."""
        place = self.vectors.user_places[user] if user >= 0 else 0
        return None if self.first and user >= 0 else self.vectors.users[place : place + 1]

    def fold_in(self, weights: Weights, edges: Edges, vector: Floats, before: float) -> None:
        """Move `vector` [1, dimensions], of a user last seen at `before`, through all of `edges`. No item moves."""
        numbers = np.arange(len(edges.item), dtype=np.int32)
        _fold_in(weights, self.vectors, edges, numbers, before, _contexts(weights), vector)


class _Work(NamedTuple):
    positives: Ints  # room for each edge that is to be applied
    schedule: Schedule
    contexts: Floats


def _contexts(weights: Weights) -> Floats:
    return np.zeros((4, weights.scaling.shape[1]), np.float32)


@kernel
def _advance(
    weights: Weights, vectors: Vectors, edges: Edges, start: int, merges: Ints, places: int, work: _Work
) -> tuple[int, int]:
    """Apply as many edges as `work` has room for. Returns the places then in use, and how many merges it applied."""
    stop, merged = start + len(work.positives), 0
    while True:
        merging = merged < len(merges) and merges[merged, 0] <= stop
        end, count = merges[merged, 0] if merging else stop, 0
        for edge in range(start, end):
            if is_positive(edges, vectors.type_slots, edge):
                work.positives[count], count = edge, count + 1
                places = _give_place(vectors, edges.user[edge], places)
        groups = group_events(edges.user, edges.item, work.positives[:count], work.schedule)
        _step_through(weights, vectors, edges, work.schedule.groups[:groups], work.contexts)
        if not merging:
            return places, merged
        places = _merge(vectors, merges[merged, 1], merges[merged, 2], places)
        start, merged = end, merged + 1


@inlined
def _give_place(vectors: Vectors, user: int, places: int) -> int:
    if vectors.user_places[user]:
        return places
    vectors.user_places[user] = places
    return places + 1


@inlined
def _step_through(weights: Weights, vectors: Vectors, edges: Edges, groups: Ints, contexts: Floats) -> None:
    inputs = Inputs(vectors.users, vectors.items, vectors.statics, contexts)
    for group in range(len(groups)):
        four, coming = members(groups, group), members(groups, group + 1)
        users, items = pick(vectors.user_places, pick(edges.user, four)), pick(edges.item, four)
        for place in range(4):
            before = vectors.user_times[users[place]], vectors.item_times[items[place]]
            describe(weights.scaling, vectors.type_slots, edges, four[place], before, contexts, place)
        prefetch_rows(vectors.users, pick(vectors.user_places, pick(edges.user, coming)))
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


@inlined
def _merge(vectors: Vectors, visitor: int, user: int, places: int) -> int:
    """The user's vector becomes the mean of the two, with the more recent one counted twice. The visitor's goes."""
    source = vectors.user_places[visitor]
    if source and user != NOBODY:
        places = _give_place(vectors, user, places)
        target = vectors.user_places[user]
        earlier, later = (
            (source, target) if vectors.user_times[source] < vectors.user_times[target] else (target, source)
        )
        mean = load(vectors.users, earlier, 0) + splat(2.0) * load(vectors.users, later, 0)
        store(vectors.users, target, 0, mean * splat(1 / max(np.sqrt(total(mean * mean)), 1e-6)))
        vectors.user_times[target] = vectors.user_times[later]
    vectors.users[source] = vectors.user_times[source] = vectors.user_places[visitor] = vectors.user_rows[visitor] = 0
    return places


@kernel
def _recall(
    weights: Weights,
    vectors: Vectors,
    edges: Edges,
    by_user: tuple[Rows, Ints],
    first: int,
    users: Ints,
    contexts: Floats,
    out: Floats,
) -> None:
    """Each user's vector as it is kept, unless some of their last events came before the edge `first`."""
    spans, arena = by_user
    for row, user in enumerate(users):
        history = arena[spans[user]["start"] : spans[user]["start"] + spans[user]["length"]]
        start, found, missed = len(history), 0, False
        while start > max(0, len(history) - _SEARCHED) and found < FOLDED_IN:
            start -= 1
            if is_positive(edges, vectors.type_slots, history[start]):
                found, missed = found + 1, missed or history[start] < first
        if missed:
            before = edges.time[history[start - 1]] if start else 0.0
            _fold_in(weights, vectors, edges, history[start:], before, contexts, out[row : row + 1])
        else:
            store(out, row, 0, load(vectors.users, vectors.user_places[user], 0))


@kernel
def _fold_in(
    weights: Weights, vectors: Vectors, edges: Edges, numbers: Ints, time: float, contexts: Floats, vector: Floats
) -> None:
    inputs = Inputs(vector, vectors.items, vectors.statics, contexts)
    for edge in numbers:
        if is_positive(edges, vectors.type_slots, edge):
            item = edges.item[edge]
            describe(weights.scaling, vectors.type_slots, edges, edge, (time, vectors.item_times[item]), contexts, 0)
            first, items = (0, 0, 0, 0), (item, item, item, item)
            store(vector, 0, 0, normalised(step(weights.cells, inputs, (first, items, items, first), 0))[0])
            time = max(time, edges.time[edge])


@inlined
def project(weights: Weights, state: Lanes, before: float, at: float) -> Lanes:
    """Where a user last seen at `before` is expected to be at `at`."""
    return projected(state, weights.drift, scaled(weights.scaling, USER_GAP, log_gap(at, before)))


@kernel
def project_in_place(weights: Weights, vector: Floats, before: float, at: float) -> None:
    store(vector, 0, 0, project(weights, load(vector, 0, 0), before, at))
