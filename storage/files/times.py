"""A column of times as epoch seconds: the rules of `parse_timestamp`, and the dates that spreadsheets write."""

import re
import time
from collections.abc import Sequence

import polars as pl

from .. import limits
from ..errors import InputError
from ..timestamps import parse_timestamp
from .cells import Cells, as_text
from .table import Counts, Table

_ISO = ("%Y-%m-%dT%H:%M:%S%.f%#z", "%Y-%m-%d %H:%M:%S%.f", "%Y-%m-%dT%H:%M:%S%.f", "%Y-%m-%d %H:%M:%S%.f%#z")
_BIGQUERY = "%Y-%m-%d %H:%M:%S%.f UTC"
_CLOCKS = ("", " %H:%M", " %H:%M:%S%.f", " %I:%M %p", " %I:%M:%S %p", " %H:%M:%S%.f UTC", " %H:%M:%S%.f %z")
SPREADSHEET_DAYS = (36_526, 51_136)  # the years 2000 to 2039
_NANOSECONDS_BELOW = 1e20
_PLAIN_DATES = ("%Y-%m-%d", "%d %B %Y", "%d-%B-%Y", "%B %d, %Y")


def read_times(cells: Cells, column: str, time_format: str | None, clock: str | None = None) -> pl.Series:
    """Float64 epoch seconds. Times that are missing, unreadable, before 1970 or in the future make bad rows.

    `clock` is a column with the time of day, where `column` holds only the date.
    """
    written = cells.frame[column]
    expected = "must be an epoch time or a date that reads without --time-format"
    if written.dtype in (pl.Datetime, pl.Date):
        seconds = _epoch(written)
    elif time_format not in (None, "%s"):
        expected = f"does not match --time-format {time_format!r}"
        text = as_text(written).str.strip_chars()
        if clock and re.search("%[HIRT]", str(time_format)):
            text, clock = text + " " + _clock_text(cells.frame[clock]), None
        seconds = formatted(text, str(time_format))
    else:
        numbers = (
            cells.numbers(column) if cells.table.sample(column).str.contains(r"^\d+,\d+$").any() else _plain(written)
        )
        if time_format is None and any(_numeric_dates(written.head(100)).get(kind) for kind in ("days", "dates")):
            _refuse_numeric_dates(cells.table, column)
        cells.refuse(~(numbers.abs() < _NANOSECONDS_BELOW), "time", column, "is out of range for an epoch time")
        seconds = _in_seconds(numbers)
        if seconds.null_count() > written.null_count():
            seconds = seconds.fill_null(read_dates(cells.table, as_text(written).set(numbers.is_not_null(), None)))
    cells.refuse(written.is_null(), "time", column, "is empty")
    cells.refuse(seconds.is_null(), "time", column, expected)
    if clock:
        since_midnight = _parsed("1970-01-01 " + _clock_text(cells.frame[clock]), _with_clocks("%Y-%m-%d"))
        cells.refuse(since_midnight.is_null(), "time of day", clock, "must be like 09:30:00 or 9:30 PM")
        seconds += since_midnight
    cells.refuse(seconds < 0, "time", column, "is before 1970")
    cells.refuse(seconds > time.time() + limits.FUTURE_SECONDS, "time", column, "is in the future")
    return seconds


def is_clock(text: pl.Series) -> bool:
    """Whether most of these cells are times of day with no date."""
    return bool(_clock_text(text).str.contains(r"^\d\d?:\d\d").sum() > len(text) / 2)


def _clock_text(cells: pl.Series) -> pl.Series:
    # A workbook gives a bare time the day before its first.
    return as_text(cells).str.strip_chars().str.replace(r"^1899-12-3[01] ", "")


def _plain(cells: pl.Series) -> pl.Series:
    return (cells if cells.dtype.is_numeric() else as_text(cells).str.strip_chars()).cast(pl.Float64, strict=False)


def _in_seconds(numbers: pl.Series) -> pl.Series:
    """From seconds, milliseconds, microseconds or nanoseconds: each unit has a thousandfold range of its own."""
    seconds = numbers
    for unit in 1_000, 1_000_000, 1_000_000_000:
        if (finer := numbers >= limits.MILLISECONDS_FROM * unit / 1_000).any():
            seconds = _divided(numbers, unit).zip_with(finer, seconds)
    return seconds


def _numeric_dates(cells: pl.Series) -> Counts:
    numbers = _plain(cells).drop_nulls()
    dates = numbers.filter(numbers.is_between(19700101, 21000101)).cast(pl.Int64).cast(pl.String)
    return {
        "numbers": len(numbers),
        "days": numbers.is_between(*SPREADSHEET_DAYS).sum(),
        "dates": dates.str.to_date("%Y%m%d", strict=False).count(),
    }


def _refuse_numeric_dates(table: Table, column: str) -> None:
    """Dates written as numbers would pass for seconds in 1970."""
    found, example = table.tally(column, _numeric_dates), table.sample(column)[0]
    if found["days"] == found["numbers"]:
        raise InputError(
            f"column {column!r} reads as a spreadsheet's day numbers and as seconds ({example}): "
            "save it as ISO 8601 dates, or settle it with --time-format '%s'"
        )
    if found["dates"] == found["numbers"]:
        raise InputError(
            f"column {column!r} reads as dates and as epoch seconds ({example}): "
            "settle it with --time-format '%Y%m%d' or --time-format '%s'"
        )


def formatted(text: pl.Series, time_format: str) -> pl.Series:
    try:
        # Python writes a fraction of a second as `.%f`, and polars as `%.f`.
        return _parsed(text, [time_format.replace(".%f", "%.f")])
    except pl.exceptions.PolarsError as error:
        raise InputError(f"cannot use --time-format {time_format!r}: {str(error).splitlines()[0]}") from None


def read_dates(table: Table, text: pl.Series) -> pl.Series:
    """Epoch seconds from dates in any usual form. Raises InputError if day and month cannot be told apart."""
    text = text.str.strip_chars()
    seconds = _parsed(text, [*_ISO, _BIGQUERY])
    rest = text.filter(seconds.is_null()).drop_nulls().unique(maintain_order=True)
    if rest.is_empty():
        return seconds
    dashed = _dashed(rest)
    found = _parsed(dashed.set(dashed.str.contains(r"^\d\d?-\d\d?-"), None), _with_clocks(*_PLAIN_DATES))
    found = found.fill_null(_day_and_month(table, rest))
    rare = [_rare_iso(cell) for cell in rest.set(found.is_not_null(), None)]
    found = found.fill_null(pl.Series(rare, dtype=pl.Float64))
    return seconds.fill_null(text.replace_strict(rest, found, default=None, return_dtype=pl.Float64))


def _dashed(text: pl.Series) -> pl.Series:
    return text.str.replace(r"^(\d+)[/.](\d+)[/.](\d+),?", "${1}-${2}-${3}")


def _both_ways(text: pl.Series) -> tuple[pl.Series, pl.Series]:
    """Dates like 03-04-2021, with the day first and with the month first."""
    dashed = _dashed(text)
    dashed = dashed.set(~dashed.str.contains(r"^\d\d?-\d\d?-\d{4}"), None)
    return _parsed(dashed, _with_clocks("%d-%m-%Y")), _parsed(dashed, _with_clocks("%m-%d-%Y"))


def _only_one_way(cells: pl.Series) -> Counts:
    day, month = _both_ways(as_text(cells).str.strip_chars().unique())
    return {"day": (day.is_not_null() & month.is_null()).sum(), "month": (month.is_not_null() & day.is_null()).sum()}


def _day_and_month(table: Table, written: pl.Series) -> pl.Series:
    """Dates like 03-04-2021, if the column as a whole shows which number is the day."""
    day_first, month_first = _both_ways(written)
    doubtful = written.filter(day_first.ne_missing(month_first))
    if doubtful.is_empty():
        return day_first
    only = table.tally(written.name, _only_one_way)
    if bool(only["day"]) == bool(only["month"]):
        raise InputError(
            f"column {written.name!r} has dates such as {doubtful[0]!r} that read as day first and as month first: "
            "settle it with --time-format, for example '%d-%m-%Y %H:%M' or '%m/%d/%Y'"
        )
    return day_first if only["day"] else month_first


def _rare_iso(cell: str | None) -> float | None:
    try:
        return None if cell is None else parse_timestamp(cell)
    except ValueError:
        return None


def _with_clocks(*dates: str) -> list[str]:
    return [date + clock for date in dates for clock in _CLOCKS]


def _parsed(text: pl.Series, formats: Sequence[str]) -> pl.Series:
    """Each cell by the first format that fits it."""
    seconds = pl.Series(dtype=pl.Float64).extend_constant(None, len(text))
    for form in formats:
        if not text.count():
            break
        seconds = seconds.fill_null(_epoch(text.str.to_datetime(form, time_unit="us", strict=False, cache=False)))
        text = text.set(seconds.is_not_null(), None)
    return seconds


def _epoch(instants: pl.Series) -> pl.Series:
    return _divided(instants.dt.epoch("us"), 1_000_000)


def _divided(numbers: pl.Series, divisor: int) -> pl.Series:
    # polars multiplies by the reciprocal, which can differ in the last bit from what the API makes of the same time.
    return pl.Series(numbers.to_numpy() / divisor, nan_to_null=True)
