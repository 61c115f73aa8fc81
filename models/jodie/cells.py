"""The two coupled recurrent cells. `step` is their one definition, for serving and for training."""

from typing import NamedTuple

import numpy as np

from ...storage.arrays import Bytes, Floats, Ints, aligned
from ...storage.graph import Edges
from ...storage.kernels import inlined, kernel
from ..simd import WIDTH, Lanes, load, prefetch, product, splat, store, tanh, total

# The rows of `Weights.cells`. Its first 64 columns are the user's cell, and the rest the item's.
USER, ITEM, STATIC, CONTEXT = range(0, 4 * WIDTH, WIDTH)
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
    cells = np.vstack([np.kron(mixing, np.eye(WIDTH)), np.zeros((length, 2 * WIDTH))])
    predictor = np.vstack([np.kron([[3.0], [0.0], [1.5], [0.5]], np.eye(WIDTH)), np.zeros((1, WIDTH))])
    scaling = np.repeat([[-1e30], [1e30], [0.0], [1.0]], length, axis=1)
    parts = cells, scaling, np.zeros((1, WIDTH)), predictor, np.full((1, WIDTH), 0.5), np.zeros((5, WIDTH))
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
        out[row, FIRST_FEATURE + feature] = scaled(scaling, FIRST_FEATURE + feature, edges.features[edge, feature])


class Inputs(NamedTuple):
    """The matrices from whose rows a step reads."""

    users: Floats
    items: Floats
    statics: Floats
    contexts: Floats


@inlined
def step(cells: Floats, inputs: Inputs, rows: tuple[int, int, int, int], column: int) -> tuple[Lanes, float]:
    """One cell's new state, and its length before normalising. `rows` picks a row of each of `inputs`."""
    hidden = tanh(
        product(inputs.users, rows[0], cells, USER, column)
        + product(inputs.items, rows[1], cells, ITEM, column)
        + product(inputs.statics, rows[2], cells, STATIC, column)
        + product(inputs.contexts, rows[3], cells, CONTEXT, column)
    )
    length = np.sqrt(total(hidden * hidden) + np.float32(1e-12))
    return hidden * splat(np.float32(1.0) / length), length


class Steps(NamedTuple):
    """Events to unroll, oldest first. Event e reads rows `user_rows[e]` and `item_rows[e]`, and writes row e + 1."""

    events: Ints
    statics: Ints  # for each of `events`, its item's row of the static vectors
    user_rows: Ints
    item_rows: Ints


@kernel
def unroll(cells: Floats, inputs: Inputs, steps: Steps, lengths: Floats) -> None:
    for index in range(len(steps.events)):
        event, coming = steps.events[index], steps.events[min(index + 2, len(steps.events) - 1)]
        prefetch(inputs.contexts, coming, 0)
        for column in range(0, WIDTH, 16):
            prefetch(inputs.users, steps.user_rows[coming], column)
            prefetch(inputs.items, steps.item_rows[coming], column)
            prefetch(inputs.users, coming + 1, column)
            prefetch(inputs.items, coming + 1, column)
        rows = steps.user_rows[event], steps.item_rows[event], steps.statics[index], event
        user, lengths[index, 0] = step(cells, inputs, rows, 0)
        item, lengths[index, 1] = step(cells, inputs, rows, WIDTH)
        store(inputs.users, event + 1, 0, user)
        store(inputs.items, event + 1, 0, item)


@inlined
def _through_activation(state: Lanes, length: float, gradient: Lanes) -> Lanes:
    hidden = state * splat(length)
    return (gradient - state * splat(total(state * gradient))) * (splat(1.0) - hidden * hidden) * splat(1.0 / length)


@kernel
def roll_back(transposed: Floats, inputs: Inputs, steps: Steps, lengths: Floats, places: Ints, grads: Floats) -> None:
    """Turn `grads` [1 + steps, 128] at the new states into gradients at the cells' pre-activations, in place.

    `places` gives each state row its row of `grads`. Row 0 absorbs the gradients of states from before the steps.
    `transposed` is the first 128 rows of the cells, transposed.
    """
    for index in range(len(steps.events) - 1, -1, -1):
        event, row = steps.events[index], index + 1
        user, item = load(inputs.users, event + 1, 0), load(inputs.items, event + 1, 0)
        store(grads, row, USER, _through_activation(user, lengths[index, 0], load(grads, row, USER)))
        store(grads, row, ITEM, _through_activation(item, lengths[index, 1], load(grads, row, ITEM)))
        for column, place in ((USER, places[steps.user_rows[event]]), (ITEM, places[steps.item_rows[event]])):
            if place:
                store(grads, place, column, load(grads, place, column) + product(grads, row, transposed, 0, column))


@kernel
def add_rows(target: Floats, column: int, rows: Ints, source: Floats) -> None:
    """`target[rows, column : column + 64] += source`, where `rows` may repeat."""
    for index in range(len(rows)):
        store(target, rows[index], column, load(target, rows[index], column) + load(source, index, 0))
