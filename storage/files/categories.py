"""How a column of a catalogue lists an item's categories."""

import re
from collections.abc import Callable
from typing import Any

import polars as pl

from .. import limits
from .attributes import cut
from .cells import as_text
from .columns import names_categories
from .json_lines import listed
from .table import Counts, Table

_NONE = "", "(no genres listed)", "(not set)", "NULL", r"\N"


def holds_categories(table: Table, column: str) -> bool:
    """By its name, or because most of its cells are paths such as `Home > Cups`."""
    sample = table.sample(column)
    return names_categories(column) or sample.str.contains(r"^[^<>]{1,80}( > [^<>]{1,80})+$").sum() > len(sample) / 2


def category_reader(table: Table, column: str) -> Callable[[pl.Series], list[list[str]]]:
    separator = re.compile(_separator(table, column))

    def names(cell: Any) -> list[str]:
        found = listed(cell)
        entries = separator.split(found) if isinstance(found, str) else found if isinstance(found, list) else [found]
        return [cut(name, limits.ID_LENGTH, table.report) for name in map(_name, entries) if name not in _NONE]

    def read(cells: pl.Series) -> list[list[str]]:
        if cells.dtype.is_nested():
            return [names(cell) for cell in cells.to_list()]
        text = as_text(cells)
        distinct = {cell: names(cell) for cell in text.unique()}
        return [distinct[cell] for cell in text.to_list()]

    return read


def _name(entry: Any) -> str:
    """A list within the list is a path, and an object has a name."""
    if isinstance(entry, list):
        return " > ".join(filter(None, map(_name, entry)))
    if isinstance(entry, dict):
        return _name(entry.get("name"))
    return "" if entry is None else str(entry).strip()


def _separator(table: Table, column: str) -> str:
    marks = table.tally(column, _marks, text_only=True)
    if marks["|"]:
        return r"\|"
    plural = column.lower().endswith(("categories", "genres", "tags"))
    if column.endswith(":token_seq") or (plural and not marks[","] and _lists_words(table, column)):
        return r"\s"
    return r"[|,;]" if plural else r"\|"


def _marks(cells: pl.Series) -> Counts:
    return {"|": cells.str.contains("|", literal=True).sum(), ",": cells.str.contains("[,;]").sum()}


def _lists_words(table: Table, column: str) -> bool:
    """True of "Action Comedy" where nearly every word is also a whole cell somewhere; false of "Home Office"."""
    words = table.sample(column).str.split(" ").explode()
    whole = table.tally(column, _single_words, text_only=True)
    return sum(word in whole for word in words) > 0.9 * len(words)


def _single_words(cells: pl.Series) -> Counts:
    return dict.fromkeys(cells.filter(~cells.str.contains(" ", literal=True)).unique().head(1_000), 1)
