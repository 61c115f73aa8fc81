"""Reads a catalogue. Every column that has no other meaning is an attribute, and an empty cell changes nothing."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import msgspec
import polars as pl

from .. import limits
from ..log.records import Item
from .attributes import attribute_reader, cut, value_of
from .availability import is_flag, is_stock, read_flags
from .categories import category_reader, holds_categories
from .cells import Cells, Known, as_text
from .columns import BY_USUAL_NAMES, Columns, find_column, missing_column, usual_columns
from .joining import ItemRow, Joiner
from .json_lines import parsed
from .sources import Readable, read_table
from .spool import Spool
from .table import FAULT, FILE, LINE, NOT_TEXT, Report, Table, check_width
from .times import read_times

_ROWS = 20_000  # held as Python objects at a time
_decode = msgspec.msgpack.Decoder(Item).decode


@dataclass(frozen=True)
class ItemFile:
    name: str
    digest: str  # of the file's bytes, in hex
    mapping: dict[str, str]  # field to columns, for showing
    encoded: Spool  # as `Joiner.joined` returns it
    samples: dict[str, pl.Series]  # some cells of every column
    report: Report

    def __len__(self) -> int:
        return self.encoded.rows

    def __iter__(self) -> Iterator[Item]:
        """One update for each item, in the order of their first rows. A field that the file does not give is None."""
        for key in sorted(self.encoded.keys):
            yield from map(_decode, pl.concat(self.encoded.frames(key)).sort("place")["fields"].to_list())


def read_items(
    source: Readable, columns: Columns = BY_USUAL_NAMES, skip_bad: bool = False, known: Known | None = None
) -> ItemFile:
    """Of `columns`, the item and the format of times count. Raises InputError for a bad row, unless `skip_bad`."""
    whole = read_table(source)
    item = _item_column(whole, columns.item)
    time = next(iter(usual_columns(whole.columns, "time")), None)
    tables = _by_property(whole, item, time)
    rows = Joiner(whole.spool.size)
    mapping: dict[str, list[str]] = {"item": [item]}
    for table in tables or [whole]:
        reader = _Reader(table, item, time if tables else None, columns.time_format)
        for field, names in reader.chosen.items():
            mapping.setdefault(field, []).extend(names)
        for block in table.blocks():
            for part in block.iter_slices(_ROWS):
                rows.add(reader.read(Cells(table, part), known))
    whole.check(len(rows), skip_bad, "; --skip-bad leaves bad rows out")
    shown = {field: ", ".join(names) for field, names in mapping.items() if names}
    samples = {name: whole.sample(name) for name in whole.columns}
    return ItemFile(whole.name, whole.digest, shown, rows.joined(whole.report), samples, whole.report)


def _item_column(table: Table, chosen: str | None) -> str:
    """Of several columns of IDs, the fullest."""
    if chosen is None and not table.named and _has_titles(table):
        return "1"
    best = find_column(table.columns, "catalogue item", chosen)
    if best is None:
        raise missing_column(table.columns, "item")
    ids = [name for name in usual_columns(table.columns, "catalogue item") if name.lower() not in ("product", "movie")]
    return best if chosen else max([best, *ids], key=table.filled.__getitem__)


def _has_titles(table: Table) -> bool:
    """Whether the second column of a file with no header holds words, as in MovieLens's lists of films."""
    sample = table.sample("2")
    return bool(sample.str.contains(r"\pL").sum() > len(sample) / 2 and sample.str.contains(" ").any())


def _by_property(table: Table, item: str, time: str | None) -> Iterator[Table] | None:
    """A table of item, property and value as one table for each property, with a column of that name."""
    name, value = (find_column(table.columns, field) for field in ("property", "property value"))
    if not name and (name := next((each for each in table.columns if each.lower() == "name"), None)):
        name = name if all(table.sample(each).is_duplicated().any() for each in (item, name)) else None  # or a title
    if not (name and value) or set(table.columns) - {item, name, value, time, "id"}:
        return None
    kept = [item, value, *filter(None, [time]), FILE, LINE, FAULT, NOT_TEXT + item]
    rows = Spool()
    for block in table.blocks():
        cells = Cells(table, block)
        names = cells.text("property", name).str.strip_chars()
        cells.refuse(names.is_in([item, time]), "property", name, "has the name of a column")
        good = cells.good()
        rows.scatter(block[[column for column in kept if column in block.columns]].filter(good), names.filter(good))
        check_width(len(rows.keys))

    def tables() -> Iterator[Table]:
        for key in rows.keys:
            one = replace(table)
            for block in rows.frames(key):
                one.add(block.rename({value: str(key)}))
            yield one

    return tables()


class _Reader:
    def __init__(self, table: Table, item: str, time: str | None, time_format: str | None) -> None:
        self._item, self._time, self._time_format, self._report = item, time, time_format, table.report
        self._free = free = [name for name in table.columns if name not in (item, time)]
        titles, categories = usual_columns(free, "title")[:1], []
        if not table.named and item == "1" and _has_titles(table):
            titles = ["2"]
            categories = ["3"] if free == ["2", "3"] and table.sample("3").str.contains(r"\pL").any() else []
        categories += [name for name in free if name not in titles + categories and holds_categories(table, name)]
        flags = [name for name in free if is_flag(table, name)]
        vectors = usual_columns(free, "embedding")[:1]
        attributes = [name for name in free if name not in titles + categories + flags + vectors]
        self.chosen = {"title": titles, "categories": categories, "available": flags, "attributes": attributes}
        self.chosen["embedding"] = vectors
        self._categories = {name: category_reader(table, name) for name in categories}
        self._attributes = {
            name: attribute_reader(table, name, time_format) for name in attributes if table.filled[name]
        }

    def read(self, cells: Cells, known: Known | None) -> list[ItemRow]:
        """The good rows."""
        items = cells.id("item", self._item, known=known).to_list()
        rows = [ItemRow(item) for item in items]
        if self._time:
            for row, time in _given(rows, read_times(cells, self._time, self._time_format).to_list()):
                row.times = dict.fromkeys(self._free, time)
        for column in self.chosen["title"]:
            for row, title in zip(rows, as_text(cells.frame[column]).to_list(), strict=True):
                row.title = cut(title, limits.TITLE_LENGTH, self._report) if title and title.strip() else None
        for column, categories in self._categories.items():
            tags = bool(usual_columns([column], "tags"))
            for row, names in zip(rows, categories(cells.frame[column]), strict=True):
                row.categories += names
                row.only_tags &= tags or not names
        for column in self.chosen["available"]:
            stock = is_stock(column)
            for row, flag in _given(rows, read_flags(cells, column).to_list()):
                (row.in_stock if stock else row.shown)[column] = flag
        for column in self.chosen["embedding"]:
            for row, vector in zip(rows, cells.vectors("embedding", column, limits.EMBEDDING), strict=True):
                row.embedding = vector.astype("<f4").tobytes() if vector.any() else None
        for column in self._attributes:
            self._add_attributes(rows, cells, column)
        return [row for row, good in zip(rows, cells.good().to_list(), strict=True) if good]

    def _add_attributes(self, rows: list[ItemRow], cells: Cells, column: str) -> None:
        """A column named `attributes` holds an object a row. Any other column is one attribute."""
        if not usual_columns([column], "attributes"):
            name = column[: limits.ID_LENGTH]
            for row, value in _given(rows, self._attributes[column](cells)):
                row.attributes[name] = value
            return
        for row, found in _given(rows, [parsed(cell) for cell in cells.frame[column].to_list()]):
            for name, cell in found.items() if isinstance(found, dict) else [(column, found)]:
                if name and (value := value_of(cell, self._report)) is not None:
                    row.attributes[name[: limits.ID_LENGTH]] = value


def _given(rows: list[ItemRow], values: list[Any]) -> Iterator[tuple[ItemRow, Any]]:
    return ((row, value) for row, value in zip(rows, values, strict=True) if value is not None and value != "")
