"""The window of recent event ids within which a retry is recognised."""

from dataclasses import dataclass, field

import numpy as np

from .arrays import Longs, Mask
from .kernels import inlined, kernel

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


@inlined
def _slot(table: Longs, key: int) -> int:
    slot = key & (len(table) - 1)
    while table[slot] != 0 and table[slot] != key:
        slot = (slot + 1) & (len(table) - 1)
    return slot


@kernel
def _admit(newer: Longs, older: Longs, keys: Longs, new: Mask) -> int:
    added = 0
    for row in range(len(keys)):
        key = keys[row]
        if key != 0:
            slot = _slot(newer, key)
            new[row] = newer[slot] != key and older[_slot(older, key)] != key
            if new[row]:
                newer[slot] = key
                added += 1
    return added
