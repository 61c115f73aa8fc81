"""JODIE's live state: a dynamic vector for each user and item, moved by every positive event in order."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ...storage.compute.arrays import Floats, Ints, grown, zeros
from ...storage.graph.adjacency import Adjacency
from ...storage.graph.graph import Edges, Graph
from ..history import with_slots_for
from ..static_embeddings import StaticEmbeddings, hash_embeddings, rows_of
from . import online
from .cells import Weights, new_inputs
from .conduct import Conduct
from .vectors import Learning, Vectors, apply_edges, fold_in, recall

NO_MERGES = np.zeros((0, 3), np.int32)
_SLICE = 1 << 14  # edges


class Trained(NamedTuple):
    """What the state reads of a version."""

    weights: Weights
    statics: StaticEmbeddings
    conduct: Conduct
    types: list[str]
    until: float  # the time of the last event that training saw


@dataclass
class JodieState:
    """It has applied the edges from `first` to `applied`, and the merges among them."""

    vectors: Vectors
    learner: online.Learner
    first: int = 0
    applied: int = 0
    merges: int = 0  # how many rows of the shared state's it has passed
    places: int = 1  # the rows of `vectors.users` in use
    users: int = 0  # the graph's rows that are reserved
    items: int = 0

    @staticmethod
    def starting_at(weights: Weights, edge: int = 0, merges: Ints = NO_MERGES) -> JodieState:
        matrix, rows = np.zeros((0, weights.width), np.float32), np.zeros(0, np.int32)
        vectors = Vectors(
            users=zeros((1, weights.width), np.float32),
            user_times=np.zeros(1),
            last_items=np.zeros(1, np.int32),
            user_places=rows,
            user_rows=rows,
            items=matrix,
            item_times=np.zeros(0),
            last_users=rows,
            item_rows=rows,
            keys=matrix,
            squares=np.zeros(0, np.float32),
            graph_items=rows,
            type_slots=np.zeros(0, np.uint8),
        )
        return JodieState(vectors, online.new_learner(weights), edge, edge, int(merges[:, 0].searchsorted(edge)))

    @cached_property
    def _work(self) -> online.Work:
        return online.new_work(self.vectors.users.shape[1])

    def reserve(self, graph: Graph, trained: Trained, first_vectors: Callable[[slice], Floats] | None = None) -> None:
        """Give the graph's new nodes their static vectors.

        An item that has none gets its `first_vectors` and a hash embedding. It waits if those end before it.
        """
        statics = trained.statics
        if len(keys := graph.users.digests[self.users :]):
            rows = rows_of(statics.user_digests, keys)
            if graph.tombstones and rows.any():  # an ID that was erased since may now be somebody else's
                rows[np.isin(keys, [key for key, at in graph.tombstones.copy().items() if at >= trained.until])] = 0
            new = slice(self.users, self.users + len(keys))
            self._grow(new.stop, "user_places", "user_rows")
            self.vectors.user_rows[new], self.users = rows, new.stop
        while len(keys := graph.items.digests[self.items : self.items + _SLICE]):
            untrained = hash_embeddings(keys, trained.weights.width) * np.float32(trained.conduct.hashed)
            if first_vectors:
                if not len(first := first_vectors(slice(self.items, self.items + len(keys)))):
                    break
                keys, untrained = keys[: len(first)], untrained[: len(first)] + first
            new, rows = slice(self.items, self.items + len(keys)), rows_of(statics.item_digests, keys)
            self._grow(len(graph.items.digests), "items", "item_times", "last_users", "item_rows", "keys", "squares")
            self._grow(len(statics.tuned), "graph_items")
            self.vectors.keys[new] = np.where(rows[:, None] > 0, statics.tuned[rows], untrained)
            self.vectors.squares[new] = statics.squares[rows]
            self.vectors.graph_items[rows] = np.arange(new.start + 1, new.stop + 1) * (rows > 0)
            self.vectors.item_rows[new], self.items = rows, new.stop
        if len(graph.types) > len(slots := self.vectors.type_slots):
            self.vectors = self.vectors._replace(type_slots=with_slots_for(slots, graph.types.names, trained.types))

    def _grow(self, rows: int, *names: str) -> None:
        if rows > len(getattr(self.vectors, names[0])):
            self.vectors = self.vectors._replace(**{name: grown(getattr(self.vectors, name), rows) for name in names})

    def advance(self, trained: Trained, live_from: int, edges: Edges, stop: int, merges: Ints = NO_MERGES) -> None:
        """Apply the edges up to `stop`, and those of the shared state's `merges` that come no later."""
        weights, _, conduct, _, until = trained
        while self.applied < stop or (self.merges < len(merges) and merges[self.merges, 0] <= stop):
            count, due = min(stop - self.applied, _SLICE), merges[self.merges : self.merges + _SLICE]
            count = min(count, int(due[-1, 0]) - self.applied) if len(due) == _SLICE else count
            self._grow(self.places + count + len(due), "users", "user_times", "last_items")
            learning = Learning(conduct.rates, float(until), live_from, self.learner, self._work)
            span, inputs = (self.applied, self.applied + count), new_inputs(weights)
            self.places, merged = apply_edges(weights, self.vectors, learning, edges, span, due, self.places, inputs)
            self.applied, self.merges = span[1], self.merges + merged

    def of_users(self, weights: Weights, edges: Edges, by_user: Adjacency, users: Ints) -> Floats:
        out, lists = np.zeros((len(users), weights.width), np.float32), (by_user.spans, by_user.arena)
        recall(weights, self.vectors, edges, lists, self.first, users, new_inputs(weights), out)
        return out

    def kept(self, user: int) -> Floats | None:
        """A view [1, width] of the vector of a user or of -1, unless it may have to be folded in."""
        place = self.vectors.user_places[user] if user >= 0 else 0
        return None if self.first and user >= 0 else self.vectors.users[place : place + 1]

    def fold_in(self, weights: Weights, edges: Edges, vector: Floats, before: float) -> None:
        """Move `vector` [1, width], of a user last seen at `before`, through all of `edges`. No item moves."""
        numbers = np.arange(len(edges.item), dtype=np.int32)
        fold_in(weights, self.vectors, edges, numbers, before, new_inputs(weights), vector)
