"""How many events had entered the graph by each offset of the log."""

from dataclasses import dataclass, field

import numpy as np

from ..compute.arrays import Longs, extended

_KEPT = 1 << 18  # offsets. Beyond that every other one is dropped, so that old counts get rougher


@dataclass
class Admissions:
    total: int = 0
    totals: Longs = field(default_factory=lambda: np.zeros((1, 2), np.int64))  # rows of an offset and its total

    def note(self, offset: int, count: int) -> None:
        self.total += count
        self.totals = extended(
            self.totals[::2].copy() if len(self.totals) > _KEPT else self.totals, [(offset, self.total)]
        )

    def up_to(self, offset: int) -> int:
        totals = self.totals
        return int(totals[totals[:, 0].searchsorted(offset, "right") - 1, 1])
