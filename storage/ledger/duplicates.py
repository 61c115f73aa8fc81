"""The window of recent event ids within which a retry is recognised."""

from dataclasses import dataclass, field

import numpy as np

from ..compute.arrays import Longs, Mask
from ..compute.kernels import inlined, kernel

WINDOW = 1_000_000
_SLOTS = 1 << 21


@dataclass
class Window:
    """Remembers at least the last `WINDOW` keys, in two hash tables of which the older is dropped when both fill."""

    newer: Longs = field(default_factory=lambda: np.zeros(1, np.int64))
    older: Longs = field(default_factory=lambda: np.zeros(1, np.int64))
    room: int = 0

    def admit(self, keys: Longs) -> Mask:
        """Which keys are new. Key 0 stands for no id, and is always new."""
        if self.room <= 0:
            self.older, self.newer, self.room = self.newer, np.zeros(_SLOTS, np.int64), WINDOW
        new = np.ones(len(keys), np.bool_)
        self.room -= _admit(self.newer, self.older, keys, new)
        return new

    def holds(self, keys: Longs) -> Mask:
        """Which keys `admit` would refuse."""
        held = np.zeros(len(keys), np.bool_)
        _find(self.newer, self.older, keys, held)
        return held


@inlined
def _slot(table: Longs, key: int) -> int:
    slot = key & (len(table) - 1)
    while table[slot] != 0 and table[slot] != key:
        slot = (slot + 1) & (len(table) - 1)
    return slot


@inlined
def _holds(newer: Longs, older: Longs, key: int) -> bool:
    return key != 0 and (newer[_slot(newer, key)] == key or older[_slot(older, key)] == key)


@kernel
def _find(newer: Longs, older: Longs, keys: Longs, held: Mask) -> None:
    for row in range(len(keys)):
        held[row] = _holds(newer, older, keys[row])


@kernel
def _admit(newer: Longs, older: Longs, keys: Longs, new: Mask) -> int:
    added = 0
    for row in range(len(keys)):
        key = keys[row]
        new[row] = not _holds(newer, older, key)
        if new[row] and key != 0:
            newer[_slot(newer, key)] = key
            added += 1
    return added
