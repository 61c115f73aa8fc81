"""Finds the rows of a file that a store already holds, in bounded memory: both sides are split by hash into shares."""

from collections.abc import Iterable

import numpy as np
import polars as pl

from ..compute.arrays import Longs, Mask
from .spool import Spool

SHARE_ROWS = 2**21  # of the file, matched at a time


class RowSet:
    """A bit for each row of a file."""

    def __init__(self, rows: int) -> None:
        self._bits = np.zeros(rows // 8 + 1, np.uint8)

    def __len__(self) -> int:
        return int(np.bitwise_count(self._bits).sum())

    def add(self, rows: Longs) -> None:
        np.bitwise_or.at(self._bits, rows >> 3, (1 << (rows & 7)).astype(np.uint8))

    def mask(self, start: int, count: int) -> Mask:
        bits = np.unpackbits(self._bits[start // 8 : (start + count) // 8 + 1], bitorder="little")
        return bits[start % 8 : start % 8 + count].astype(np.bool_)


def mark_held(held: RowSet, rows: Iterable[pl.DataFrame], size: int, stored: Iterable[pl.Series], once: bool) -> None:
    """`rows` have a `hash`, their `row` and their `export`; there are at most `size`. `stored` yields hashes.

    Each stored hash accounts for one row of each export, and so does each row of an earlier export, unless the
    later row is known to be `distinct`. With `once`, a hash can be stored only once, and so accounts for all its rows.
    """
    shares, ours, theirs = size // SHARE_ROWS + 1, Spool(), Spool()
    for frame in rows:
        ours.scatter(frame, frame["hash"] % shares)
    for hashes in stored:
        theirs.scatter(hashes.to_frame("hash"), hashes % shares)
    for share in ours.keys:
        frame = pl.concat(ours.frames(share))
        distinct, codes = np.unique(frame["hash"].to_numpy(), return_inverse=True)
        counts = np.zeros(len(distinct), np.int64)
        for part in theirs.frames(share):
            ordered = np.sort(part["hash"].to_numpy())
            places = distinct.searchsorted(ordered).clip(max=len(distinct) - 1)
            np.add.at(counts, places[distinct[places] == ordered], 1)
        exports = np.zeros(len(frame), np.int64) if once else frame["export"].to_numpy()
        repeats = _earlier(codes * (int(exports.max()) + 1) + exports)
        if once:
            found = (repeats > 0) | (counts[codes] > 0)
        else:
            overlapping = _earlier(codes * (int(repeats.max()) + 1) + repeats) > 0
            found = (repeats < counts[codes]) | (overlapping & ~frame["distinct"].to_numpy())
        held.add(frame["row"].to_numpy()[found])


def _earlier(keys: Longs) -> Longs:
    """For each key, how many equal ones come before it."""
    order = np.argsort(keys, kind="stable")
    ordered, places = keys[order], np.arange(len(keys))
    earlier = np.empty(len(keys), np.int64)
    earlier[order] = places - np.maximum.accumulate(np.where(np.append(True, ordered[1:] != ordered[:-1]), places, 0))
    return earlier
