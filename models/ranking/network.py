"""The network that turns features into scores: a linear term beside two hidden layers, on 64 candidates at a time."""

from typing import NamedTuple

import numpy as np

from ...storage.compute.arrays import Floats, Ints
from ...storage.compute.kernels import inlined, kernel
from ...storage.compute.simd import LANES, load, maximum, minimum, splat, store
from .columns import Column

HIDDEN = 40, 16
WORK_ROWS = len(Column) + sum(HIDDEN)


class Network(NamedTuple):
    """Each layer is [inputs + 1, outputs], with its bias last."""

    columns: Ints  # the features that it reads
    scaling: Floats  # [columns, 4]: the lowest and highest value seen in training, the mean, and 1 / deviation
    first: Floats
    second: Floats
    output: Floats  # one weight for each column, then for each unit of both layers


def linear_network(weights: dict[Column, float]) -> Network:
    scaling = np.tile(np.array([-1e30, 1e30, 0, 1], np.float32), (len(weights), 1))
    first, second = np.zeros((len(weights) + 1, 0), np.float32), np.zeros((1, 0), np.float32)
    return Network(np.array(list(weights), np.int32), scaling, first, second, np.array([*weights.values()], np.float32))


def hand_set_network() -> Network:
    """What serves before any training: the log of the blended probability, with a nudge from categories."""
    return linear_network({Column.BLEND: np.log(2), Column.CATEGORY_RECENT: 1.0})


def trending_network() -> Network:
    """The count of the last few thousand events, with older ones to break ties."""
    return linear_network({Column.ITEM_MEDIUM: 1.0, Column.ITEM_SLOW: 0.01, Column.ITEM_COUNT: 0.001})


@inlined
def _layer(weights: Floats, work: Floats, source: int, target: int) -> None:
    """Rectified units from the rows of `work` at `source`, into those at `target`. Four at once share each load."""
    inputs, zero = len(weights) - 1, splat(0.0)
    for quad in range(weights.shape[1] // 4):
        unit = 4 * quad
        a, b = splat(weights[inputs, unit]), splat(weights[inputs, unit + 1])
        c, d = splat(weights[inputs, unit + 2]), splat(weights[inputs, unit + 3])
        for row in range(inputs):
            lanes = load(work, source + row, 0)
            a, b = a + splat(weights[row, unit]) * lanes, b + splat(weights[row, unit + 1]) * lanes
            c, d = c + splat(weights[row, unit + 2]) * lanes, d + splat(weights[row, unit + 3]) * lanes
        store(work, target + unit, 0, maximum(a, zero))
        store(work, target + unit + 1, 0, maximum(b, zero))
        store(work, target + unit + 2, 0, maximum(c, zero))
        store(work, target + unit + 3, 0, maximum(d, zero))


@kernel
def score(network: Network, features: Floats, count: int, work: Floats, scores: Floats) -> None:
    """Score the first `count` columns of `features` into `scores[0]`. `work` is [WORK_ROWS, 64]."""
    inputs, scaling = len(network.columns), network.scaling
    for block in range(0, count, LANES):
        for row in range(inputs):
            lanes = load(features, network.columns[row], block)
            lanes = minimum(maximum(lanes, splat(scaling[row, 0])), splat(scaling[row, 1]))
            store(work, row, 0, (lanes - splat(scaling[row, 2])) * splat(scaling[row, 3]))
        _layer(network.first, work, 0, inputs)
        _layer(network.second, work, inputs, inputs + network.first.shape[1])
        lanes = splat(0.0)
        for row in range(len(network.output)):
            lanes = lanes + splat(network.output[row]) * load(work, row, 0)
        store(scores, 0, block, lanes)
