"""Sums by row, for a few rows out of very many."""

from typing import NamedTuple

import numpy as np

from .arrays import Ints, Rows
from .kernels import inlined

_SUM = np.dtype([("total", "f4"), ("givers", "i4"), ("giver", "i4")])


class Accumulator(NamedTuple):
    """All zeros between two uses."""

    sums: Rows  # `givers` counts the runs of additions by one `giver`
    rows: Ints  # those added to, in order


def new_accumulator(rows: int) -> Accumulator:
    return Accumulator(np.zeros(rows, _SUM), np.zeros(rows + 1, np.int32))


@inlined
def accumulate(accumulator: Accumulator, size: int, row: int, amount: float, giver: int) -> int:
    """`size` is how many rows have been added to so far, and the new such number is returned."""
    entry = accumulator.sums[np.uint32(row)]
    accumulator.rows[np.uint32(size)] = row
    size += entry["givers"] == 0
    entry["total"] += amount
    entry["givers"] += entry["giver"] != giver + 1
    entry["giver"] = giver + 1
    return size


@inlined
def take_total(accumulator: Accumulator, row: int) -> float:
    """Leaves the row's entry all zeros."""
    entry = accumulator.sums[np.uint32(row)]
    total = entry["total"]
    entry["total"] = entry["givers"] = entry["giver"] = 0
    return total
