"""Chooses the columns of an event file or edge list: by name under a header, by position without one."""

from collections.abc import Sequence

import polars as pl

from .cells import as_numbers
from .columns import Columns, find_column, missing_column
from .table import Table

_CALENDAR_FROM = 1e8  # epoch seconds in 1973: weights are smaller, and real dates larger


def choose_columns(table: Table, columns: Columns, required: Sequence[str], optional: Sequence[str]) -> dict[str, str]:
    """Field to column. A column that the user gave to one field is not guessed for another."""
    names = table.frame.columns
    asked = {field: getattr(columns, field) for field in (*required, *optional)}
    chosen = {field: find_column(names, field, name) for field, name in asked.items() if name is not None}
    free = [name for name in names if name not in (*chosen.values(), *(columns.features or ()))]
    positions = {} if table.named else _by_position(table.frame)
    mapping = {}
    for field in asked:
        if field in chosen:
            column = chosen[field]
        elif table.named:
            column = find_column(free, field)
        else:
            column = positions[field] if positions.get(field) in free else None
        if column is not None:
            mapping[field] = column
        elif field in required:
            raise missing_column(names, field)
    return mapping


def _by_position(frame: pl.DataFrame) -> dict[str, str]:
    """Only what is evident. The caller asks the user for the rest."""
    sample = frame.gather_every(max(1, frame.height // 1000))
    if frame.width < 2 or _has_dates(sample["1"]) or _has_dates(sample["2"]):
        return {}
    ends = {"user": "1", "item": "2"}
    if frame.width == 3:
        return ends | {"time": "3"}
    if frame.width != 4:
        return ends
    third, fourth = sample["3"], sample["4"]
    if _is_calendar(third):
        return ends if _is_calendar(fourth) else ends | {"time": "3"}
    if _is_calendar(fourth) or (_median(fourth) > _median(third) and fourth.n_unique() > third.n_unique()):
        return ends | {"time": "4"} | ({"value": "3"} if as_numbers(third).count() else {})
    return ends


def _has_dates(cells: pl.Series) -> bool:
    return bool(cells.str.contains(r"^\d{1,4}[-/.]\d\d?[-/.]\d{2,4}($|[ T])").sum() > len(cells) / 2)


def _is_calendar(cells: pl.Series) -> bool:
    return _has_dates(cells) or _median(cells) >= _CALENDAR_FROM


def _median(cells: pl.Series) -> float:
    median = as_numbers(cells).median()
    return median if isinstance(median, float) else 0.0
