"""Chooses the columns of an event file or edge list: by name and content under a header, by position without one."""

import re
from collections.abc import Sequence

import polars as pl

from .columns import Columns, find_column, missing_column, usual_columns
from .table import Table
from .times import is_clock

_CALENDAR_FROM = 1e8  # epoch seconds in 1973: weights are smaller, and real dates larger
_DATE = r"^\s*(\d{1,4}[-/.]\d\d?[-/.]\d{2,4}($|[ T,])|\d\d?[ -]\pL{3,}[ -]\d{4}|\pL{3,} \d\d?, \d{4})"
_ACTION = r"(?i)view|click|purchas|buy|cart|like|order|rat(e|ing)|play|watch|listen|read|refund|impression|share"


def choose_columns(table: Table, columns: Columns, required: Sequence[str], optional: Sequence[str]) -> dict[str, str]:
    """Field to column. A column that the user gave to one field is not guessed for another.

    A date whose time of day has a column of its own adds the field "clock".
    """
    names = table.columns
    asked = {field: getattr(columns, field) for field in (*required, *optional)}
    chosen = {field: find_column(names, field, name) for field, name in asked.items() if name is not None}
    free = [name for name in names if name not in (*chosen.values(), *(columns.features or ()))]
    positions = {} if table.named else _by_position(table)
    mapping = {}
    for field in asked:
        if field in chosen:
            column = chosen[field]
        elif table.named:
            column = _by_name(table, names if field == "quantity" else free, field)
        else:
            column = positions[field] if positions.get(field) in free else None
        if column is not None:
            mapping[field] = column
        elif field in required:
            raise missing_column(names, field)
    if "time" in mapping and (clock := _clock_beside(table, mapping["time"], free)):
        mapping["clock"] = clock
    return mapping


def _by_name(table: Table, names: list[str], field: str) -> str | None:
    """Of several columns with usual names, the first whose content fits best."""
    if field in ("order", "quantity"):  # unlike an ID or a number, an object of that name is no fault
        names = [name for name in names if not table.sample(name).str.starts_with("{").all()]
    if find_column(names, field) is None:
        return None
    return max(usual_columns(names, field), key=lambda name: _fit(table, name, field))


def _fit(table: Table, column: str, field: str) -> tuple[bool, ...]:
    sample = table.sample(column)
    if field == "time":
        return _is_calendar(sample), _has_clock(sample) or _median(sample) >= _CALENDAR_FROM, len(sample) > 0
    if field == "type":
        return bool(sample.str.contains(_ACTION).sum() > len(sample) / 10), sample.n_unique() > 1, len(sample) > 0
    # Users may be known in few rows, and visitors stand in for the rest. An item is in most.
    return (table.filled[column] > (len(table) / 2 if field == "item" else 0),)


def _clock_beside(table: Table, date: str, names: list[str]) -> str | None:
    if _has_clock(table.sample(date)) or _median(table.sample(date)) >= _CALENDAR_FROM:
        return None
    clocks = [name for name in names if name != date and is_clock(table.sample(name))]
    if not table.named:
        return next((name for name in clocks if int(name) == int(date) + 1), None)
    usual = [name for name in clocks if re.search(r"(?i)^time.?of.?day$|^hour$", name)]
    return next(iter(usual_columns(clocks, "time") + usual), None)


def _by_position(table: Table) -> dict[str, str]:
    """Only what is evident. The caller asks the user for the rest."""
    first, second, third, fourth = map(table.sample, "1234")
    width = len(table.columns)
    if width < 2 or _has_dates(first) or _has_dates(second):
        return {}
    ends = {"user": "1", "item": "2"}
    if width == 3:
        return ends | {"time": "3"}
    if width != 4:
        return ends
    if _is_calendar(third):
        return ends if _is_calendar(fourth) else ends | {"time": "3"}
    if _is_calendar(fourth) or (_median(fourth) > _median(third) and fourth.n_unique() > third.n_unique()):
        number = "rating" if table.separator == "::" else "value"  # only MovieLens and its imitators write `::`
        return ends | {"time": "4"} | ({number: "3"} if third.str.contains(r"^[-\d.,]+$").any() else {})
    return ends


def _has_dates(cells: pl.Series) -> bool:
    return bool(cells.str.contains(_DATE).sum() > len(cells) / 2) and not is_clock(cells)


def _has_clock(cells: pl.Series) -> bool:
    """Whether some date has a time of day other than midnight."""
    return bool((cells.str.contains(r"\d[ T,]+\d\d?:\d\d") & ~cells.str.contains(r"[ T]0?0:00(:00(\.0+)?)?$")).any())


def _is_calendar(cells: pl.Series) -> bool:
    compact = len(cells) > 0 and cells.str.contains(r"^(19|20)\d\d[01]\d[0-3]\d$").all()
    return compact or _has_dates(cells) or _median(cells) >= _CALENDAR_FROM


def _median(cells: pl.Series) -> float:
    median = cells.str.strip_chars().str.replace(",", ".", literal=True).cast(pl.Float64, strict=False).median()
    return median if isinstance(median, float) else 0.0
