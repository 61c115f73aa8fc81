"""The sampled softmax of a batch, with its gradients, in one pass that never lays out the keys of all lanes."""

from typing import Any, NamedTuple

import numpy as np
import torch

from ...storage.compute.arrays import Floats, Ints, zeros
from ...storage.compute.dense import add_outer, multiply
from ...storage.compute.kernels import inlined, kernel
from ...storage.compute.simd import LANES, Lanes, exp, load, prefetch_row, splat, store, total

LANE, NEGATIVES = 32, 2 * LANES


class Choices(NamedTuple):
    """For each lane, `LANE` events and the `NEGATIVES` wrong items that they share."""

    keys: Ints  # [lanes, LANE + NEGATIVES]: rows of the static vectors, for the right items and then the wrong ones
    states: Floats
    state_rows: Ints  # like `keys`, for the dynamic vectors in `states`
    lasts: Ints  # for each event, a static row that does not count as wrong
    worth: Floats  # for each event, the weight of its loss


class Softmax(torch.autograd.Function):
    """The weighted loss of `predicted` [events, 64] against keys that are static + gain·dynamic."""

    @staticmethod
    def forward(
        ctx: Any, predicted: torch.Tensor, statics: torch.Tensor, gain: torch.Tensor, choices: Choices
    ) -> torch.Tensor:
        inputs = _Parts(predicted.detach().numpy(), statics.detach().numpy(), gain.detach().numpy())
        ctx.gradients = _Parts._make(zeros(part.shape, np.float32) for part in inputs)
        return torch.tensor(_contrast(inputs, choices, _new_work(), ctx.gradients))

    @staticmethod
    def backward(ctx: Any, *given: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
        return *(torch.from_numpy(gradient).mul_(given[0]) for gradient in ctx.gradients), None


class _Parts(NamedTuple):
    predicted: Floats
    statics: Floats
    gain: Floats


class _Work(NamedTuple):
    """For one lane. Its events that count are moved up to the first rows."""

    places: Ints  # where each of them was
    in_order: Ints  # 0, 1, 2, …
    predicted: Floats
    wrong: Floats  # the keys of the wrong items, and later their gradients
    transposed: Floats  # the same keys
    pushes: Floats  # [LANE, NEGATIVES]: the wrong logits, and later their gradients
    pulls: Floats  # the gradients at `predicted` through the wrong logits


def _new_work() -> _Work:
    shapes = (LANE, LANES), (NEGATIVES, LANES), (LANES, NEGATIVES), (LANE, NEGATIVES), (LANE, LANES)
    places, in_order = np.zeros(LANE, np.int32), np.arange(LANE, dtype=np.int32)
    return _Work._make([places, in_order, *(zeros(shape, np.float32) for shape in shapes)])


@inlined
def _key(inputs: _Parts, choices: Choices, lane: int, place: int) -> Lanes:
    dynamic = load(choices.states, choices.state_rows[lane, place], 0)
    return load(inputs.statics, choices.keys[lane, place], 0) + load(inputs.gain, 0, 0) * dynamic


@inlined
def _into_key(grads: _Parts, choices: Choices, lane: int, place: int, gradient: Lanes) -> None:
    row, dynamic = choices.keys[lane, place], load(choices.states, choices.state_rows[lane, place], 0)
    store(grads.statics, row, 0, load(grads.statics, row, 0) + gradient)
    store(grads.gain, 0, 0, load(grads.gain, 0, 0) + gradient * dynamic)


@inlined
def _one_event(inputs: _Parts, choices: Choices, work: _Work, grads: _Parts, lane: int, row: int) -> float:
    """Turns its wrong logits into their gradients, and deals with its right item. Returns its loss."""
    place = work.places[row]
    event, answer, predicted = lane * LANE + place, _key(inputs, choices, lane, place), load(work.predicted, row, 0)
    right, pushes, wrongs = splat(total(predicted * answer)), work.pushes[row], choices.keys[lane, LANE:]
    for column in (0, LANES):
        store(work.pushes, row, column, exp(load(work.pushes, row, column) - right))
    last = choices.lasts[event]
    for wrong in range(NEGATIVES):
        pushes[wrong] *= np.float32(wrongs[wrong] != last)
    odds = total(load(work.pushes, row, 0) + load(work.pushes, row, LANES))
    scale = choices.worth[event] / (1 + odds)
    for column in (0, LANES):
        store(work.pushes, row, column, load(work.pushes, row, column) * splat(scale))
    store(grads.predicted, event, 0, splat(-scale * odds) * answer)
    _into_key(grads, choices, lane, place, splat(-scale * odds) * predicted)
    return choices.worth[event] * np.log1p(odds)


@inlined
def _lay_out(inputs: _Parts, choices: Choices, work: _Work, lane: int) -> int:
    """Returns how many of the lane's events count."""
    count = 0
    for place in range(LANE):
        work.places[count] = place
        store(work.predicted, count, 0, load(inputs.predicted, lane * LANE + place, 0))
        count += choices.worth[lane * LANE + place] > 0
    for wrong in range(NEGATIVES):
        store(work.wrong, wrong, 0, _key(inputs, choices, lane, LANE + wrong))
    for column in range(LANES):
        for wrong in range(NEGATIVES):
            work.transposed[column, wrong] = work.wrong[wrong, column]
    return count


@kernel
def _contrast(inputs: _Parts, choices: Choices, work: _Work, grads: _Parts) -> float:
    loss = 0.0
    for lane in range(len(choices.keys)):
        for row in choices.state_rows[lane]:
            prefetch_row(choices.states, row)
        count = _lay_out(inputs, choices, work, lane)
        multiply(work.predicted[:count], work.transposed, work.pushes)
        for row in range(count):
            loss += _one_event(inputs, choices, work, grads, lane, row)
        multiply(work.pushes[:count], work.wrong, work.pulls)
        for row in range(count):
            event = lane * LANE + work.places[row]
            store(grads.predicted, event, 0, load(grads.predicted, event, 0) + load(work.pulls, row, 0))
        for wrong in range(NEGATIVES):
            store(work.wrong, wrong, 0, splat(0.0))
        add_outer(work.wrong, work.pushes, work.in_order[:count], work.predicted)
        for wrong in range(NEGATIVES):
            _into_key(grads, choices, lane, LANE + wrong, load(work.wrong, wrong, 0))
    return loss
