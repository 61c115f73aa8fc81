"""A head turns features into a probability: logistic regression, piecewise linear in each counted feature."""

from typing import NamedTuple

import numpy as np

from ...storage.compute.arrays import Doubles, Floats
from .features import COUNTED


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
        return 1 / (1 + np.exp(-(self.basis(features) @ self.weights).astype(np.float64).clip(-30, 30)))
