"""The events that JODIE is trained on, each tied to the events before it on its user and on its item."""

from typing import NamedTuple

import numpy as np
import torch

from ...storage.compute.arrays import Bytes, Floats, Ints, aligned, zeros
from ...storage.compute.dense import add_scaled
from ...storage.compute.kernels import kernel
from ...storage.graph.graph import Edges
from .cells import Weights, context_columns, describe, move_item, move_user, new_inputs, read_vectors

_CONTEXT_SCALE = 0.1  # about the size of an entry of a unit vector
_SLICE = 1 << 14  # events


class Predecessors(NamedTuple):
    """For each event. Row e + 1 of the traced vectors is that after event e, and row 0 is zeros."""

    user_rows: Ints  # the row of its user's vector just before it
    item_rows: Ints
    last_items: Ints  # the item of its user's previous event, or -1
    last_rows: Ints  # the row of that item's vector just before this event


class TrainingWindow:
    """Positive edges in time order. Their `edges` number users and items afresh, without gaps."""

    def __init__(self, edges: Edges, type_slots: Bytes, device: torch.device) -> None:
        self._users, users = np.unique(edges.user, return_inverse=True)
        self.items, items = np.unique(edges.item, return_inverse=True)  # the graph's rows
        self.edges = edges._replace(user=users.astype(np.int32), item=items.astype(np.int32))
        self.previous = Predecessors._make(np.zeros((4, len(self)), np.int32))
        _connect(self.edges, np.zeros(len(self._users), np.int32), np.zeros(len(self.items), np.int32), self.previous)
        self.by_user = np.argsort(users, kind="stable").astype(np.int32)
        self._type_slots, self._device = type_slots, device
        self.contexts = np.zeros((0, 0), np.float32)
        self.traced = torch.zeros(0)

    def __len__(self) -> int:
        return len(self.edges.user)

    def describe(self, scaling: Floats) -> None:
        self.contexts = np.zeros((len(self), scaling.shape[1]), np.float32)
        _describe(scaling, self._type_slots, self.edges, self.previous, self.contexts)

    def fit_scaling(self, unscaled: Floats) -> Floats:
        """Standardise the gaps, the value and the features. One that never varies is switched off."""
        self.describe(unscaled)
        sample = self.contexts[:: max(1, len(self) // 100_000)].astype(np.float64)
        scale = _CONTEXT_SCALE / np.where(sample.std(0) > 1e-12, sample.std(0), np.inf)
        return np.array([sample.min(0), sample.max(0), sample.mean(0), scale], np.float32)

    def trace(self, weights: Weights, statics: Floats) -> None:
        """Run the serving cells over all events, and keep in `traced` [users and items, rows, width] each result."""
        if not len(self.traced):
            self.traced = torch.zeros((2, len(self) + 1, weights.width), dtype=torch.float16, device=self._device)
        nodes = zeros((len(self._users), weights.width), np.float32), zeros(statics.shape, np.float32), aligned(statics)
        for start in range(0, len(self), _SLICE):
            part = slice(start, start + _SLICE)
            out = np.zeros((2, len(self.contexts[part]), weights.width), np.float32)
            _trace(weights, self.edges.take(part), self.contexts[part], nodes, new_inputs(weights), out)
            self.traced[:, 1:][:, part] = torch.from_numpy(out)


@kernel
def _connect(edges: Edges, users: Ints, items: Ints, previous: Predecessors) -> None:
    for edge in range(len(edges.user)):
        user, item = edges.user[edge], edges.item[edge]
        last = edges.item[users[user] - 1] if users[user] else -1
        previous.user_rows[edge], previous.item_rows[edge] = users[user], items[item]
        previous.last_items[edge], previous.last_rows[edge] = last, items[last] if last >= 0 else 0
        users[user] = items[item] = edge + 1


@kernel
def _describe(scaling: Floats, type_slots: Bytes, edges: Edges, previous: Predecessors, out: Floats) -> None:
    for edge in range(len(edges.user)):
        user_time = edges.time[previous.user_rows[edge] - 1] if previous.user_rows[edge] else 0.0
        item_time = edges.time[previous.item_rows[edge] - 1] if previous.item_rows[edge] else 0.0
        describe(scaling, type_slots, edges, edge, (user_time, item_time), out[edge])


@kernel
def _trace(
    weights: Weights, edges: Edges, contexts: Floats, nodes: tuple[Floats, Floats, Floats], inputs: Floats, out: Floats
) -> None:
    (users, items, keys), context = nodes, inputs[0, context_columns(weights)]
    for edge in range(len(edges.user)):
        user, item = edges.user[edge], edges.item[edge]
        for column in range(len(context)):
            context[column] = contexts[edge, column]
        read_vectors(users, user, keys, item, inputs)
        move_user(weights, inputs, users, user)
        move_item(weights, inputs, items, keys, item)
        add_scaled(out[0], edge, 1.0, users, user)
        add_scaled(out[1], edge, 1.0, items, item)
