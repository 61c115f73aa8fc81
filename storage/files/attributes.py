"""A catalogue's cells as the values of attributes: numbers, flags, dates, lists and text."""

import math
import re
from collections.abc import Callable
from datetime import UTC, date, datetime
from functools import partial
from typing import Any

import msgspec
import polars as pl

from .. import limits
from ..errors import InputError
from ..log.records import Attribute
from .cells import NO_VALUE, Cells, stated
from .json_lines import listed
from .numbers import EITHER_WAY, are_amounts, as_numbers, bare
from .table import Counts, Report, Table
from .times import SPREADSHEET_DAYS, formatted, read_dates

Value = Attribute | list[Attribute]

_UNIT = r"\d\s+(\pL{1,8})$"
_DATE = (
    r"^(\d\d?[-/.]\d\d?[-/.]\d{4}|\d{4}[/.]\d\d?[/.]\d\d?|\d\d?[ -]\pL{3,9}[ -]\d{4}|\pL{3,9} \d\d?, \d{4})($|[ ,]+\d)"
)
_DATE_NAME = r"(?i)(\b|_)(date|released?|created|updated|published|added|launched)(\b|_)|(?-i:[a-z]Date)"
_DAY_OF_1970 = 25_569  # as spreadsheets count
_MOST = 0.95  # a few cells such as "unknown" must not turn a column of years into text, which ranges would miss


def attribute_reader(table: Table, column: str, time_format: str | None) -> Callable[[Cells], list[Any]]:
    """The whole column decides what its cells are. A reader returns None for an empty cell."""
    kinds = table.tally(column, _kinds, text_only=True)
    typed: Callable[[Cells, str], list[Any]] = _as_written
    given, units = kinds["given"], [kind for kind in kinds if kind.startswith(" ")]
    if given and kinds["flags"] == given:
        typed = _as_flags
    elif given and kinds["days"] == given and re.search(_DATE_NAME, column):
        table.report.note(f"Column {column!r} is read as a spreadsheet's day numbers.")
        typed = _as_days
    elif not kinds["codes"] and kinds["numbers"] >= max(1, _MOST * given):
        typed = _as_numbers
    elif len(units) == 1 and kinds[units[0]] + kinds["numbers"] >= _MOST * given:
        table.report.note(f"Column {column!r} is read as numbers, without the unit {units[0].strip()!r}.")
        typed = _as_numbers
    elif kinds["dates"] and kinds["dates"] >= _MOST * (given - kinds["iso"]):
        typed = partial(_as_dates, time_format=time_format)
    elif (
        not kinds["codes"]
        and kinds["numbers"] >= max(2, given / 2)
        and (kinds["fractions"] or "price" in column.lower())
    ):
        table.report.note(f"Column {column!r} has {kinds['words']:,} cells that are no numbers, and stay text.")
        typed = _as_numbers

    def read(cells: Cells) -> list[Any]:
        if cells.frame[column].dtype == pl.String:
            return typed(cells, column)
        return [value_of(cell, table.report) for cell in cells.frame[column].to_list()]

    return read


def _kinds(cells: pl.Series) -> Counts:
    counted = cells.alias("cell").str.strip_chars().value_counts().filter(~pl.col("cell").is_in(NO_VALUE))
    text, counts = counted["cell"], counted["count"]
    numbers = are_amounts(text)
    measured = are_amounts(text.str.replace(_UNIT, "0")) & ~numbers
    found = {
        "given": text.is_not_null(),
        "flags": text.str.to_lowercase().is_in(["true", "false"]),
        "numbers": numbers,
        "fractions": numbers & text.str.contains("[.,]"),
        "words": ~numbers,
        "codes": ~numbers & text.str.contains(r"^\d+$"),
        "dates": text.str.contains(_DATE),
        "days": text.cast(pl.Float64, strict=False).is_between(*SPREADSHEET_DAYS),
        "iso": text.str.contains(r"^\d{4}-\d\d-\d\d"),
    }
    units = text.str.extract(_UNIT).set(~measured, None)
    found |= {f" {unit}": units == unit for unit in units.drop_nulls().unique().head(2)}
    return {kind: counts.filter(where).sum() for kind, where in found.items()}


def _as_written(cells: Cells, column: str) -> list[Any]:
    text = cells.frame[column]
    values = text.to_list()
    for row in (
        text.str.starts_with("[") | (text == "{}") | (text.str.len_bytes() > limits.ATTRIBUTE_LENGTH)
    ).arg_true():
        values[row] = value_of({} if values[row] == "{}" else listed(values[row]), cells.table.report)
    return values


def _as_flags(cells: Cells, column: str) -> list[Any]:
    text = cells.frame[column].str.strip_chars().str.to_lowercase()
    return text.replace_strict({"true": True, "false": False}, default=None, return_dtype=pl.Boolean).to_list()


def _as_numbers(cells: Cells, column: str) -> list[Any]:
    text = stated(cells.frame[column])
    plain = text.str.replace(r"(\d)\s+\pL{1,8}$", "${1}")
    numbers = as_numbers(cells.table, column, plain)
    doubtful = numbers.is_null() & bare(plain).str.contains(EITHER_WAY)
    cells.refuse(doubtful, "attribute", column, "may have decimals or thousands; write it without a separator")
    numbers = numbers.set(~(numbers.abs() <= limits.MAGNITUDE), None)
    values = numbers.to_list()
    for row in (numbers.is_null() & text.is_not_null()).arg_true():
        values[row] = value_of(text[row], cells.table.report)
    return values


def _as_dates(cells: Cells, column: str, time_format: str | None) -> list[Any]:
    """In ISO 8601, which filters compare."""
    text = cells.frame[column].str.strip_chars()
    try:
        seconds = formatted(text, time_format) if time_format else None
        seconds = seconds if seconds is not None and seconds.count() else read_dates(cells.table, text)
    except InputError as error:
        cells.table.report.note(f"Kept as text, which a range of dates does not match: {error}")
        return _as_written(cells, column)
    return _in_iso(seconds, cells, column)


def _as_days(cells: Cells, column: str) -> list[Any]:
    return _in_iso(((cells.numbers(column) - _DAY_OF_1970) * 86_400).round(), cells, column)


def _in_iso(seconds: pl.Series, cells: Cells, column: str) -> list[Any]:
    instants = pl.from_epoch((seconds * 1_000).cast(pl.Int64, strict=False), "ms").dt.to_string("%Y-%m-%dT%H:%M:%SZ")
    dates = instants.str.strip_suffix("T00:00:00Z").to_list()
    return [found or cell for found, cell in zip(dates, _as_written(cells, column), strict=True)]


def value_of(cell: Any, report: Report) -> Value | None:
    """A list of plain values stays a list, and anything more deeply nested becomes its JSON."""
    if isinstance(cell, list) and not any(isinstance(entry, list | dict) for entry in cell):
        values = [value for entry in cell if (value := _plain(entry, report)) is not None]
        report.count(f"Lists cut to {limits.ATTRIBUTE_VALUES} entries", len(values) > limits.ATTRIBUTE_VALUES)
        return values[: limits.ATTRIBUTE_VALUES] or None
    return _plain(cell, report)


def _plain(cell: Any, report: Report) -> Attribute | None:
    if cell is None or isinstance(cell, bool):
        return cell
    if isinstance(cell, list | dict):
        cell = msgspec.json.encode(cell, enc_hook=str).decode() if cell else ""
    elif isinstance(cell, datetime):
        cell = (cell.astimezone(UTC) if cell.tzinfo else cell).replace(tzinfo=None).isoformat() + "Z"
    elif (
        not isinstance(cell, str | date)
        and hasattr(cell, "__float__")
        and not (type(cell) is int and abs(cell) > 2**53)
    ):
        return float(cell) if math.isfinite(cell) else None
    return cut(str(cell), limits.ATTRIBUTE_LENGTH, report) or None


def cut(text: str, length: int, report: Report) -> str:
    if len(text) > length:
        report.count(f"Texts cut to {length:,} characters", example=f"{text[:30]!r}...")
    return text[:length]
