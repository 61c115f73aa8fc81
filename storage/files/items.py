"""Reads a catalogue: one item a row, with every column that has no other meaning kept as an attribute."""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypedDict

import msgspec
import polars as pl

from .. import limits
from .cells import NO_VALUE, Cells, as_numbers, as_text
from .columns import find_column, missing_column, usual_columns
from .table import read_table

Attribute = str | float | bool

# No leading zeros and at most 15 digits before the point, so that codes such as 007 and long IDs stay text.
_NUMBER = r"^-?(0|[1-9]\d{0,14})([.,]\d+)?([eE][-+]\d\d?)?$"


class ItemRow(TypedDict):
    item: str
    title: str | None
    categories: list[str]
    attributes: dict[str, Attribute]
    available: bool


@dataclass(frozen=True)
class ItemFile:
    items: list[ItemRow]  # in the file's order
    mapping: dict[str, str]  # field to columns, for showing


def read_items(path: Path | str, item_column: str | None = None) -> ItemFile:
    """Raises InputError for the first bad row."""
    table = read_table(path)
    chosen = _choose_columns(table.frame.columns, item_column)
    cells = Cells(table)
    items = [
        ItemRow(item=item, title=None, categories=[], attributes={}, available=True)
        for item in cells.text("item", chosen["item"][0])
    ]
    readers = {"title": _add_title, "available": _add_available, "categories": _add_categories}
    for field, columns in chosen.items():
        for column in columns if field != "item" else ():
            readers.get(field, _add_attributes)(items, cells, column)
    cells.settle(skip_bad=False)
    return ItemFile(items, {field: ", ".join(columns) for field, columns in chosen.items() if columns})


def _choose_columns(names: list[str], item_column: str | None) -> dict[str, list[str]]:
    item = find_column(names, "catalogue item", item_column)
    if item is None:
        raise missing_column(names, "item")
    free = [name for name in names if name != item]
    chosen = {
        "item": [item],
        "title": usual_columns(free, "title")[:1],
        "categories": [name for name in free if usual_columns([name], "categories")],
        "available": usual_columns(free, "available")[:1],
    }
    taken = {name for columns in chosen.values() for name in columns}
    return chosen | {"attributes": [name for name in names if name not in taken]}


def _add_title(items: list[ItemRow], cells: Cells, column: str) -> None:
    titles = as_text(cells.table.frame[column])
    cells.refuse(titles.str.len_chars() > limits.TITLE_LENGTH, "title", column, _too_long(limits.TITLE_LENGTH))
    for item, title in zip(items, titles, strict=True):
        item["title"] = title or None


def _add_available(items: list[ItemRow], cells: Cells, column: str) -> None:
    for item, flag in zip(items, cells.flag("available", column), strict=True):
        item["available"] = flag != 0


def _add_categories(items: list[ItemRow], cells: Cells, column: str) -> None:
    written = cells.table.frame[column]
    split = _splitter(written)
    longest = []
    for item, cell in zip(items, written.to_list() if written.dtype.is_nested() else as_text(written), strict=True):
        names = [str(name).strip() for name in (split(cell) if cell else ()) if name is not None]
        item["categories"] = list(dict.fromkeys([*item["categories"], *filter(None, names)]))
        longest.append(max(map(len, names), default=0))
    counts = pl.Series([len(item["categories"]) for item in items])
    cells.refuse(counts > limits.CATEGORIES, "categories", column, f"are more than {limits.CATEGORIES}")
    cells.refuse(pl.Series(longest) > limits.ID_LENGTH, "a category", column, _too_long(limits.ID_LENGTH))


def _splitter(written: pl.Series) -> Callable[[Any], list[Any]]:
    """How this column lists several categories in a cell."""
    if written.dtype.is_nested():
        return list
    text = as_text(written)
    if text.str.contains("|", literal=True).any():
        separator = r"\|"
    elif written.name.endswith(":token_seq") or _lists_words(text):
        separator = r"\s"
    else:
        separator = r"[|,;]" if _is_plural(written.name) else r"\|"
    return lambda cell: found if isinstance(found := _json(cell), list) else re.split(separator, cell)


def _is_plural(column: str) -> bool:
    return column.lower().endswith(("categories", "genres", "tags"))


def _lists_words(text: pl.Series) -> bool:
    """True of "Action Comedy" where nearly every word is also a whole cell somewhere; false of "Home Office"."""
    if not _is_plural(text.name) or text.str.contains("[,;]").any():
        return False
    words = text.drop_nulls().str.split(" ").explode()
    return bool(words.is_in(text.drop_nulls().unique().implode()).sum() > 0.9 * len(words))


def _add_attributes(items: list[ItemRow], cells: Cells, column: str) -> None:
    """A column named `attributes` holds an object a row. Any other column is one attribute."""
    written = cells.table.frame[column]
    if usual_columns([column], "attributes"):
        found = [_json(cell) if isinstance(cell, str) else cell for cell in written.to_list()]
        objects = [cell if isinstance(cell, dict) else {column: cell} for cell in found]
    else:
        objects = [{column: value} for value in _typed(written)]
    longest = []
    for item, values in zip(items, objects, strict=True):
        attributes = {name: kept for name, value in values.items() if (kept := _attribute(value)) is not None}
        item["attributes"].update(attributes)
        longest.append(max((len(value) for value in attributes.values() if isinstance(value, str)), default=0))
    cells.refuse(pl.Series(longest) > limits.ATTRIBUTE_LENGTH, "attribute", column, _too_long(limits.ATTRIBUTE_LENGTH))
    counts = pl.Series([len(item["attributes"]) for item in items])
    cells.refuse(counts > limits.ATTRIBUTES, "attribute", column, f"is past the limit of {limits.ATTRIBUTES} an item")


def _typed(written: pl.Series) -> list[Any]:
    """A cell that is written as a number, true or false becomes one, unless its column also holds codes or words."""
    if written.dtype != pl.String:
        return written.to_list()
    if written.str.to_lowercase().is_in(["true", "false"]).all():
        return (written.str.to_lowercase() == "true").to_list()
    given = written.set(written.is_in([*NO_VALUE, "NaN"]), None)
    numbers = as_numbers(given.set(~given.str.contains(_NUMBER), None))
    codes = given.filter(numbers.is_null()).str.contains(r"^\d+$").any()
    # A few cells such as "unknown" must not turn a column of years into text, which range filters would miss.
    if codes or numbers.count() < max(1, 0.95 * given.count()):
        return written.to_list()
    return [cell if number is None else number for cell, number in zip(given, numbers, strict=True)]


def _attribute(value: Any) -> Attribute | None:
    if value is None or isinstance(value, str | bool):
        return None if value == "" else value
    if isinstance(value, list | dict):
        return msgspec.json.encode(value).decode()
    if isinstance(value, int) and abs(value) > 2**53:
        return str(value)
    try:
        return float(value) if math.isfinite(value) else None
    except TypeError:
        return str(value)


def _json(cell: str) -> Any:
    """The list or object that a cell spells, or else the cell."""
    try:
        return msgspec.json.decode(cell) if cell.startswith(("[", "{")) else cell
    except (msgspec.DecodeError, RecursionError):
        return cell


def _too_long(limit: int) -> str:
    return f"is longer than {limit} characters"
