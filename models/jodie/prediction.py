"""The projection of a user in time, and the inputs of the layer that predicts the key of their next item."""

from ...storage.compute.arrays import Doubles, Floats
from ...storage.compute.kernels import inlined, kernel
from ...storage.compute.simd import LANES, load, splat, store
from .cells import USER_GAP, Weights, log_gap, scaled


@inlined
def _project(weights: Weights, vector: Floats, idle: float, out: Floats) -> None:
    """u·(1 + wΔ), for a scaled gap Δ."""
    gap = scaled(weights.scaling, USER_GAP, log_gap(idle, 0.0))
    for column in range(0, len(vector), LANES):
        drift = load(weights.drift, 0, column) * splat(gap)
        store(out, column, 0, load(vector, column, 0) * (splat(1.0) + drift))


@kernel
def project(weights: Weights, vectors: Floats, idle: Doubles) -> None:
    """Move users' vectors, in place, to where they are expected after so many seconds."""
    for row in range(len(vectors)):
        _project(weights, vectors[row], idle[row], vectors[row])


@inlined
def encode(weights: Weights, user: Floats, last_key: Floats, idle: float, inputs: Floats) -> None:
    """Write the predictor's inputs for a user whose last event was `idle` seconds ago."""
    _project(weights, user, idle, inputs)
    for column in range(0, len(user), LANES):
        store(inputs, len(user) + column, 0, load(last_key, column, 0))
    inputs[-1] = 1.0
