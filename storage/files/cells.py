"""Turns a table's columns into typed fields, and keeps account of the rows that break a rule."""

from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray

from .. import limits
from ..errors import InputError
from .table import Table

_MESSAGES = 5
_TRUE = ["1", "1.0", "true", "t", "yes", "y", "in stock", "in_stock"]
_FALSE = ["0", "0.0", "false", "f", "no", "n", "out of stock", "out_of_stock"]
_TRUTH = dict.fromkeys(_TRUE, 1) | dict.fromkeys(_FALSE, 0)
ESCAPED = ":escaped"  # ends the name of a column in which an export has put `'` before formulas
NO_VALUE = ["", "-", "NA", "N/A", "n/a", "null", "NULL", "None", r"\N"]


@dataclass(frozen=True)
class Skipped:
    """How many bad rows were left out, and what was wrong with the first few."""

    count: int = 0
    messages: tuple[str, ...] = ()


class Cells:
    """Each reader returns one value a row. What it returns for a bad row means nothing: drop those with `settle`."""

    def __init__(self, table: Table) -> None:
        self.table = table
        self._bad = np.zeros(table.frame.height, dtype=np.bool_)
        self._messages: dict[int, str] = {}
        if table.faults is not None:
            for row in self._mark(table.faults.is_not_null()):
                self._messages[row] = table.faults[row]

    def refuse(self, where: pl.Series, field: str, column: str, reason: str) -> None:
        """Mark the rows `where` is true as bad. A row is reported for its first fault only."""
        subject = field if field == column else f"{field} (column {column!r})"
        for row in self._mark(where):
            cell = self.table.frame[column].slice(row, 1).to_list()[0]
            self._messages[row] = f"{subject} {reason}" + ("" if cell is None else f": {str(cell)[:60]!r}")

    def settle(self, skip_bad: bool, advice: str = "") -> tuple[pl.Series, Skipped]:
        """A mask of the good rows. Raises for a bad row unless `skip_bad`, and whenever no row is good."""
        count = int(self._bad.sum())
        first = sorted(self._messages)[:_MESSAGES]
        messages = tuple(f"{self.table.locate(row)}: {self._messages[row]}" for row in first)
        if count == len(self._bad):
            raise InputError(f"{self.table.path}, {messages[0]} (no row is good)")
        if count and not skip_bad:
            rows = "1 bad row" if count == 1 else f"{count:,} bad rows"
            raise InputError(f"{self.table.path}, {messages[0]} ({rows}{advice})")
        return pl.Series(~self._bad), Skipped(count, messages)

    def text(self, field: str, column: str, longest: int = limits.ID_LENGTH, required: bool = True) -> pl.Series:
        """Strings as written; an integer becomes its decimal string."""
        cells = self.table.frame[column]
        if cells.dtype.is_float():  # how pandas saves an integer column that has gaps
            exact = 2**24 if cells.dtype == pl.Float32 else 2**53
            self.refuse((cells != cells.floor()) | ~(cells.abs() < exact), field, column, "must be text or an integer")
            cells = cells.cast(pl.Int64, strict=False)
        elif cells.dtype == pl.Boolean:
            self.refuse(cells.is_not_null(), field, column, "must be text or an integer")
        elif column in self.table.non_text.columns:
            self.refuse(self.table.non_text[column], field, column, "must be text or an integer")
        text = as_text(cells).str.strip_prefix("'") if column.endswith(ESCAPED) else as_text(cells)
        if (text == "").any():
            text = text.replace("", None)
        if required:
            self.refuse(text.is_null(), field, column, "is empty")
        if (text.str.len_bytes() > longest).any():
            self.refuse(text.str.len_chars() > longest, field, column, f"is longer than {longest} characters")
        return text

    def number(self, field: str, column: str) -> pl.Series:
        """Float32, null where the cell is empty."""
        cells = self.table.frame[column]
        numbers = as_numbers(cells)
        if numbers.null_count() > cells.null_count():
            written = ~as_text(cells).str.strip_chars().is_in(NO_VALUE)
            self.refuse(numbers.is_null() & cells.is_not_null() & written, field, column, "must be a plain number")
        self.refuse(~(numbers.abs() <= limits.MAGNITUDE), field, column, f"must be within ±{limits.MAGNITUDE:g}")
        return numbers.cast(pl.Float32)

    def flag(self, field: str, column: str) -> pl.Series:
        """Int8 0 or 1, null where the cell is empty."""
        text = as_text(self.table.frame[column]).str.strip_chars()
        flags = text.str.to_lowercase().replace_strict(_TRUTH, default=None, return_dtype=pl.Int8)
        written = text.is_not_null() & ~text.is_in(NO_VALUE)
        self.refuse(flags.is_null() & written, field, column, "must be 0, 1, true or false")
        return flags

    def vectors(self, field: str, column: str) -> NDArray[np.float32]:
        """[rows, F] from lists, or from text such as `[1, 2]`. F is the usual length; an empty cell gives zeros."""
        lists = self.table.frame[column]
        if not isinstance(lists.dtype, pl.List | pl.Array):
            lists = as_text(lists).str.extract_all(r'[^\s,;"\[\]]+')
        lists = lists.cast(pl.List(pl.Float32), strict=False)
        lengths = lists.list.len().fill_null(0)
        usual = lengths.filter(lengths > 0).mode().sort()
        width = int(usual[-1]) if len(usual) else 0
        if width > limits.FEATURES:
            raise InputError(f"column {column!r} holds {width} features a row; the limit is {limits.FEATURES}")
        vectors = np.zeros((len(lists), width), dtype=np.float32)
        if width:
            whole = lengths == width
            self.refuse((lengths > 0) & ~whole, field, column, f"must have {width} numbers, as most rows do")
            vectors[whole.to_numpy()] = lists.filter(whole).list.to_array(width).to_numpy()
            finite = (np.abs(vectors) <= np.float32(limits.MAGNITUDE)).all(axis=1)
            self.refuse(
                pl.Series(np.asarray(~finite)), field, column, f"must all be numbers within ±{limits.MAGNITUDE:g}"
            )
        return vectors

    def _mark(self, where: pl.Series) -> list[int]:
        """The first few rows that were good until now."""
        if not where.any():
            return []
        rows = np.flatnonzero(where.fill_null(False).to_numpy() & ~self._bad)
        self._bad[rows] = True
        return [int(row) for row in rows[:_MESSAGES]]


def as_text(cells: pl.Series) -> pl.Series:
    if cells.dtype == pl.String:
        return cells
    try:
        return cells.cast(pl.String)
    except pl.exceptions.PolarsError:
        raise InputError(f"column {cells.name!r} holds {cells.dtype}, where text or numbers are needed") from None


def as_numbers(cells: pl.Series) -> pl.Series:
    """Float64, null where a cell is no number. Commas are decimal if some cell shows that they cannot group digits."""
    if cells.dtype.is_numeric():
        return cells.cast(pl.Float64)
    text = as_text(cells)
    numbers = text.cast(pl.Float64, strict=False)
    if numbers.null_count() == text.null_count():
        return numbers
    text = text.str.strip_chars()
    decimal_comma = text.str.contains(r"^-?\d+,\d+$") & ~text.str.contains(r"^-?[1-9]\d{0,2},\d{3}$")
    if decimal_comma.any() and not text.str.contains(r"^-?\d*\.\d+$").any():
        text = text.str.replace(",", ".", literal=True)
    return text.cast(pl.Float64, strict=False)
