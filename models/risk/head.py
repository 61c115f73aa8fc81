"""A head turns features into a probability: logistic regression, piecewise linear in each counted feature."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...storage.compute.arrays import Doubles, Floats, Mask
from .features import COUNTED

_KNOTS = 0.25, 0.5, 0.75, 0.9  # quantiles
_PENALTIES = 10_000.0, 1_000.0, 100.0, 10.0, 1.0  # on the squared weights of standardised columns
_SLOPE_PENALTY = 1.0  # holds the calibration's slope near 1 when a few outcomes separate perfectly
_WORTHWHILE = 0.02  # of the held-out loss. A smaller gain from the vectors is mostly chance, and unsettles the scores
_FREE = 1e-6


class Head(NamedTuple):
    limits: Floats  # [2, COLUMNS]: the range seen in training
    knots: Floats  # [knots, counted columns]
    weights: Floats  # of the columns of `basis`

    def basis(self, features: Floats) -> Floats:
        """The clipped features, how far each counted one is past each of its knots, and a 1."""
        clipped = features.clip(*self.limits)
        bends = [np.maximum(clipped[:, COUNTED:] - knots, 0) for knots in self.knots]
        return np.hstack([clipped, *bends, np.ones((len(features), 1), np.float32)])

    def probabilities(self, features: Floats) -> Doubles:
        return _sigmoid((self.basis(features) @ self.weights).astype(np.float64))


class WeightedSample(NamedTuple):
    features: Floats
    outcomes: Mask
    weights: Doubles  # how many moments each row stands for


def fit_head(earlier: WeightedSample, later: WeightedSample) -> Head:
    """Weights come from `earlier`. `later` chooses the penalties and calibrates. Each must hold both outcomes."""
    limits = np.stack([earlier.features.min(axis=0), earlier.features.max(axis=0)])
    knots = np.quantile(earlier.features[:, COUNTED:], _KNOTS, axis=0).astype(np.float32)
    head = Head(limits, knots, np.zeros(0, np.float32))
    basis, held_out = head.basis(earlier.features), head.basis(later.features)
    centre, spread = basis.mean(axis=0, dtype=np.float64), basis.std(axis=0, dtype=np.float64)
    centre[-1], spread[-1] = 0, 1
    used = np.flatnonzero(spread > 1e-4)
    standard = ((basis - centre)[:, used] / spread[used]).astype(np.float32)
    counted, fitted = used >= COUNTED, np.zeros(len(used))

    def attempt(on_counted: float, on_others: float) -> tuple[float, float, Doubles]:
        nonlocal fitted
        penalties = np.append(np.where(counted, on_counted, on_others)[:-1], _FREE)
        fitted = _regress(standard, earlier.outcomes, np.ones(len(standard)), penalties, 0 * fitted, fitted)
        weights = np.zeros(len(centre))
        weights[used] = fitted / spread[used]
        weights[-1] -= weights @ centre
        loss, slope, shift = _calibrate(held_out @ weights, later)
        return loss, on_counted, np.append(slope * weights[:-1], slope * weights[-1] + shift)

    # The vectors have far more columns than the counts and often say less, so they have a penalty of their own.
    best = min((attempt(penalty, _PENALTIES[0]) for penalty in _PENALTIES), key=lambda tried: tried[0])
    freer = min((attempt(best[1], penalty) for penalty in _PENALTIES[1:]), key=lambda tried: tried[0])
    best = freer if freer[0] < (1 - _WORTHWHILE) * best[0] else best
    return head._replace(weights=best[2].astype(np.float32))


def _calibrate(logits: Doubles, sample: WeightedSample) -> tuple[float, float, float]:
    """Platt scaling: the loss, slope and shift. Scores that rank backwards give way to the base rate."""
    columns, rate = np.column_stack([logits, np.ones(len(logits))]), np.average(sample.outcomes, weights=sample.weights)
    penalties, flat = np.array([_SLOPE_PENALTY, _FREE]), np.array([0.0, np.log(rate / (1 - rate))])
    fitted = _regress(columns, sample.outcomes, sample.weights, penalties, np.array([1.0, 0.0]), flat)
    fitted = fitted if fitted[0] > 0 else flat
    return _loss(columns @ fitted, sample.outcomes, sample.weights), fitted[0], fitted[1]


def _regress(
    columns: NDArray[Any], outcomes: Mask, weights: Doubles, penalties: Doubles, prior: Doubles, start: Doubles
) -> Doubles:
    """Logistic regression pulled towards `prior`, by Newton's method with step halving."""

    def cost(fitted: Doubles) -> float:
        logits = columns @ fitted.astype(columns.dtype)
        return _loss(logits.astype(np.float64), outcomes, weights) + float(penalties @ (fitted - prior) ** 2) / 2

    fitted = start
    for _ in range(30):
        chances = _sigmoid((columns @ fitted.astype(columns.dtype)).astype(np.float64))
        gradient = (weights * (chances - outcomes)).astype(columns.dtype) @ columns + penalties * (fitted - prior)
        scaled = columns * np.sqrt(weights * chances * (1 - chances)).astype(columns.dtype)[:, None]
        step, before = np.linalg.solve(scaled.T @ scaled + np.diag(penalties), gradient), cost(fitted)
        while (after := cost(fitted - step)) > before:
            step /= 2
        fitted = fitted - step
        if before - after < 0.05:
            break
    return fitted


def _sigmoid(logits: Doubles) -> Doubles:
    chances: Doubles = 1 / (1 + np.exp(-logits.clip(-30, 30)))
    return chances


def _loss(logits: Doubles, outcomes: Mask, weights: Doubles) -> float:
    return float(weights @ (np.logaddexp(0, logits) - outcomes * logits))
