"""The settings of JODIE that belong to a version."""

from typing import NamedTuple

from .online import Rates


class Conduct(NamedTuple):
    """How a version's JODIE behaves once it is live. Its ranker was fitted to that, so the version keeps it."""

    rates: Rates = Rates()  # of learning on line
    hashed: float = 1.0  # the weight of a new item's hash embedding in its key
    lasting: float = 0.0  # how much of an item's share of all events its popularity keeps, however long ago they were
    places: int = 56  # the candidates that co-occurrence leaves for the models to propose
