"""Random draws for kernels: uniform, linear or exponential over any range of a table, each favouring its front."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...storage.compute.arrays import Doubles, Ints
from ...storage.compute.kernels import inlined
from .options import Distribution

Stream = NDArray[np.uint64]
"""The one-element state of a splitmix64 generator. Each thread has its own."""

_UNIFORM, _LINEAR, _EXPONENTIAL = range(3)
_NEGLIGIBLE = 50.0  # exp(-50) is never drawn, and capping gaps there keeps their running sum precise


class Sampler(NamedTuple):
    kind: int
    tails: Doubles
    """For the exponential: minus the log of the total weight from each entry onwards."""


def random_stream(*seeds: int) -> Stream:
    return np.random.SeedSequence(seeds).generate_state(1, np.uint64).astype(np.uint64)


def sampler(distribution: Distribution, times: Doubles, breaks: Ints, scale: float) -> Sampler:
    """A sampler for a table whose `times` ascend in runs that begin at `breaks`. Draws must reach to a run's end."""
    if distribution != "exponential":
        return Sampler(_LINEAR if distribution == "linear" else _UNIFORM, np.empty(0))
    gaps = np.diff(times, prepend=times[:1])
    gaps[breaks] = np.inf
    ages = np.cumsum(np.minimum(gaps, _NEGLIGIBLE * scale) / scale)
    return Sampler(_EXPONENTIAL, -np.logaddexp.accumulate(-ages[::-1])[::-1])


@inlined
def _bits(stream: Stream) -> np.uint64:
    stream[0] += np.uint64(0x9E3779B97F4A7C15)
    bits: np.uint64 = stream[0]
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


@inlined
def _fraction(stream: Stream) -> float:
    """Uniform on [0, 1)."""
    return float(np.int64(_bits(stream) >> np.uint64(11))) * 2.0**-53


@inlined
def below(stream: Stream, count: int) -> int:
    """Uniform on 0 .. count - 1, for a count below 2**31."""
    return int(np.int64(_bits(stream) >> np.uint64(32)) * count >> 32)


@inlined
def draw(stream: Stream, table: Sampler, first: int, end: int) -> int:
    """An index in `first .. end - 1`, weighted 1, `end - index` or `exp(-time / scale)`."""
    if table.kind == _UNIFORM:
        return first + below(stream, end - first)
    if table.kind == _LINEAR:
        return first + min(below(stream, end - first), below(stream, end - first + 1))
    goal = table.tails[first] - math.log(1.0 - _fraction(stream))
    while end - first > 1:
        middle = (first + end) // 2
        first, end = (middle, end) if table.tails[middle] <= goal else (first, middle)
    return first
