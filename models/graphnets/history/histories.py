"""Events regrouped by user, so that what came before and after any of them is one look-up."""

import numpy as np

from ....storage.compute.arrays import Indexes, Longs
from ....storage.errors import InputError


class TooFewHistoriesError(InputError):
    """Too few events follow another of the same user for a network to learn from."""


class TrainingHistories:
    """The events on known items (not -1), by user and then by time. An event is named by its place in that order."""

    def __init__(self, users: Indexes, items: Indexes) -> None:
        known = np.flatnonzero(items >= 0)
        self.times = known[np.argsort(users[known], kind="stable")]  # places in the given arrays
        self.users, self.items = users[self.times], items[self.times].astype(np.int64)
        self.followed = np.flatnonzero(self.users[:-1] == self.users[1:])  # events that are not their user's last

    def around(self, events: Indexes, first: int, last: int) -> Longs:
        """The user's items from `first` to `last` places after each event, both included; -1 where there is none."""
        places = events[:, None] + np.arange(first, last + 1)
        inside = places.clip(0, len(self.items) - 1)
        return np.where((places == inside) & (self.users[inside] == self.users[events, None]), self.items[inside], -1)


def recent(history: Indexes, length: int) -> Longs:
    """The last `length` known items, oldest first, padded in front with -1."""
    window, known = np.full(length, -1, np.int64), history[history >= 0][-length:]
    window[length - len(known) :] = known
    return window
