"""Gives a table of events a column for each nested value that is needed, and a row for each entry of its item list."""

from collections.abc import Iterator
from dataclasses import astuple, replace
from typing import Any

import polars as pl

from .columns import Columns, usual_columns
from .json_lines import columns_of, parsed
from .table import FAULT, HIDDEN, NOT_TEXT, Table

_DEPTH = 4
_IN_LIST = f"{HIDDEN}in list"
PLACE = f"{HIDDEN}place"  # of an entry in its list, from 0
_FIELDS = "user", "visitor", "item", "time", "rating", "quantity", "order"

Keys = tuple[str | None, ...]
"""The way to a value: keys of objects, and None for each entry of a list."""


def unnested(table: Table, columns: Columns) -> tuple[Table, Columns]:
    """The table itself, unless its user or item is nested. New columns have names such as `items.item_id`."""
    paths = {_name(keys): keys for name in table.columns for keys in _paths(table, name)}
    nested = {str(keys[0]) for keys in paths.values()}
    flat = [name for name in table.columns if name not in nested]
    asked = {name for name in astuple(columns) if isinstance(name, str)}
    has_item = columns.item or usual_columns(flat, "item")
    if not paths or (not asked & paths.keys() and has_item and (columns.user or usual_columns(flat, "user"))):
        return table, columns
    lists = [name for name, keys in paths.items() if keys[-1] is None]
    items = usual_columns(flat, "item") + usual_columns(paths, "item") + usual_columns(lists, "item list")
    item = columns.item or next(iter(items), None)
    # Segment's calls have one product or a list of them, so an item may be in either of two places.
    places = [item or ""] if columns.item or item not in paths else [name for name in items if name in paths]
    entries = next(filter(None, (_list_in(paths.get(name, ())) for name in places)), ())
    listed = next((name for name in places if entries and _list_in(paths[name]) == entries), None)
    single = next((name for name in places if name in paths and None not in paths[name]), None)
    item = listed or item
    usual = {name for field in _FIELDS for name in usual_columns(paths, field)} | asked | {item}
    wanted = {name: keys for name, keys in paths.items() if name in usual and _list_in(keys) in ((), entries)}
    result = replace(table)
    for block in table.blocks():
        rows = _expanded(block, wanted, entries)
        if listed and single:
            rows = rows.with_columns(rows[listed].fill_null(rows[single]))
        if item in paths:
            empty = rows[item].is_null() & ~rows[_IN_LIST]
            empty = empty & rows[FAULT].is_null() if FAULT in rows.columns else empty
            table.report.count(f"Rows with nothing in {_name(entries) or item!r} left out", int(empty.sum()))
            rows = rows.filter(~empty)
        result.add(rows.drop(_IN_LIST, *nested - asked - wanted.keys() - {"features"}))
    return result, replace(columns, item=item)


def _paths(table: Table, column: str) -> list[Keys]:
    """The ways to the values in a column of lists or objects. There is at most one list on a way."""
    samples = [cells for cells in table.samples(column) if cells.dtype.is_nested() or cells.dtype == pl.String]
    if not all(cells.dtype.is_nested() or cells.str.contains(r"^[\[{]").all() for cells in samples):
        return []
    values = [parsed(cell) for cells in samples for cell in cells.to_list()]
    if any(isinstance(value, str) for value in values):
        return []
    return list(dict.fromkeys(keys for value in values for keys in _walk(value, (column,))))


def _walk(value: Any, keys: Keys) -> Iterator[Keys]:
    if not isinstance(value, list | dict):
        yield from [keys] if value is not None else ()
    elif len(keys) <= _DEPTH and not (isinstance(value, list) and None in keys):
        for key, inner in value.items() if isinstance(value, dict) else ((None, entry) for entry in value[:20]):
            yield from _walk(inner, (*keys, key))


def _name(keys: Keys) -> str:
    return ".".join(key for key in keys if key is not None)


def _list_in(keys: Keys) -> Keys:
    """The way to the list on this way, or none."""
    return keys[: keys.index(None)] if None in keys else ()


def _expanded(block: pl.DataFrame, wanted: dict[str, Keys], entries: Keys) -> pl.DataFrame:
    """With the `wanted` columns, and a row for each of the `entries`. A row that has none stays as one."""
    roots = {str(keys[0]): block[str(keys[0])].to_list() for keys in wanted.values()}
    values = [dict(zip(roots, map(parsed, cells), strict=True)) for cells in zip(*roots.values(), strict=True)]
    rows: list[tuple[int, Any]] = []
    places: list[int] = []
    for row, value in enumerate(values):
        found = _at(value, entries) if entries else None
        found = found or [None] if isinstance(found, list) else [found]
        rows += [(row, entry) for entry in found]
        places += range(len(found))
    columns = [pl.Series(_IN_LIST, [entry is not None for _, entry in rows]), pl.Series(PLACE, places, pl.UInt32)]
    for name, keys in wanted.items():
        inside = keys[len(entries) + 1 :] if None in keys else None
        columns += columns_of(name, [_at(values[row], keys) if inside is None else _at(e, inside) for row, e in rows])
    block = block.drop([NOT_TEXT + name for name in wanted], strict=False)
    return block[pl.Series([row for row, _ in rows], dtype=pl.UInt32)].with_columns(columns)


def _at(value: Any, keys: Keys) -> Any:
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value
