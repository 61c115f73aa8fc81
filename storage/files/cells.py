"""Turns a block's columns into typed fields, and keeps account of the rows that break a rule."""

from collections.abc import Callable

import numpy as np
import polars as pl
from numpy.typing import NDArray

from .. import limits
from ..errors import InputError
from .numbers import as_numbers
from .table import FAULT, MESSAGES, NOT_TEXT, Counts, Table

_TRUTH = dict.fromkeys(["1", "1.0", "true", "t", "yes", "y"], 1) | dict.fromkeys(
    ["0", "0.0", "false", "f", "no", "n"], 0
)
ESCAPED = ":escaped"  # ends the name of a column in which an export has put `'` before formulas
NO_VALUE = ["", "-", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "<NA>", "null", "NULL", "None", r"\N", "(not set)"]
FLOAT_ID = r"^-?(0|[1-9]\d{0,14})\.0$"  # how pandas writes an integer column that has gaps
_ROUNDED = r"^\d\.\d+[eE]\+\d\d$"

Known = Callable[[str], pl.Series]
"""For a field such as "user" or "item", the store's IDs that end in `.0`."""


class Cells:
    """Each reader returns one value a row. What it returns for a bad row means nothing: drop those with `good`."""

    def __init__(self, table: Table, block: pl.DataFrame) -> None:
        self.table, self.frame = table, block
        self._bad = np.zeros(block.height, dtype=np.bool_)
        self._messages: dict[int, str] = {}
        if FAULT in block.columns:
            for row in self._mark(block[FAULT].is_not_null()):
                self._messages[row] = block[FAULT][row]

    def refuse(self, where: pl.Series, field: str, column: str, reason: str) -> None:
        """Mark the rows `where` is true as bad. A row is reported for its first fault only."""
        subject = field if field == column else f"{field} (column {column!r})"
        for row in self._mark(where):
            cell = self.frame[column].slice(row, 1).to_list()[0]
            self._messages[row] = f"{subject} {reason}" + ("" if cell is None else f": {str(cell)[:60]!r}")

    def good(self) -> pl.Series:
        """A mask of the good rows. The others enter the table's report, so call it once."""
        report = self.table.report
        report.bad += int(self._bad.sum())
        first = sorted(self._messages)[: MESSAGES - len(report.messages)]
        report.messages += [f"{self.table.locate(self.frame, row)}: {self._messages[row]}" for row in first]
        return pl.Series(~self._bad)

    def check(self) -> None:
        """For a table that is read as one block: raises for the first bad row."""
        self.table.check(int(self.good().sum()), skip_bad=False)

    def id(self, field: str, column: str, required: bool = True, known: Known | None = None) -> pl.Series:
        """As `text`, but `17001.0` is `17001` in a column with no other fractions, unless it is among the `known`."""
        text = self.text(field, column, required=required)
        if self.frame[column].dtype != pl.String or not text.str.contains(".", literal=True).any():
            return text
        self.refuse(text.str.contains(_ROUNDED), field, column, "has been rounded, as by a spreadsheet")
        floats = text.str.contains(FLOAT_ID).fill_null(False)
        if not floats.any() or self.table.tally(column, _fractions)["fractions"]:
            return text
        if known:
            floats &= ~text.is_in(known(field).implode())
        self.table.report.count(f"IDs in {column!r} read without their .0", int(floats.sum()))
        return text.str.strip_suffix(".0").zip_with(floats, text)

    def numbers(self, column: str) -> pl.Series:
        """Float64, null where a cell is no number."""
        cells = self.frame[column]
        return cells.cast(pl.Float64) if cells.dtype.is_numeric() else as_numbers(self.table, column, as_text(cells))

    def text(self, field: str, column: str, longest: int = limits.ID_LENGTH, required: bool = True) -> pl.Series:
        """Strings as written; an integer becomes its decimal string."""
        cells = self.frame[column]
        if cells.dtype.is_float():  # how pandas saves an integer column that has gaps
            cells = cells.fill_nan(None)
            exact = 2**24 if cells.dtype == pl.Float32 else 2**53
            self.refuse((cells != cells.floor()) | ~(cells.abs() < exact), field, column, "must be text or an integer")
            cells = cells.cast(pl.Int64, strict=False)
        elif cells.dtype == pl.Boolean:
            self.refuse(cells.is_not_null(), field, column, "must be text or an integer")
        elif NOT_TEXT + column in self.frame.columns:
            self.refuse(self.frame[NOT_TEXT + column], field, column, "must be text or an integer")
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
        cells, numbers = self.frame[column], self.numbers(column)
        if numbers.null_count() > cells.null_count():
            self.refuse(numbers.is_null() & stated(cells).is_not_null(), field, column, "must be a plain number")
        numbers = numbers.fill_nan(None)
        self.refuse(~(numbers.abs() <= limits.MAGNITUDE), field, column, f"must be within ±{limits.MAGNITUDE:g}")
        return numbers.cast(pl.Float32)

    def flag(self, field: str, column: str) -> pl.Series:
        """Int8 0 or 1, null where the cell is empty."""
        text = stated(self.frame[column])
        flags = text.str.to_lowercase().replace_strict(_TRUTH, default=None, return_dtype=pl.Int8)
        self.refuse(flags.is_null() & text.is_not_null(), field, column, "must be 0, 1, true or false")
        return flags

    def vectors(self, field: str, column: str, longest: int = limits.FEATURES) -> NDArray[np.float32]:
        """[rows, F] from lists, or from text such as `[1, 2]`. F is the usual length; an empty cell gives zeros."""
        lists = _lists(self.frame[column]).cast(pl.List(pl.Float32), strict=False)
        lengths, usual = lists.list.len().fill_null(0), self.table.tally(column, _lengths)
        width = max((count, int(length)) for length, count in usual.items())[1] if usual else 0
        if width > longest:
            raise InputError(f"column {column!r} holds {width} numbers a row; the limit is {longest}")
        vectors = np.zeros((len(lists), width), dtype=np.float32)
        if width:
            whole = lengths == width
            self.refuse((lengths > 0) & ~whole, field, column, f"must have {width} numbers, as most rows do")
            vectors[whole.to_numpy()] = lists.filter(whole).list.to_array(width).to_numpy()
            finite = np.asarray((np.abs(vectors) <= np.float32(limits.MAGNITUDE)).all(axis=1))
            self.refuse(pl.Series(~finite), field, column, f"must all be numbers within ±{limits.MAGNITUDE:g}")
        return vectors

    def _mark(self, where: pl.Series) -> list[int]:
        """The first few rows that were good until now."""
        if not where.any():
            return []
        rows = np.flatnonzero(where.fill_null(False).to_numpy() & ~self._bad)
        self._bad[rows] = True
        return [int(row) for row in rows[:MESSAGES]]


def as_text(cells: pl.Series) -> pl.Series:
    if cells.dtype == pl.String:
        return cells
    try:
        return cells.cast(pl.String)
    except pl.exceptions.PolarsError:
        raise InputError(f"column {cells.name!r} holds {cells.dtype}, where text or numbers are needed") from None


def stated(cells: pl.Series) -> pl.Series:
    """Trimmed text, which is null where a cell only says that it has no value, as `N/A` does."""
    return as_text(cells).str.strip_chars().replace(NO_VALUE, None)


def has_numbers(cells: pl.Series) -> pl.Series:
    """Which cells of a column of vectors are not empty."""
    return _lists(cells).list.len().fill_null(0) > 0


def _lists(cells: pl.Series) -> pl.Series:
    if isinstance(cells.dtype, pl.Array):
        return cells.arr.to_list()
    return cells if isinstance(cells.dtype, pl.List) else as_text(cells).str.extract_all(r'[^\s,;"\[\]]+')


def _lengths(cells: pl.Series) -> Counts:
    return {str(length): count for length, count in _lists(cells).list.len().alias("n").value_counts().rows() if length}


def _fractions(cells: pl.Series) -> Counts:
    text = as_text(cells)
    return {"fractions": (text.str.contains(r"^-?\d+\.\d+$") & ~text.str.contains(FLOAT_ID)).sum()}
