"""The kernels that take the cells forward over a set of events, and gradients back."""

from typing import NamedTuple

from ...storage.compute.arrays import Floats, Ints
from ...storage.compute.dense import Four, add_products, no_sums, pick, store_four
from ...storage.compute.kernels import inlined, kernel
from ...storage.compute.simd import LANES, load, splat, store, total
from .cells import ITEM, USER, Inputs, length_of, normalised, prefetch_rows, step
from .schedule import members


class Steps(NamedTuple):
    """Events to unroll, oldest first. For each, the rows of `Inputs` that it reads. Event e writes row e + 1."""

    user_rows: Ints
    item_rows: Ints
    statics: Ints
    events: Ints
    groups: Ints  # indexes into the others, from `in_fours`


@inlined
def _after(rows: Four) -> Four:
    return rows[0] + 1, rows[1] + 1, rows[2] + 1, rows[3] + 1


@inlined
def _rows(steps: Steps, four: Four) -> tuple[Four, Four, Four, Four]:
    return pick(steps.user_rows, four), pick(steps.item_rows, four), pick(steps.statics, four), pick(steps.events, four)


@kernel
def unroll(cells: Floats, inputs: Inputs, steps: Steps, lengths: Floats) -> None:
    """`lengths` [steps, 2] gets those of the cells' outputs, which `roll_back` needs."""
    for group in range(len(steps.groups)):
        four, coming = members(steps.groups, group), _rows(steps, members(steps.groups, group + 1))
        rows = _rows(steps, four)
        for side in range(2):
            states = inputs.items if side else inputs.users
            prefetch_rows(states, coming[side])
            prefetch_rows(states, _after(coming[3]))
            prefetch_rows(inputs.contexts if side else inputs.statics, coming[2 + side])
            outputs = step(cells, inputs, rows, side * LANES)
            store_four(states, _after(rows[3]), 0, normalised(outputs))
            for place in range(4):
                lengths[four[place], side] = length_of(outputs[place])


@inlined
def _through_activation(states: Floats, row: int, length: float, grads: Floats, place: int, column: int) -> None:
    state, gradient = load(states, row, 0), load(grads, place, column)
    output, along = state * splat(length), state * splat(total(state * gradient))
    store(grads, place, column, (gradient - along) * (splat(1.0) - output * output) * splat(1.0 / length))


@kernel
def roll_back(transposed: Floats, inputs: Inputs, steps: Steps, lengths: Floats, places: Ints, grads: Floats) -> None:
    """Turn `grads` [1 + steps, 128] at the new states into gradients at the cells' pre-activations, in place.

    `places` gives each state row its row of `grads`. Row 0 absorbs the gradients of states from before the steps.
    `transposed` is the first 128 rows of the cells, transposed.
    """
    for group in range(len(steps.groups) - 1, -1, -1):
        four, coming = members(steps.groups, group), _after(pick(steps.events, members(steps.groups, group - 1)))
        prefetch_rows(inputs.users, coming)
        prefetch_rows(inputs.items, coming)
        size = 1 + (four[1] != four[0]) + (four[2] != four[0]) + (four[3] != four[0])
        for index in steps.groups[group, :size]:
            _through_activation(inputs.users, steps.events[index] + 1, lengths[index, 0], grads, index + 1, USER)
            _through_activation(inputs.items, steps.events[index] + 1, lengths[index, 1], grads, index + 1, ITEM)
        for column in (USER, ITEM):
            earlier = pick(places, pick(steps.item_rows if column else steps.user_rows, four))
            if max(earlier):
                sums = add_products(no_sums(), grads, _after(four), transposed, 0, column)
                for place in range(size):
                    store(grads, earlier[place], column, load(grads, earlier[place], column) + sums[place])


@kernel
def add_rows(target: Floats, column: int, rows: Ints, source: Floats) -> None:
    """`target[rows, column : column + 64] += source`, where `rows` may repeat."""
    for index in range(len(rows)):
        store(target, rows[index], column, load(target, rows[index], column) + load(source, index, 0))
