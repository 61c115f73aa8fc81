"""The two coupled recurrent cells. `step` is their one definition, for serving and for training."""

from typing import NamedTuple

import numpy as np

from ...storage.compute.arrays import Bytes, Floats, aligned
from ...storage.compute.dense import Four, Sums, add_products, no_sums
from ...storage.compute.kernels import inlined
from ...storage.compute.simd import LANES, Lanes, load, prefetch_row, splat, tanh, total
from ...storage.graph.graph import Edges

# The rows of `Weights.cells`. Its first 64 columns are the user's cell, and the rest the item's.
USER, ITEM, STATIC, CONTEXT = range(0, 4 * LANES, LANES)
# The columns of an event's context. Its features follow the one-hot types.
BIAS, USER_GAP, ITEM_GAP, VALUE, FIRST_TYPE = range(5)
TYPES = 6
FIRST_FEATURE = FIRST_TYPE + TYPES
# The rows of `Weights.scaling`.
LOW, HIGH, CENTRE, SCALE = range(4)


class Weights(NamedTuple):
    cells: Floats  # [192 + context, 128]
    scaling: Floats  # [4, context]: the range seen in training, and how it is standardised
    drift: Floats  # [1, 64]: the w of the projection u·(1 + wΔ)
    predictor: Floats  # [257, 64]: projected user, last item's dynamic and static vectors, user's static vector, bias
    gain: Floats  # [1, 64]: an item's key is static + gain·dynamic
    stay: Floats  # [5, 64]: from the predictor's inputs, the log-odds of the last item again; the bias is [4, 0]


def context_length(features: int) -> int:
    return FIRST_FEATURE + features + features % 2


def initial_weights(features: int = 0) -> Weights:
    """Each state is a running average of what it meets, so that the vectors mean something before any training."""
    length = context_length(features)
    mixing = np.array([[1.0, 0.3], [0.1, 1.0], [0.5, 0.2]])
    cells = np.vstack([np.kron(mixing, np.eye(LANES)), np.zeros((length, 2 * LANES))])
    predictor = np.vstack([np.kron([[3.0], [0.0], [1.5], [0.5]], np.eye(LANES)), np.zeros((1, LANES))])
    scaling = np.repeat([[-1e30], [1e30], [0.0], [1.0]], length, axis=1)
    parts = cells, scaling, np.zeros((1, LANES)), predictor, np.full((1, LANES), 0.5), np.zeros((5, LANES))
    return Weights._make(aligned(part.astype(np.float32)) for part in parts)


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
    scaling: Floats, type_slots: Bytes, edges: Edges, edge: int, before: tuple[float, float], out: Floats, row: int
) -> None:
    """Write an event's context to `out[row]`. `before` holds the times of the user's and the item's last events."""
    time, value = edges.time[edge], edges.value[edge]
    out[row, BIAS] = 1.0
    out[row, USER_GAP] = scaled(scaling, USER_GAP, log_gap(time, before[0]))
    out[row, ITEM_GAP] = scaled(scaling, ITEM_GAP, log_gap(time, before[1]))
    out[row, VALUE] = 0.0 if np.isnan(value) else scaled(scaling, VALUE, np.arcsinh(value))
    for slot in range(TYPES):
        out[row, FIRST_TYPE + slot] = type_slots[edges.type[edge]] == slot + 1
    for feature in range(min(edges.features.shape[1], out.shape[1] - FIRST_FEATURE)):
        number = edges.features[edges.feature_row[edge], feature]
        out[row, FIRST_FEATURE + feature] = scaled(scaling, FIRST_FEATURE + feature, number)


class Inputs(NamedTuple):
    """The matrices from whose rows a step reads."""

    users: Floats
    items: Floats
    statics: Floats
    contexts: Floats


@inlined
def step(cells: Floats, inputs: Inputs, rows: tuple[Four, Four, Four, Four], column: int) -> Sums:
    """One cell's output for four events, to be normalised. `rows` picks their rows of each of `inputs`."""
    sums = add_products(no_sums(), inputs.users, rows[0], cells, USER, column)
    sums = add_products(sums, inputs.items, rows[1], cells, ITEM, column)
    sums = add_products(sums, inputs.statics, rows[2], cells, STATIC, column)
    a, b, c, d = add_products(sums, inputs.contexts, rows[3], cells, CONTEXT, column)
    return tanh(a), tanh(b), tanh(c), tanh(d)


@inlined
def length_of(output: Lanes) -> float:
    return np.sqrt(total(output * output) + np.float32(1e-12))


@inlined
def _unit(output: Lanes) -> Lanes:
    return output * splat(np.float32(1.0) / length_of(output))


@inlined
def normalised(outputs: Sums) -> Sums:
    return _unit(outputs[0]), _unit(outputs[1]), _unit(outputs[2]), _unit(outputs[3])


@inlined
def projected(state: Lanes, drift: Floats, gap: float) -> Lanes:
    """u·(1 + wΔ), for a scaled gap Δ."""
    return state * (splat(1.0) + load(drift, 0, 0) * splat(gap))


@inlined
def prefetch_rows(matrix: Floats, rows: Four) -> None:
    for row in rows:
        prefetch_row(matrix, row)
