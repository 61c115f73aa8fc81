"""Item metadata, availability and the filters over them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, NamedTuple

import msgspec
import numpy as np

from .. import limits
from ..compute.arrays import Bytes, Ints, Mask, Rows, grown
from ..ids import Ids
from ..log.records import Item
from .terms import Condition, Terms, attribute_terms, category_keys

SHOWN, HIDDEN, DELETED = 0, 1, 2

LISTING = np.dtype([("topics", "u8"), ("since", "f8"), ("first_term", "i4"), ("terms", "i2"), ("listed", "?")])
"""An item's row. `topics` has two bits set for each category, so that kernels can compare categories.
`since` is when it was first listed, or 0 if that is unknown.
"""

PLACEHOLDERS = "(not set)", "(other)", "(none)", "undefined", "[object Object]"
"""What analytics tools and broken tracking code send where there is no item."""

_NEWEST = 256
_SELECTIONS = 128
_SLACK = 4_096  # replaced terms that are not worth a sweep
_encode, _decode = msgspec.msgpack.Encoder().encode, msgspec.msgpack.Decoder(Item).decode


class _Titled(msgspec.Struct):
    title: str | None = None


_decode_title = msgspec.msgpack.Decoder(_Titled).decode


class Selection(NamedTuple):
    """The items that pass a filter, until the catalogue's `edition` changes."""

    mask: Mask
    items: Ints | None  # None where all pass but some: `mask` then also covers rows that are not in use yet

    def narrowed(self, mask: Mask) -> Selection:
        return Selection(self.mask & mask, None if self.items is None else self.items[mask[self.items]])


def _status(item: Item) -> int:
    return SHOWN if item.shown else HIDDEN


def _without_stock(item: Item) -> bytes:
    return _encode(msgspec.structs.replace(item, available=None, hidden=None))


def merged_attributes(old: Item | None, update: Item) -> dict[str, Any]:
    """Writers refuse a result that is over the limit. Two of them can pass it together, and then it is cut."""
    both = ((old and old.attributes) or {}) | (update.attributes or {})
    return {name: value for name, value in both.items() if value is not None}


@dataclass
class Catalogue:
    """Indexed by the graph's item rows."""

    listings: Rows = field(default_factory=lambda: np.zeros(0, LISTING))
    status: Bytes = field(default_factory=lambda: np.zeros(0, np.uint8))  # apart, since a query reads thousands
    metadata: dict[int, bytes] = field(default_factory=dict)
    terms: Terms = field(default_factory=Terms)
    deleted: int = 0

    def __post_init__(self) -> None:
        self._selections: dict[str, Selection] = {}
        self.edition = 0  # rises with each change but one of stock, so that what is derived can be kept until then
        self._find_newest()

    def _find_newest(self) -> None:
        self.newest: Ints = np.fromiter(islice(reversed(self.metadata), _NEWEST), np.int32)  # by first listing

    def reserve(self, items: int) -> None:
        if items > len(self.listings):
            self.listings, self.status = grown(self.listings, items), grown(self.status, items)
            self._changed()

    def _changed(self) -> None:
        self._find_newest()
        self._selections.clear()
        self.edition += 1

    def hide_placeholders(self, items: Ids) -> None:
        """Their events are kept, but they are in no list until they are listed."""
        for row in map(items.find, PLACEHOLDERS):
            if row >= 0 and self.status[row] == SHOWN and row not in self.metadata:
                self.status[row] = HIDDEN

    def shown(self, rows: Any) -> Mask:
        """Which of these items may be in a list: those neither hidden nor deleted."""
        shown: Mask = self.status[rows] == SHOWN
        return shown

    def present(self, rows: Any) -> Mask:
        """Which of these items are not deleted."""
        present: Mask = self.status[rows] != DELETED
        return present

    def get(self, row: int) -> Item | None:
        return _decode(self.metadata[row]) if row in self.metadata else None

    def title(self, row: int) -> str | None:
        return _decode_title(self.metadata[row]).title if row in self.metadata else None

    def upsert(self, rows: Iterable[int], updates: Iterable[Item], merge: bool = False, at: float = 0.0) -> list[int]:
        """A field that is None stays as it was. With `merge`, so do the attributes that an update does not name.

        Returns the rows in which more than the stock has changed.
        """
        if self.terms.used > 2 * self.terms.live + _SLACK:
            self.terms, moved = self.terms.without_gaps()
            self.listings["first_term"] = moved[self.listings["first_term"]]
        changed = self._updated(rows, updates, merge)
        terms: list[tuple[int, float, int]] = []
        for row, update in changed.items():
            self._drop_terms(row)
            first, topics = len(terms), 0
            for key in dict.fromkeys(key for category in update.categories or () for key in category_keys(category)):
                topics |= 1 << key % 64 | 1 << (key >> 6) % 64
                terms.append((key, 0.0, row))
            for name, value in (update.attributes or {}).items():
                terms += [(*found, row) for found in attribute_terms(name, value)] if value is not None else ()
            since = self.listings[row]["since"] if self.listings[row]["listed"] else at
            self.listings[row] = topics, since, self.terms.used + first, len(terms) - first, True
            self.status[row] = _status(update)
        self.terms.add(terms)
        if changed:
            self._changed()
        return list(changed)

    def _updated(self, rows: Iterable[int], updates: Iterable[Item], merge: bool) -> dict[int, Item]:
        """Store the metadata, and return the items in which more than the stock has changed."""
        changed = {}
        for row, update in zip(rows, updates, strict=True):
            old = self.get(row)
            if update.tags:
                names = dict.fromkeys([*(update.categories or (old and old.categories) or ()), *update.tags])
                update = msgspec.structs.replace(update, categories=list(names)[: limits.CATEGORIES], tags=None)
            if merge and update.attributes is not None:
                kept = islice(merged_attributes(old, update).items(), limits.ATTRIBUTES)
                update = msgspec.structs.replace(update, attributes=dict(kept))
            if old:
                given = {name: value for name, value in msgspec.structs.asdict(update).items() if value is not None}
                update = msgspec.structs.replace(old, **given)
            self.metadata[row] = _encode(update)
            if old and _without_stock(old) == _without_stock(update) and row not in changed:
                self.status[row] = _status(update)
            else:
                changed[row] = update
        return changed

    def delete(self, row: int) -> None:
        """The item stays deleted whatever events follow, until it is upserted again."""
        self._drop_terms(row)
        self.metadata.pop(row, None)
        self.listings[row], self.status[row] = (0, 0.0, 0, 0, False), DELETED
        self.deleted += 1
        self._changed()

    def _drop_terms(self, row: int) -> None:
        _, _, first, count, _ = self.listings[row].item()
        self.deleted -= int(self.status[row] == DELETED)
        self.terms.drop(first, count)

    def select(self, every: list[Condition], none: Sequence[Condition] = (), listed_only: bool = False) -> Selection:
        """The items that meet `every` condition of one list and `none` of another. The last few answers are kept."""
        key = repr((every, none, listed_only))  # as tuples, a filter on true would equal one on 1
        selection = self._selections.pop(key, None) or self._select(every, none, listed_only)
        self._selections[key] = selection
        if len(self._selections) > _SELECTIONS:
            del self._selections[next(iter(self._selections))]
        return selection

    def _select(self, every: list[Condition], none: Sequence[Condition], listed_only: bool) -> Selection:
        passing = self.listings["listed"].copy() if listed_only else np.ones(len(self.listings), np.bool_)
        for condition in every:
            matching = np.zeros_like(passing)
            matching[self.terms.items_meeting(condition)] = True
            passing &= matching
        for condition in none:
            passing[self.terms.items_meeting(condition)] = False
        return Selection(passing, np.flatnonzero(passing).astype(np.int32) if every or listed_only else None)

    def renumbered(self, kept: Ints, numbers: Ints) -> Catalogue:
        """For a graph whose items are the rows `kept` of this one; `numbers` maps old rows to new."""
        (terms, moved), listings = self.terms.without_gaps(numbers), self.listings[kept]
        listings["first_term"] = moved[listings["first_term"]]
        metadata = dict(zip(numbers[list(self.metadata)].tolist(), self.metadata.values(), strict=True))
        return Catalogue(listings, self.status[kept], metadata, terms, self.deleted)
