"""The fourth stage: features become logits, by a linear term beside two hidden layers, `LANES` candidates at a time."""

from typing import NamedTuple

import numpy as np

from ...storage.compute.arrays import Floats, Ints, zeros
from ...storage.compute.dense import add_products, four_from, no_sums, store_four
from ...storage.compute.kernels import inlined, kernel
from ...storage.compute.simd import FLOATS_IN_A_LINE, LANES, load, maximum, minimum, splat, store
from ...storage.errors import FormatError
from ..state.version import RankerWeights
from .candidates import CANDIDATES
from .content_model import ContentFeature
from .encoder_model import EncoderFeature
from .features import SignalFeature
from .jodie_model import JodieFeature

_TABLES = SignalFeature, JodieFeature, EncoderFeature, ContentFeature
FEATURES = {feature.name.lower(): feature for table in _TABLES for feature in table}
"""Every feature by its stored name, in the order of the feature matrix's rows."""
ROWS = {name: row for row, name in enumerate(FEATURES)}
HIDDEN = 40, 16  # units
_LOW, _HIGH, _MEAN, _SCALE = range(4)  # the columns of `scaling`


class Scorer(NamedTuple):
    """`RankerWeights` as the kernel reads them. A layer is [outputs, inputs + 1], with its bias last."""

    rows: Ints  # of the feature matrix
    scaling: Floats
    first: Floats
    second: Floats
    output: Floats  # one weight for each row of `ScorerBuffers.units`


class ScorerBuffers(NamedTuple):
    features: Floats  # [features, candidates], which the stage before writes
    units: Floats  # [inputs, then a row of ones, the first layer, ones again, the second layer; LANES]
    logits: Floats  # [1, candidates]


def new_buffers() -> tuple[ScorerBuffers, list[Floats]]:
    """Also each table's own rows of the feature matrix."""
    # Rows a power of two apart would compete for the same few cache sets.
    features = zeros((len(FEATURES), CANDIDATES + FLOATS_IN_A_LINE), np.float32)
    units, logits = zeros((len(FEATURES) + sum(HIDDEN) + 2, LANES), np.float32), zeros((1, CANDIDATES), np.float32)
    return ScorerBuffers(features, units, logits), np.split(features, np.cumsum([len(each) for each in _TABLES[:-1]]))


def linear_weights(**weights: float) -> RankerWeights:
    """A weighted sum of the named features."""
    scaling = np.tile(np.array([-1e30, 1e30, 0, 1], np.float32), (len(weights), 1))
    first, second = np.zeros((len(weights) + 1, 0), np.float32), np.zeros((1, 0), np.float32)
    return RankerWeights(list(weights), scaling, first, second, np.array([*weights.values()], np.float32))


def scorer_of(weights: RankerWeights | None) -> Scorer:
    """Bind a version's feature names to rows. Without weights, the hand-set ones serve."""
    names, scaling, first, second, output = weights or HAND_SET
    if unknown := [name for name in names if name not in ROWS]:
        raise FormatError(f"the model reads features that this release does not have: {', '.join(unknown)}")
    output = np.insert(output, [len(names), len(names) + first.shape[1]], 0)
    return Scorer(np.array([ROWS[name] for name in names], np.int32), scaling, first.T.copy(), second.T.copy(), output)


HAND_SET = linear_weights(heuristic_score=np.log(2), category_recent=1.0, content_recent=1.0)
"""What serves before any training: the log of the heuristic score, with a nudge from categories and content."""
TRENDING = scorer_of(linear_weights(item_medium=1.0, item_slow=0.01, item_count=0.001))
"""The count of the last few thousand events, with older ones to break ties."""


@inlined
def _layer(weights: Floats, units: Floats, inputs: int) -> int:
    """Write rectified units after their inputs, which start at row `inputs`. Returns the row where they start."""
    outputs, zero = inputs + weights.shape[1], splat(0.0)
    store(units, outputs - 1, 0, splat(1.0))
    for unit in range(0, len(weights), 4):
        four = four_from(unit, len(weights))
        a, b, c, d = add_products(no_sums(), weights, four, units, inputs, 0)
        store_four(units[outputs:], four, 0, (maximum(a, zero), maximum(b, zero), maximum(c, zero), maximum(d, zero)))
    return outputs


@kernel
def score(scorer: Scorer, buffers: ScorerBuffers, count: int) -> None:
    """Write the logits of the first `count` candidates."""
    scaling, units = scorer.scaling, buffers.units
    for block in range(0, count, LANES):
        for row in range(len(scorer.rows)):
            lanes = load(buffers.features, scorer.rows[row], block)
            lanes = minimum(maximum(lanes, splat(scaling[row, _LOW])), splat(scaling[row, _HIGH]))
            store(units, row, 0, (lanes - splat(scaling[row, _MEAN])) * splat(scaling[row, _SCALE]))
        _layer(scorer.second, units, _layer(scorer.first, units, 0))
        lanes = splat(0.0)
        for row in range(len(scorer.output)):
            lanes = lanes + splat(scorer.output[row]) * load(units, row, 0)
        store(buffers.logits, 0, block, lanes)
