"""Events regrouped by user, so that what came before and after any of them is one look-up."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

Ints = NDArray[np.integer]


class Histories:
    """The events on known items (not -1), by user and then by time. An event is named by its place in that order."""

    def __init__(self, users: Ints, items: Ints) -> None:
        known = np.flatnonzero(items >= 0)
        self.times = known[np.argsort(users[known], kind="stable")]  # places in the given arrays
        self.users, self.items = users[self.times], items[self.times].astype(np.int64)
        self.followed = np.flatnonzero(self.users[:-1] == self.users[1:])  # events that are not their user's last

    def around(self, events: Ints, first: int, last: int) -> NDArray[np.int64]:
        """The user's items from `first` to `last` places after each event, both included; -1 where there is none."""
        places = events[:, None] + np.arange(first, last + 1)
        inside = places.clip(0, len(self.items) - 1)
        return np.where((places == inside) & (self.users[inside] == self.users[events, None]), self.items[inside], -1)


def recent(histories: Sequence[Ints], length: int) -> NDArray[np.int64]:
    """[histories, length]: the last known items of each, oldest first, padded in front with -1."""
    windows = np.full((len(histories), length), -1, np.int64)
    for window, history in zip(windows, histories, strict=True):
        known = history[history >= 0][-length:]
        window[length - len(known) :] = known
    return windows
