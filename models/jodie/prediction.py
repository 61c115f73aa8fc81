"""The projection and the prediction layer for a batch of events, under torch's autograd."""

from typing import Any, NamedTuple

import numpy as np
import torch

from ...storage.compute.arrays import Floats, Ints, aligned, zeros
from ...storage.compute.dense import add_outer, multiply
from ...storage.compute.kernels import kernel
from ...storage.compute.simd import LANES, load, splat, store
from .cells import projected

# The layer's inputs, by their first column. No gradient goes to the last.
PROJECTED, LAST_DYNAMIC, LAST_TUNED, USER_STATIC, INPUTS = range(0, 5 * LANES, LANES)


class Given(NamedTuple):
    """For each event, what is not learned here."""

    gaps: Floats  # scaled
    lasts: Ints  # the static row of the user's last item
    user_statics: Floats
    user_rows: Ints  # of `user_statics`, or -1 for zeros
    dropout: Floats  # [events, INPUTS]


class _Parts(NamedTuple):
    users: Floats
    last_dynamics: Floats
    statics: Floats
    drift: Floats


class Prediction(torch.autograd.Function):
    """Takes the tensors of `_Parts` last. Gives the predicted vectors, and the layer's inputs, detached."""

    @staticmethod
    def forward(ctx: Any, given: Given, predictor: torch.Tensor, *tensors: torch.Tensor) -> tuple[torch.Tensor, ...]:
        parts, weights = _Parts._make(part.detach().numpy() for part in tensors), predictor.detach().numpy()
        inputs, predicted = (torch.empty(len(given.gaps), width).numpy() for width in (INPUTS, LANES))
        _gather(parts, given, inputs)
        multiply(inputs, weights[:INPUTS], predicted)
        predicted += weights[INPUTS]
        ctx.rest, read = (parts, given, weights, inputs), torch.from_numpy(inputs)
        ctx.mark_non_differentiable(read)
        ctx.set_materialize_grads(False)
        return torch.from_numpy(predicted), read

    @staticmethod
    def backward(ctx: Any, *outer: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
        (parts, given, weights, inputs), gradient = ctx.rest, outer[0].contiguous().numpy()
        at_weights, at_inputs = zeros(weights.shape, np.float32), torch.empty(len(inputs), USER_STATIC).numpy()
        add_outer(at_weights[:INPUTS], inputs, np.arange(len(inputs), dtype=np.int32), gradient)
        at_weights[INPUTS] = gradient.sum(axis=0)
        multiply(gradient, aligned(weights[:USER_STATIC].T), at_inputs)
        grads = _Parts._make(zeros(part.shape, np.float32) for part in parts)
        _scatter(parts, given, at_inputs, grads)
        return None, torch.from_numpy(at_weights), *map(torch.from_numpy, grads)


@kernel
def _gather(parts: _Parts, given: Given, inputs: Floats) -> None:
    for event in range(len(inputs)):
        row = given.user_rows[event]
        for column, lanes in (
            (PROJECTED, projected(load(parts.users, event, 0), parts.drift, given.gaps[event])),
            (LAST_DYNAMIC, load(parts.last_dynamics, event, 0)),
            (LAST_TUNED, load(parts.statics, given.lasts[event], 0)),
            (USER_STATIC, load(given.user_statics, row, 0) if row >= 0 else splat(0.0)),
        ):
            store(inputs, event, column, lanes * load(given.dropout, event, column))


@kernel
def _scatter(parts: _Parts, given: Given, at_inputs: Floats, grads: _Parts) -> None:
    for event in range(len(at_inputs)):
        gap, last = given.gaps[event], given.lasts[event]
        user = load(at_inputs, event, PROJECTED) * load(given.dropout, event, PROJECTED)
        dynamic = load(at_inputs, event, LAST_DYNAMIC) * load(given.dropout, event, LAST_DYNAMIC)
        tuned = load(at_inputs, event, LAST_TUNED) * load(given.dropout, event, LAST_TUNED)
        store(grads.users, event, 0, projected(user, parts.drift, gap))
        store(grads.drift, 0, 0, load(grads.drift, 0, 0) + user * load(parts.users, event, 0) * splat(gap))
        store(grads.last_dynamics, event, 0, dynamic)
        store(grads.statics, last, 0, load(grads.statics, last, 0) + tuned)
