"""Every listed item's TF-IDF vector, and for each term a chain of the items that have it.

An item is weighted by the frequencies of terms as they stand when it is listed. Each time that an eighth of the
catalogue has changed, all items are weighted afresh. The result does not depend on how the changes were batched.
"""

from dataclasses import dataclass, field
from itertools import chain, islice
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...storage.catalogue.catalogue import Catalogue
from ...storage.compute.arrays import Floats, Ints, Rows, grown
from ...storage.compute.kernels import inlined, kernel, shared
from ...storage.log.records import Item
from .words import terms_of, unit_vector

OPENING = 12  # terms
SETTLED = 2**31
_UNSHARED = 0.5  # of the weight of a term that no other item has, such as a serial number
_SLICE = 4_096  # items

_ENTRY = np.dtype([("term", "u4"), ("weight", "f4"), ("item", "i4"), ("earlier", "i4"), ("frequency", "f4")])
_SPAN = np.dtype([("first", "i4"), ("length", "i4")])
_CHAIN = np.dtype([("last", "i4"), ("items", "i4")])


class Postings(NamedTuple):
    spans: Rows  # by graph row: the item's entries
    entries: Rows  # from 1. `earlier` is the one before in its chain. One that was replaced has weight 0
    chains: Rows  # by a term's lowest bits


def _no_postings() -> Postings:
    return Postings(np.zeros(0, _SPAN), np.zeros(1, _ENTRY), np.zeros(1_024, _CHAIN))


@dataclass
class Content:
    postings: Postings = field(default_factory=_no_postings)
    openings: NDArray[np.uint32] = field(default_factory=lambda: np.zeros((0, OPENING), np.uint32))
    """By graph row, the first terms of an item that was listed before its first event. They never change."""
    new_from: int = 0  # the first row that a record in progress may add, or `SETTLED`
    used: int = 1  # entries
    items: int = 0  # that have terms
    due: int = SETTLED  # changes until all are weighted afresh
    embedded: dict[int, Floats] = field(default_factory=dict)  # by length: the sum of the embeddings, and their count

    def read(self, catalogue: Catalogue) -> None:
        """Take in a whole catalogue."""
        self.update(catalogue, list(catalogue.metadata))
        self._index_afresh()

    def reserve(self, items: int) -> None:
        if items > len(self.postings.spans):
            self.postings = self.postings._replace(spans=grown(self.postings.spans, items))

    def update(self, catalogue: Catalogue, rows: list[int]) -> None:
        """Read these rows again. The caller has set `new_from` before the graph gained any of them."""
        self.reserve(len(catalogue.listings))
        start = 0
        while some := rows[start : start + min(self.due, _SLICE)]:
            self._add(some, [catalogue.get(row) or Item("") for row in some])
            start, self.due = start + len(some), self.due - len(some)
            if not self.due:
                self._index_afresh()
        self.new_from = SETTLED

    def _add(self, rows: list[int], items: list[Item]) -> None:
        found = list(map(terms_of, items))
        lengths = np.array(list(map(len, found)), np.int32)
        new = slice(self.used, self.used + int(lengths.sum()))
        self.postings = self.postings._replace(entries=(entries := grown(self.postings.entries, new.stop)))
        entries["term"][new] = list(chain.from_iterable(found))
        entries["frequency"][new] = list(chain.from_iterable(terms.values() for terms in found))
        self.items = _replace(self.postings, np.array(rows, np.int32), lengths, self.used, self.items)
        self.used, self.openings = new.stop, grown(self.openings, max(rows) + 1)
        for row, item, terms in zip(rows, items, found, strict=True):
            if row >= self.new_from:
                self.openings[row, : len(terms)] = list(islice(terms, OPENING))
            if item.embedding:
                vector = unit_vector(item.embedding)
                self.embedded[len(vector)] = self.embedded.get(len(vector), 0) + np.append(vector, np.float32(1))

    def _index_afresh(self) -> None:
        spans, entries, _ = self.postings
        entries = entries[np.append(0, np.flatnonzero(entries["weight"][: self.used]))]
        chains = np.zeros(max(1_024, 1 << (len(entries) // 2).bit_length()), _CHAIN)
        self.postings, self.used, self.due = Postings(spans, entries, chains), len(entries), self.items // 8 + 1
        _index(self.postings, self.items)

    def usual_cosine(self, length: int) -> float:
        """That of two embeddings of this length, which for many models is far above 0."""
        sums, count = self.embedded[length][:-1], self.embedded[length][-1]
        return float(np.clip((sums @ sums - count) / max(count * (count - 1), 1), 0, 0.95))


@inlined
def span_of(postings: Postings, item: int) -> slice:
    """Where an item's entries are."""
    first = postings.spans[np.uint32(item)]["first"]
    return slice(first, first + postings.spans[np.uint32(item)]["length"])


@inlined
def last_entry(postings: Postings, term: int) -> int:
    """Where to start on a term's chain, which other terms may share."""
    return postings.chains[term & len(postings.chains) - 1]["last"]


@inlined
def _link(postings: Postings, number: int) -> None:
    entry = postings.entries[number]
    chain = postings.chains[entry["term"] & len(postings.chains) - 1]
    entry["earlier"], chain["last"] = chain["last"], number
    chain["items"] += 1


@shared
def _weigh(postings: Postings, item: int, items: int) -> None:
    """Frequency times inverse document frequency, scaled to length 1."""
    squares = 0.0
    for entry in postings.entries[span_of(postings, item)]:
        sharing = min(postings.chains[entry["term"] & len(postings.chains) - 1]["items"], items)
        entry["weight"] = entry["frequency"] * np.log((items + 1) / (sharing + 0.5)) * (_UNSHARED if sharing < 2 else 1)
        squares += entry["weight"] ** 2
    for entry in postings.entries[span_of(postings, item)]:
        entry["weight"] /= np.sqrt(squares)


@kernel
def _replace(postings: Postings, rows: Ints, lengths: Ints, first: int, items: int) -> int:
    """Give each of `rows` its entries, which follow each other from `first`. Returns how many items now have terms."""
    for place, item in enumerate(rows):
        span = postings.spans[item]
        for entry in postings.entries[span_of(postings, item)]:
            postings.chains[entry["term"] & len(postings.chains) - 1]["items"] -= 1
            entry["weight"] = 0
        items += min(lengths[place], 1) - min(span["length"], 1)
        span["first"], span["length"] = first, lengths[place]
        for number in range(first, first + lengths[place]):
            postings.entries[number]["item"] = item
            _link(postings, number)
        _weigh(postings, item, items)
        first += lengths[place]
    return items


@kernel
def _index(postings: Postings, items: int) -> None:
    """For entries that have no gaps, and empty chains."""
    for number in range(1, len(postings.entries)):
        _link(postings, number)
    number = 1
    while number < len(postings.entries):
        item = postings.entries[number]["item"]
        postings.spans[item]["first"] = number
        _weigh(postings, item, items)
        number += postings.spans[item]["length"]
