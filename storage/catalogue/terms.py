"""The categories and attributes of all items, as terms that filters look up."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import msgspec
import numpy as np
from xxhash import xxh3_64_intdigest

from .. import limits
from ..compute.arrays import Ints, Longs, Rows, grown
from ..log.records import Attribute
from ..timestamps import iso_seconds

_TERM = np.dtype([("key", "u8"), ("number", "f8"), ("item", "i4")])
_UNINDEXED = 16_384  # the most new terms that a look-up scans
_encode = msgspec.msgpack.Encoder().encode


class Condition(NamedTuple):
    """An attribute, or with `name` None a category, is one of `values`, or else a number from `low` to `high`.

    A list meets it if any entry does. With `dates`, the bounds are epoch seconds, and the attribute is an ISO date.
    """

    name: str | None
    values: tuple[Attribute, ...] = ()
    low: float = -np.inf
    high: float = np.inf
    dates: bool = False


def term(name: str | None, value: Attribute) -> tuple[int, float]:
    """Numbers share their attribute's key, so that ranges can be compared. Other values are part of the key."""
    if isinstance(value, str | bool):
        return xxh3_64_intdigest(_encode((name, value))), 0.0
    return xxh3_64_intdigest(_encode(name)), value


def category_keys(category: str) -> list[int]:
    """Those of a path such as `Home > Cups` are the keys of `Home` and of `Home > Cups`, however it is spaced."""
    levels = _levels(category)
    depths = [*range(1, min(len(levels), limits.CATEGORY_DEPTH)), len(levels)]
    return [term(None, " > ".join(levels[:depth]))[0] for depth in depths]


def _levels(category: str) -> list[str]:
    levels = [level.strip() for level in category.split(">")] if ">" in category else []
    return levels if levels and all(levels) else [category]


def attribute_terms(name: str, value: Attribute | list[Attribute]) -> Iterator[tuple[int, float]]:
    """One for each entry, and a second for one that is a date."""
    for entry in value if isinstance(value, list) else (value,):
        yield term(name, entry)
        if isinstance(entry, str) and (seconds := iso_seconds(entry)) is not None:
            yield _date_key(name), seconds


def _date_key(name: str | None) -> int:
    return xxh3_64_intdigest(_encode([name]))


@dataclass
class Terms:
    """An item's terms are consecutive rows. Those that are dropped stay as gaps, with key 0."""

    rows: Rows = field(default_factory=lambda: np.zeros(0, _TERM))
    used: int = 0
    live: int = 0

    def __post_init__(self) -> None:
        self._keys, self._by_key = np.zeros(0, np.uint64), np.zeros(0, np.int32)
        self._index()

    def add(self, terms: list[tuple[int, float, int]]) -> None:
        """Each is a `term` and its item."""
        self.rows = grown(self.rows, self.used + len(terms))
        self.rows[self.used : self.used + len(terms)] = terms
        self.used += len(terms)
        self.live += len(terms)

    def drop(self, first: int, count: int) -> None:
        self.rows["key"][first : first + count] = 0
        self.live -= count

    def without_gaps(self, numbers: Ints | None = None) -> tuple[Terms, Longs]:
        """The live terms, with their items renumbered if `numbers` is given, and where each row has moved to."""
        live = self.rows["key"][: self.used] != 0
        rows = self.rows[: self.used][live]
        if numbers is not None:
            rows["item"] = numbers[rows["item"]]
        return Terms(rows, len(rows), len(rows)), np.append(0, np.cumsum(live))

    def items_meeting(self, condition: Condition) -> Ints:
        """In no order, and with repeats. The time goes with the terms of the keys asked for, not with all terms."""
        name, values, low, high, dates = condition
        numeric = _date_key(name) if dates else term(name, 0.0)[0]
        wanted = [(category_keys(str(value))[-1], 0.0) if name is None else term(name, value) for value in values]
        found = self._with_keys(np.array(list({key for key, _ in wanted} or {numeric}), np.uint64))
        if values:
            numbers = [number for key, number in wanted if key == numeric]
            found = found[(found["key"] != numeric) | np.isin(found["number"], numbers)] if numbers else found
        else:
            found = found[(found["number"] >= low) & (found["number"] <= high)]
        return found["item"]

    def _with_keys(self, keys: Rows) -> Rows:
        if self.used - len(self._keys) > _UNINDEXED:
            self._index()
        runs = zip(self._keys.searchsorted(keys).tolist(), self._keys.searchsorted(keys, "right").tolist(), strict=True)
        new = len(self._keys) + np.flatnonzero(np.isin(self.rows["key"][len(self._keys) : self.used], keys))
        found = self.rows.take(np.concatenate([new, *(self._by_key[start:stop] for start, stop in runs)]))
        return found.compress(found["key"] != 0)

    def _index(self) -> None:
        first = len(self._keys)
        order = self.rows["key"][first : self.used].argsort()
        keys = self.rows["key"][first + order]
        places = self._keys.searchsorted(keys)
        self._keys, self._by_key = np.insert(self._keys, places, keys), np.insert(self._by_key, places, first + order)
