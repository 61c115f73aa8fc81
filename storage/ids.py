"""Tables that give each ID a row number, and the digests that stand in for IDs.

Loops over all names are comprehensions. One `map` would hold the GIL to its end, and a rebuild would stall requests.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import count

import numpy as np
from xxhash import xxh3_64_intdigest

from .compute.arrays import Ints, Longs, extended


def digests(names: Sequence[str]) -> Longs:
    """A 64-bit hash of each name. Model files, tombstones and the duplicate window hold these, never an ID."""
    return np.fromiter((xxh3_64_intdigest(name.encode()) for name in names), np.uint64, len(names)).view(np.int64)


def digest(name: str) -> int:
    return int(digests([name])[0])


class _Numbering(dict[str, int]):
    def __init__(self, names: list[str]) -> None:
        super().__init__((name, row) for row, name in enumerate(names))
        self._names = names

    def __missing__(self, name: str) -> int:
        row = self[name] = len(self._names)
        self._names.append(name)
        return row


@dataclass
class Ids:
    """Rows are numbered in order of first appearance."""

    names: list[str] = field(default_factory=list)
    digests: Longs = field(default_factory=lambda: np.zeros(0, np.int64))  # of each row's name

    def __post_init__(self) -> None:
        self._rows = _Numbering(self.names)
        self._by_digest: dict[int, int] = {}
        self._indexed = 0
        self._digest_new_names()

    def _digest_new_names(self) -> None:
        if len(self.names) > len(self.digests):
            self.digests = extended(self.digests, digests(self.names[len(self.digests) :]))

    def __len__(self) -> int:
        return len(self.names)

    def find(self, name: str) -> int:
        """The row of `name`, or -1."""
        return self._rows.get(name, -1)

    def with_digests(self, keys: Sequence[int]) -> list[str]:
        """The names that have one of these digests. Few tables are ever asked, so the index is built here."""
        self._by_digest.update(zip(self.digests[self._indexed :].tolist(), count(self._indexed)))
        self._indexed = len(self.digests)
        return [name for key in keys if key in self._by_digest and (name := self.names[self._by_digest[key]])]

    def intern(self, names: Sequence[str]) -> Ints:
        """The row of each name. Unknown names get new rows."""
        numbering = self._rows
        rows = np.fromiter([numbering[name] for name in names], np.int32, len(names))
        self._digest_new_names()
        return rows

    def forget(self, row: int) -> None:
        del self._rows[self.names[row]]
        self.names[row] = ""

    def select(self, rows: Ints) -> Ids:
        return Ids([self.names[row] for row in rows.tolist()], self.digests[rows])
