"""Brings together the rows of each item of a catalogue, in bounded memory: they are split by hash into shares."""

from typing import Any

import msgspec
import polars as pl

from .. import limits
from ..log.records import Item
from .spool import Spool
from .table import Report

_SHARE_BYTES = 8 * 2**20  # of the table, which take about ten times as much as Python objects
_PLACES = 20_000  # in a block of the result


class ItemRow(msgspec.Struct, array_like=True, gc=False):
    """What some rows say of an item."""

    item: str
    place: int = 0  # of its first row
    times: dict[str, float] = {}  # in a table of properties that has times: when each took its value
    title: str | None = None
    categories: list[str] = []
    only_tags: bool = True  # none of the categories is from another kind of column
    in_stock: dict[str, bool] = {}  # by column
    shown: dict[str, bool] = {}
    attributes: dict[str, Any] = {}
    embedding: bytes | None = None


_encode, _decode = msgspec.msgpack.Encoder().encode, msgspec.msgpack.Decoder(ItemRow).decode


class Joiner:
    def __init__(self, size: int) -> None:
        """`size` is that of the table, in bytes."""
        self._rows, self._shares = Spool(), size // _SHARE_BYTES + 1

    def __len__(self) -> int:
        return self._rows.rows

    def add(self, rows: list[ItemRow]) -> None:
        for place, row in enumerate(rows, len(self)):
            row.place = place
        shares = pl.Series([row.item for row in rows], dtype=pl.String).hash() % self._shares
        self._rows.scatter(pl.Series("row", list(map(_encode, rows)), pl.Binary).to_frame(), shares)

    def joined(self, report: Report) -> Spool:
        """For each item: `place`, `item`, `shown`, and `fields` as an encoded Item. Keys ascend with places."""
        items = Spool()
        for share in self._rows.keys:
            found: dict[str, ItemRow] = {}
            for frame in self._rows.frames(share):
                for row in map(_decode, frame["row"].to_list()):
                    if (earlier := found.setdefault(row.item, row)) is not row:
                        _join(earlier, row, report)
            updates = [_update(row, report) for row in found.values()]
            columns = [
                pl.Series("place", [row.place for row in found.values()]),
                pl.Series("item", list(found)),
                pl.Series("shown", [update.shown for update in updates], pl.Boolean),
                pl.Series("fields", list(map(_encode, updates)), pl.Binary),
            ]
            items.scatter(pl.DataFrame(columns), columns[0] // _PLACES)
        report.count("Rows joined to an earlier row of their item", len(self) - items.rows)
        return items


def _join(kept: ItemRow, row: ItemRow, report: Report) -> None:
    """Categories add up, and an item is in stock if any variant is. Of two other values, the later row's counts."""
    outdated = any(time < kept.times.get(name, time) for name, time in row.times.items())
    old, new = ({"title": each.title, **each.shown, **each.attributes} for each in (kept, row))
    for name, value in new.items():
        if value is not None and old.get(name) not in (None, value):
            example = f"{row.item!r} has {str(old[name])[:40]!r} and {str(value)[:40]!r}"
            report.count(f"Rows that disagree on {name!r}, where the later counts", example=example)
    if outdated:
        return
    kept.times |= row.times
    kept.title, kept.embedding = row.title or kept.title, row.embedding or kept.embedding
    kept.categories = list(dict.fromkeys(kept.categories + row.categories))[: limits.CATEGORIES + 1]
    kept.only_tags &= row.only_tags
    for name, in_stock in row.in_stock.items():  # rows with times are a history, not variants
        kept.in_stock[name] = in_stock or (not row.times and kept.in_stock.get(name, False))
    kept.shown |= row.shown
    kept.attributes |= row.attributes


def _update(row: ItemRow, report: Report) -> Item:
    categories = list(dict.fromkeys(row.categories))
    if len(categories) > limits.CATEGORIES:
        report.count(f"Items cut to {limits.CATEGORIES} categories", example=repr(row.item))
    if len(row.attributes) > limits.ATTRIBUTES:
        report.count(f"Items cut to {limits.ATTRIBUTES} attributes", example=repr(row.item))
        row.attributes = dict(list(row.attributes.items())[: limits.ATTRIBUTES])
    names = categories[: limits.CATEGORIES] or None
    return Item(
        row.item,
        row.title,
        categories=None if row.only_tags else names,
        attributes=row.attributes or None,
        available=all(row.in_stock.values()) if row.in_stock else None,
        hidden=not all(row.shown.values()) if row.shown else None,
        tags=names if row.only_tags else None,
        embedding=row.embedding,
    )
