"""Fitting and calibrating one head, and measuring how good its probabilities are."""

from typing import NamedTuple

import numpy as np
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import d2_log_loss_score, log_loss, roc_auc_score

from ...storage.compute.arrays import Doubles, Floats, Mask
from .features import COUNTED
from .head import Head

_KNOTS = 0.25, 0.5, 0.75, 0.9  # quantiles
_PENALTIES = 10_000.0, 1_000.0, 100.0, 10.0, 1.0  # on the squared weights of standardised columns
_WORTHWHILE = 0.02  # of the held-out loss. A smaller gain from the vectors is mostly chance, and unsettles the scores


class WeightedSample(NamedTuple):
    features: Floats
    outcomes: Mask
    weights: Doubles  # how many moments each row stands for


def fit_head(earlier: WeightedSample, later: WeightedSample) -> Head:
    """Weights come from `earlier`. `later` chooses the penalties and calibrates. Each must hold both outcomes."""
    limits = np.stack([earlier.features.min(axis=0), earlier.features.max(axis=0)])
    knots = np.quantile(earlier.features[:, COUNTED:], _KNOTS, axis=0).astype(np.float32)
    head = Head(limits, knots, np.zeros(0, np.float32))
    basis, held_out = head.basis(earlier.features).astype(np.float64), head.basis(later.features)
    spread = np.where(basis.std(axis=0) > 1e-4, basis.std(axis=0), np.inf)
    basis -= basis.mean(axis=0)

    def attempt(on_counted: float, on_others: float) -> tuple[float, float, Doubles]:
        scale = 1 / spread / np.sqrt(np.where(np.arange(len(spread)) >= COUNTED, on_counted, on_others))
        weights = LogisticRegression(solver="newton-cholesky").fit(basis * scale, earlier.outcomes).coef_[0] * scale
        loss, slope, shift = _calibrate(held_out @ weights, later)
        return loss, on_counted, np.append(slope * weights[:-1], shift)

    # The vectors have far more columns than the counts and often say less, so they have a penalty of their own.
    best = min((attempt(penalty, _PENALTIES[0]) for penalty in _PENALTIES), key=lambda tried: tried[0])
    freer = min((attempt(best[1], penalty) for penalty in _PENALTIES[1:]), key=lambda tried: tried[0])
    best = freer if freer[0] < (1 - _WORTHWHILE) * best[0] else best
    return head._replace(weights=best[2].astype(np.float32))


def _calibrate(logits: Doubles, sample: WeightedSample) -> tuple[float, float, float]:
    """Platt scaling: the loss, slope and shift. Scores that rank backwards give way to the base rate."""
    platt = LogisticRegression(solver="newton-cholesky").fit(logits[:, None], sample.outcomes, sample.weights)
    slope, shift, rate = (
        platt.coef_.item(),
        platt.intercept_.item(),
        np.average(sample.outcomes, weights=sample.weights),
    )
    slope, shift = (slope, shift) if slope > 0 else (0.0, np.log(rate / (1 - rate)))
    return log_loss(sample.outcomes, expit(slope * logits + shift), sample_weight=sample.weights), slope, shift


def figures(chances: Doubles, outcomes: Mask, weights: Doubles) -> dict[str, float]:
    """`skill` is the share of the base rate's log loss that the probabilities remove."""
    return {
        "examples": len(outcomes),
        "positives": int(outcomes.sum()),
        "rate": float(np.average(outcomes, weights=weights)),
        "auc": float(roc_auc_score(outcomes, chances, sample_weight=weights)),
        "skill": float(d2_log_loss_score(outcomes, chances, sample_weight=weights)),
    }
