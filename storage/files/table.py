"""The rows of one or more files, in blocks that fit in memory, and the account of what was left out."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import polars as pl

from .. import limits
from ..errors import InputError
from .spool import Spool

# Beside the file's own columns, a block has some whose names start with HIDDEN.
HIDDEN = "\x1f"
FILE = f"{HIDDEN}file"  # an index into `Table.files`
LINE = f"{HIDDEN}line"  # where the row starts, from 1
FAULT = f"{HIDDEN}fault"  # why the row could not be split into cells; absent or null for sound rows
NOT_TEXT = f"{HIDDEN}not text "  # before a column's name: true of JSON cells that were neither string nor integer

MESSAGES = 5
_SAMPLE = 500  # cells of a column from one block

Counts = dict[str, Any]
"""How many cells there are of each kind."""

Count = Callable[[pl.Series], Counts]


@dataclass
class Report:
    """What a reader left out or changed."""

    bad: int = 0
    messages: list[str] = field(default_factory=list)  # about the first few bad rows
    counts: Counter[str] = field(default_factory=Counter)  # by a label such as "Totals rows left out"
    examples: dict[str, str] = field(default_factory=dict)  # by the same label
    notes: list[str] = field(default_factory=list)

    def count(self, label: str, number: int = 1, example: str = "") -> None:
        if number:
            self.counts[label] += number
            self.examples.setdefault(label, example)

    def note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)

    def lines(self) -> list[str]:
        counted = [
            f"{label}: {number:,}" + (f" ({self.examples[label]})" if self.examples[label] else "")
            for label, number in self.counts.items()
        ]
        skipped = ["\n  ".join([f"Skipped {self.bad:,} bad rows:", *self.messages])] if self.bad else []
        return [*skipped, *counted, *self.notes]


@dataclass
class Table:
    """Cells of text formats are strings as written, and null where empty. Parquet keeps its types.

    Without a header (`named` is false) the columns are called "1", "2" and so on.
    """

    name: str  # what the user gave, for messages
    files: list[tuple[str, str]] = field(default_factory=list)  # each one's name, and "line" or "row"
    named: bool = True
    separator: str | None = None  # of delimited text
    digest: str = ""  # of the files' bytes, in hex
    report: Report = field(default_factory=Report)

    def __post_init__(self) -> None:
        self.filled: dict[str, int] = {}  # for each column, its cells that are not empty
        self.spool = Spool()
        self._samples: dict[str, list[pl.Series]] = {}
        self._tallies: dict[tuple[str, Count], Counter[str]] = {}
        self._blocks = 0

    def __len__(self) -> int:
        return self.spool.rows

    @property
    def columns(self) -> list[str]:
        return list(self.filled)

    def add(self, block: pl.DataFrame) -> None:
        if block.is_empty():
            return
        self._blocks += 1
        for cells in block:
            if not cells.name.startswith(HIDDEN):
                self.filled[cells.name] = self.filled.get(cells.name, 0) + (count := cells.count())
                if count and (self._blocks.bit_count() == 1 or cells.name not in self._samples):
                    sample = cells.drop_nulls().gather_every(count // _SAMPLE + 1)
                    self._samples.setdefault(cells.name, []).append(sample)
        check_width(len(self.filled))
        self.spool.add(block)

    def blocks(self) -> Iterator[pl.DataFrame]:
        """Each has every column. The blocks of different files may differ in their types."""
        for block in self.spool:
            given = set(block.columns)
            yield block.with_columns(pl.lit(None, pl.String).alias(name) for name in self.filled if name not in given)

    def whole(self) -> pl.DataFrame:
        return pl.concat(self.blocks(), how="diagonal_relaxed")

    def samples(self, column: str) -> list[pl.Series]:
        """Some of a column's cells that are not empty, from all over the table."""
        return self._samples.get(column, [])

    def sample(self, column: str) -> pl.Series:
        """The same as one series of text, without cells that have no such form."""
        plain = [cells for cells in self.samples(column) if not cells.dtype.is_nested() and cells.dtype not in _OPAQUE]
        return pl.concat([pl.Series(column, dtype=pl.String), *(cells.cast(pl.String) for cells in plain)])

    def tally(self, column: str, count: Count, text_only: bool = False) -> Counter[str]:
        """The sum of `count` over a whole column, or over its blocks of text. It decides how to read unclear cells."""
        if (column, count) not in self._tallies:
            total = self._tallies[column, count] = Counter()
            for block in self.spool:
                if column in block.columns and (not text_only or block[column].dtype == pl.String):
                    total.update({key: int(number or 0) for key, number in count(block[column]).items()})
        return self._tallies[column, count]

    def locate(self, block: pl.DataFrame, row: int) -> str:
        """Where a user finds a row, such as "clicks.csv, line 12"."""
        name, unit = self.files[block[FILE][row]]
        return f"{name}, {unit} {block[LINE][row]}"

    def check(self, good: int, skip_bad: bool, advice: str = "") -> None:
        """Once all rows are read: raises for a bad row unless `skip_bad`, and whenever none is `good`."""
        bad, messages = self.report.bad, self.report.messages
        if not good:
            raise InputError(f"{messages[0]} (no row is good)" if bad else f"{self.name} has no rows")
        if bad and not skip_bad:
            raise InputError(f"{messages[0]} ({'1 bad row' if bad == 1 else f'{bad:,} bad rows'}{advice})")


_OPAQUE = pl.Binary, pl.Duration


def check_width(columns: int) -> None:
    if columns > limits.COLUMNS:
        raise InputError(f"over {limits.COLUMNS:,} columns, which is the limit")
