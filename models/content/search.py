"""Comparing items with a profile: the content of one item, and that of a few together."""

from typing import Any

import numpy as np

from ...storage.compute.accumulator import Accumulator, accumulate
from ...storage.compute.arrays import Ints, Rows
from ...storage.compute.kernels import inlined, shared
from .index import Postings, last_entry, span_of
from .words import CATEGORY

PROFILED = 10  # items, at most
_SLOTS = 2_048  # twice the terms that those can have
_FADE = 0.8  # from one item to the next
_ZERO: Any = np.float32(0)
_PROFILE = np.dtype(
    [("term", "u4"), ("first", "f4"), ("all", "f4"), ("earlier", "i4")]
)  # the slot that was filled before, or 0


def new_profile() -> Rows:
    """A hash table of terms, with their weights in the first item and in all.

    Row 0 is no slot. It holds the scale of `all`, and the slot that was filled last.
    """
    return np.zeros(_SLOTS + 1, _PROFILE)


@inlined
def _slot(profile: Rows, term: int) -> int:
    slot = np.uint32((term & _SLOTS - 1) + 1)
    while profile[slot]["term"] != 0 and profile[slot]["term"] != term:
        slot = np.uint32((slot & _SLOTS - 1) + 1)
    return slot  # type: ignore[return-value]


@shared
def set_profile(profile: Rows, postings: Postings, items: Ints) -> None:
    """`items` are newest first."""
    while profile[0]["earlier"]:
        slot = profile[profile[0]["earlier"]]
        profile[0]["earlier"] = slot["earlier"]
        slot["term"] = slot["first"] = slot["all"] = 0
    squares = 1e-12
    for back, item in enumerate(items[:PROFILED]):
        for entry in postings.entries[span_of(postings, item)]:
            place, added = _slot(profile, entry["term"]), entry["weight"] * _FADE**back
            slot = profile[place]
            if slot["term"] == 0:
                slot["term"], slot["earlier"], profile[0]["earlier"] = entry["term"], profile[0]["earlier"], place
            squares += added * (2 * slot["all"] + added)
            slot["first"] += added * (back == 0)
            slot["all"] += added
    profile[0]["all"] = 1 / np.sqrt(squares)


@inlined
def cosines(profile: Rows, postings: Postings, item: int) -> tuple[float, float]:
    """An item's cosine with the profile's first item, and with the whole."""
    first = whole = _ZERO
    for entry in postings.entries[span_of(postings, item)]:
        slot = profile[_slot(profile, entry["term"])]
        first, whole = first + entry["weight"] * slot["first"], whole + entry["weight"] * slot["all"]
    return first, whole * profile[0]["all"]


@inlined
def products_by_kind(profile: Rows, postings: Postings, item: int) -> tuple[float, float, float]:
    """An item's product with the profile's first item: through categories, through other terms, and through the one
    of those that gives most.
    """
    categories = others = most = _ZERO
    for entry in postings.entries[span_of(postings, item)]:
        product = entry["weight"] * profile[_slot(profile, entry["term"])]["first"]
        if entry["term"] & CATEGORY:
            categories += product
        else:
            others, most = others + product, max(most, product)
    return categories, others, most


@inlined
def category_length(postings: Postings, item: int) -> float:
    squares = _ZERO
    for entry in postings.entries[span_of(postings, item)]:
        squares += entry["weight"] ** 2 * (entry["term"] >= CATEGORY)
    return np.sqrt(squares)


@shared
def find_sharing(postings: Postings, item: int, budget: int, found: Accumulator) -> int:
    """Add up the products of items that share terms with one, and return how many there are.

    At most `budget` entries are read. Each term gets a part by its weight, and reads the items listed last.
    """
    size = 0
    for own in postings.entries[span_of(postings, item)]:
        number = last_entry(postings, own["term"])
        for _ in range(int(budget * own["weight"] ** 2)):
            if number == 0:
                break
            entry = postings.entries[np.uint32(number)]
            if entry["term"] == own["term"] and entry["weight"] > 0:
                size = accumulate(found, size, entry["item"], own["weight"] * entry["weight"], 0)
            number = entry["earlier"]
    return size
