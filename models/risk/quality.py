"""How good probabilities are."""

import numpy as np

from ...storage.compute.arrays import Doubles, Mask


def auc(scores: Doubles, outcomes: Mask, weights: Doubles) -> float:
    """The chance that a positive outscores a negative. A tie counts half."""
    _, level = np.unique(scores, return_inverse=True)
    positive, negative = np.bincount(level, weights * outcomes), np.bincount(level, weights * ~outcomes)
    return float(positive @ (negative.cumsum() - negative / 2) / (positive.sum() * negative.sum()))


def figures(chances: Doubles, outcomes: Mask, weights: Doubles) -> dict[str, float]:
    """`skill` is the share of the base rate's log loss that the probabilities remove."""
    rate = float(np.average(outcomes, weights=weights))
    loss = np.average(np.log(np.where(outcomes, chances, 1 - chances)), weights=weights)
    return {
        "examples": len(outcomes),
        "positives": int(outcomes.sum()),
        "rate": rate,
        "auc": auc(chances, outcomes, weights),
        "skill": float(1 - loss / (rate * np.log(rate) + (1 - rate) * np.log(1 - rate))),
    }
