"""The sampled softmax of a batch, with its gradients, in one pass that never lays out the keys of all lanes."""

from typing import Any, NamedTuple

import numpy as np
import torch

from ...storage.arrays import Floats, Ints, zeros
from ...storage.kernels import inlined, kernel
from ..simd import WIDTH, Lanes, exp, load, prefetch, product, splat, store, total

LANE, NEGATIVES = 32, 2 * WIDTH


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
        shapes = (LANE, WIDTH), (NEGATIVES, WIDTH), (WIDTH, NEGATIVES), (LANE, NEGATIVES)
        return torch.tensor(
            _contrast(inputs, choices, _Work._make(zeros(s, np.float32) for s in shapes), ctx.gradients)
        )

    @staticmethod
    def backward(ctx: Any, *given: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
        return *(torch.from_numpy(gradient).mul_(given[0]) for gradient in ctx.gradients), None


class _Parts(NamedTuple):
    predicted: Floats
    statics: Floats
    gain: Floats


class _Work(NamedTuple):
    right: Floats
    wrong: Floats
    transposed: Floats  # `wrong`
    pushes: Floats  # [LANE, NEGATIVES]: the gradient at each wrong logit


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
def _one_event(inputs: _Parts, choices: Choices, work: _Work, grads: _Parts, lane: int, place: int) -> float:
    event, answer = lane * LANE + place, load(work.right, place, 0)
    predicted = load(inputs.predicted, event, 0)
    right = splat(total(predicted * answer))
    for column in (0, WIDTH):
        store(work.pushes, place, column, exp(product(inputs.predicted, event, work.transposed, 0, column) - right))
    for wrong in range(NEGATIVES):
        work.pushes[place, wrong] *= np.float32(choices.keys[lane, LANE + wrong] != choices.lasts[event])
    odds = total(load(work.pushes, place, 0) + load(work.pushes, place, WIDTH))
    scale = choices.worth[event] / (1 + odds)
    for column in (0, WIDTH):
        store(work.pushes, place, column, load(work.pushes, place, column) * splat(scale))
    store(grads.predicted, event, 0, product(work.pushes, place, work.wrong, 0, 0) - splat(scale * odds) * answer)
    _into_key(grads, choices, lane, place, splat(-scale * odds) * predicted)
    return choices.worth[event] * np.log1p(odds)


@kernel
def _contrast(inputs: _Parts, choices: Choices, work: _Work, grads: _Parts) -> float:
    loss = 0.0
    for lane in range(len(choices.keys)):
        for row in choices.state_rows[lane]:
            for column in range(0, WIDTH, 16):
                prefetch(choices.states, row, column)
        for place in range(LANE):
            store(work.right, place, 0, _key(inputs, choices, lane, place))
        for wrong in range(NEGATIVES):
            store(work.wrong, wrong, 0, _key(inputs, choices, lane, LANE + wrong))
        for column in range(WIDTH):
            for wrong in range(NEGATIVES):
                work.transposed[column, wrong] = work.wrong[wrong, column]
        counted = 0
        for place in range(LANE):
            if choices.worth[lane * LANE + place] > 0:
                loss += _one_event(inputs, choices, work, grads, lane, place)
                counted |= 1 << place
        for wrong in range(NEGATIVES):
            gradient = splat(0.0)
            for place in range(LANE):
                if counted >> place & 1:
                    gradient = gradient + splat(work.pushes[place, wrong]) * load(
                        inputs.predicted, lane * LANE + place, 0
                    )
            _into_key(grads, choices, lane, LANE + wrong, gradient)
    return loss
