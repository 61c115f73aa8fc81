"""JODIE's weights, and its two gated cells as they serve. `network.py` has the same cells in torch, for training.

An item's key is its static vector plus `gain` times its dynamic one. At an event, each cell reads the user's vector,
the item's key and the event's context. Its gate says how far each number moves from the old vector to what the cell
proposes, and the result is scaled to length 1.
"""

from typing import NamedTuple

import numpy as np

from ...storage.compute.arrays import Bytes, Floats, aligned
from ...storage.compute.dense import product
from ...storage.compute.kernels import inlined
from ...storage.compute.simd import LANES, Lanes, load, splat, store, tanh, total
from ...storage.graph.graph import Edges

# The blocks of columns of `Weights.cells`, each as wide as a vector.
USER_CELL, USER_GATE, ITEM_CELL = range(3)
# The columns of an event's context. Its features follow the one-hot types.
BIAS, USER_GAP, ITEM_GAP, VALUE, FIRST_TYPE = range(5)
TYPES = 6
FIRST_FEATURE = FIRST_TYPE + TYPES
# The rows of `Weights.scaling`.
LOW, HIGH, CENTRE, SCALE = range(4)
CARRY = 0.5  # the root mean square to which an old vector is scaled, so that it weighs about as much as a proposal


class Weights(NamedTuple):
    """The width is a multiple of `LANES`."""

    cells: Floats  # [user's vector + key + context, 3 * width]
    item_gate: Floats  # [context, width]
    scaling: Floats  # [4, context]: the range seen in training, and how it is standardised
    drift: Floats  # [1, width]: the w of the projection u·(1 + wΔ)
    predictor: Floats  # [projected user + last item's key + 1, width]. If converted, user's CTDNE is before the 1
    stay: Floats  # from the predictor's inputs, the log-odds of the last item again
    gain: Floats  # [1, width]

    @property
    def width(self) -> int:
        return int(self.gain.shape[1])


def context_length(features: int) -> int:
    return FIRST_FEATURE + features + features % 2


def initial_weights(features: int = 0, width: int = LANES) -> Weights:
    """Each vector is a running average of what it meets, so that it means something before any training."""
    length, unit = context_length(features), np.sqrt(width) * np.eye(width)
    cells = np.vstack([np.kron([[0.0, 0.0, 0.5], [0.7, 0.0, 0.2]], unit), np.zeros((length, 3 * width))])
    item_gate, scaling = np.zeros((length, width)), np.repeat([[-1e30], [1e30], [0.0], [1.0]], length, axis=1)
    cells[2 * width + BIAS, USER_GATE * width : ITEM_CELL * width], item_gate[BIAS] = -0.5, -0.9
    predictor = np.vstack([np.kron([[4.0], [1.0]], np.eye(width)), np.zeros((1, width))])
    parts = cells, item_gate, scaling, np.zeros((1, width)), predictor, np.zeros(len(predictor))
    return Weights._make(aligned(part.astype(np.float32)) for part in (*parts, np.full((1, width), 0.1)))


@inlined
def log_gap(time: float, before: float) -> float:
    """A late event's gap is zero, never negative."""
    return np.log(np.float32(1.0 + max(0.0, time - before)))


@inlined
def scaled(scaling: Floats, column: int, number: float) -> float:
    clipped = min(max(np.float32(number), scaling[LOW, column]), scaling[HIGH, column])
    return (clipped - scaling[CENTRE, column]) * scaling[SCALE, column]


@inlined
def describe(
    scaling: Floats, type_slots: Bytes, edges: Edges, edge: int, before: tuple[float, float], out: Floats
) -> None:
    """Write an event's context to `out`. `before` holds the times of the user's and the item's last events."""
    time, value = edges.time[edge], edges.value[edge]
    out[BIAS] = 1.0
    out[USER_GAP] = scaled(scaling, USER_GAP, log_gap(time, before[0]))
    out[ITEM_GAP] = scaled(scaling, ITEM_GAP, log_gap(time, before[1]))
    out[VALUE] = 0.0 if np.isnan(value) else scaled(scaling, VALUE, np.arcsinh(value))
    for slot in range(TYPES):
        out[FIRST_TYPE + slot] = type_slots[edges.type[edge]] == slot + 1
    for feature in range(min(edges.features.shape[1], len(out) - FIRST_FEATURE)):
        number = edges.features[edges.feature_row[edge], feature]
        out[FIRST_FEATURE + feature] = scaled(scaling, FIRST_FEATURE + feature, number)


def new_inputs(weights: Weights) -> Floats:
    """Room for what the cells read at one event."""
    return aligned(np.zeros((1, len(weights.cells)), np.float32))


@inlined
def context_columns(weights: Weights) -> slice:
    """Those of the cells' inputs."""
    return slice(2 * weights.gain.shape[1], len(weights.cells))


@inlined
def read_vectors(users: Floats, user: int, keys: Floats, item: int, inputs: Floats) -> None:
    for column in range(0, users.shape[1], LANES):
        store(inputs, 0, column, load(users, user, column))
        store(inputs, 0, users.shape[1] + column, load(keys, item, column))


@inlined
def _gated(vectors: Floats, row: int, column: int, gate: Lanes, proposal: Lanes) -> None:
    old = load(vectors, row, column) * splat(CARRY * np.sqrt(vectors.shape[1]))
    store(vectors, row, column, old + splat(0.5) * (splat(1.0) + tanh(gate)) * (tanh(proposal) - old))


@inlined
def normalise(vectors: Floats, row: int) -> None:
    square = np.float32(1e-12)
    for column in range(0, vectors.shape[1], LANES):
        square += total(load(vectors, row, column) * load(vectors, row, column))
    for column in range(0, vectors.shape[1], LANES):
        store(vectors, row, column, load(vectors, row, column) * splat(np.float32(1.0) / np.sqrt(square)))


@inlined
def move_user(weights: Weights, inputs: Floats, users: Floats, user: int) -> None:
    width = users.shape[1]
    for column in range(0, width, LANES):
        gate = product(inputs[0], weights.cells, USER_GATE * width + column)
        _gated(users, user, column, gate, product(inputs[0], weights.cells, USER_CELL * width + column))
    normalise(users, user)


@inlined
def move_item(weights: Weights, inputs: Floats, items: Floats, keys: Floats, item: int) -> None:
    """Its key follows its dynamic vector."""
    width = items.shape[1]
    for column in range(0, width, LANES):
        store(keys, item, column, load(keys, item, column) - load(weights.gain, 0, column) * load(items, item, column))
        gate = product(inputs[0, context_columns(weights)], weights.item_gate, column)
        _gated(items, item, column, gate, product(inputs[0], weights.cells, ITEM_CELL * width + column))
    normalise(items, item)
    for column in range(0, width, LANES):
        store(keys, item, column, load(keys, item, column) + load(weights.gain, 0, column) * load(items, item, column))
