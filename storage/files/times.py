"""A column of times as epoch seconds: the rules of `parse_timestamp`, and the dates that spreadsheets write."""

import time
from collections.abc import Sequence

import polars as pl

from .. import limits
from ..errors import InputError
from ..timestamps import parse_timestamp
from .cells import Cells, as_numbers, as_text

_ISO = ("%Y-%m-%dT%H:%M:%S%.f%#z", "%Y-%m-%d %H:%M:%S%.f", "%Y-%m-%dT%H:%M:%S%.f", "%Y-%m-%d %H:%M:%S%.f%#z")
_CLOCKS = ("", " %H:%M", " %H:%M:%S%.f", " %I:%M %p", " %I:%M:%S %p", " %H:%M:%S%.f UTC")
_SPREADSHEET_DAYS = (36_526, 51_136)  # the years 2000 to 2039
_PLAIN_DATES = ("%Y-%m-%d", "%d %B %Y", "%d-%B-%Y", "%B %d, %Y")


def read_times(cells: Cells, column: str, time_format: str | None) -> pl.Series:
    """Float64 epoch seconds. Times that are missing, unreadable, before 1970 or in the future make bad rows."""
    written = cells.table.frame[column]
    expected = "must be epoch seconds, epoch milliseconds or a date that reads without --time-format"
    if written.dtype in (pl.Datetime, pl.Date):
        seconds = _epoch(written)
    elif time_format not in (None, "%s"):
        expected = f"does not match --time-format {time_format!r}"
        seconds = _formatted(as_text(written).str.strip_chars(), str(time_format))
    else:
        numbers = as_numbers(written)
        if time_format is None:
            _refuse_numeric_dates(numbers, column)
        too_large = ~(numbers.abs() < limits.TIMESTAMP_BELOW)
        cells.refuse(too_large, "time", column, "is out of range for epoch seconds or milliseconds")
        seconds = _divided(numbers, 1000).zip_with(numbers >= limits.MILLISECONDS_FROM, numbers)
        if seconds.null_count() > written.null_count():
            seconds = seconds.fill_null(_dates(as_text(written).set(numbers.is_not_null(), None).str.strip_chars()))
    cells.refuse(written.is_null(), "time", column, "is empty")
    cells.refuse(seconds.is_null(), "time", column, expected)
    cells.refuse(seconds < 0, "time", column, "is before 1970")
    cells.refuse(seconds > time.time() + limits.FUTURE_SECONDS, "time", column, "is in the future")
    return seconds


def _refuse_numeric_dates(numbers: pl.Series, column: str) -> None:
    """Dates written as numbers would pass for seconds in 1970."""
    if not numbers.count():
        return
    if numbers.is_between(*_SPREADSHEET_DAYS).all():
        raise InputError(
            f"column {column!r} reads as a spreadsheet's day numbers and as seconds ({numbers.drop_nulls()[0]:g}): "
            "save it as ISO 8601 dates, or settle it with --time-format '%s'"
        )
    if numbers.is_between(19700101, 21000101).all():
        text = numbers.drop_nulls().cast(pl.Int64).cast(pl.String)
        if not text.str.to_date("%Y%m%d", strict=False).has_nulls():
            raise InputError(
                f"column {column!r} reads as dates and as epoch seconds ({text[0]}): "
                "settle it with --time-format '%Y%m%d' or --time-format '%s'"
            )


def _formatted(text: pl.Series, time_format: str) -> pl.Series:
    try:
        # Python writes a fraction of a second as `.%f`, and polars as `%.f`.
        return _parsed(text, [time_format.replace(".%f", "%.f")])
    except pl.exceptions.PolarsError as error:
        raise InputError(f"cannot use --time-format {time_format!r}: {str(error).splitlines()[0]}") from None


def _dates(text: pl.Series) -> pl.Series:
    seconds = _parsed(text, _ISO)
    rest = text.filter(seconds.is_null()).drop_nulls().unique(maintain_order=True)
    if rest.is_empty():
        return seconds
    dashed = rest.str.replace(r"^(\d+)[/.](\d+)[/.](\d+),?", "${1}-${2}-${3}")
    found = _parsed(dashed.set(dashed.str.contains(r"^\d\d?-\d\d?-"), None), _with_clocks(*_PLAIN_DATES))
    found = found.fill_null(_day_and_month(dashed, rest))
    rare = [_rare_iso(cell) for cell in rest.set(found.is_not_null(), None)]
    found = found.fill_null(pl.Series(rare, dtype=pl.Float64))
    return seconds.fill_null(text.replace_strict(rest, found, default=None, return_dtype=pl.Float64))


def _day_and_month(dashed: pl.Series, written: pl.Series) -> pl.Series:
    """Dates like 03-04-2021, if the column as a whole shows which number is the day."""
    dashed = dashed.set(~dashed.str.contains(r"^\d\d?-\d\d?-\d{4}"), None)
    day_first, month_first = _parsed(dashed, _with_clocks("%d-%m-%Y")), _parsed(dashed, _with_clocks("%m-%d-%Y"))
    only_day = (day_first.is_not_null() & month_first.is_null()).any()
    only_month = (month_first.is_not_null() & day_first.is_null()).any()
    if only_day != only_month:
        return day_first if only_day else month_first
    doubtful = written.filter(day_first.ne_missing(month_first))
    if len(doubtful):
        raise InputError(
            f"column {written.name!r} has dates such as {doubtful[0]!r} that read as day first and as month first: "
            "settle it with --time-format, for example '%d-%m-%Y %H:%M' or '%m/%d/%Y'"
        )
    return day_first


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
