"""The second stage: the table of retrieval sources, and those sources that need no trained model."""

from enum import IntEnum
from typing import NamedTuple, Self

import numpy as np

from ...storage.compute.arrays import Ints, Row, Rows
from ...storage.compute.kernels import inlined, shared
from ...storage.compute.simd import rough_log
from ..signals.popularity import FAST, MEDIUM, SLOW, log_count
from .candidates import CANDIDATES, Retrieval, is_barred, keep_best, offer
from .history_features import category_share, cooccurrence_share, past_row, repeat_share, transition_share


class RetrievalSource(IntEnum):
    """In the order in which they run. Replies give the name in lower case.

    A source adds at most `quota` candidates, and none once there are `fill_to` in all. Room that it leaves goes on.
    """

    quota: int
    fill_to: int

    def __new__(cls, quota: int, fill_to: int) -> Self:
        source = int.__new__(cls, len(cls))
        source._value_, source.quota, source.fill_to = len(cls), quota, fill_to
        return source

    REQUEST = CANDIDATES, CANDIDATES  # if the query brings candidates, no other source runs
    HISTORY = 96, CANDIDATES
    TRANSITION = 32, CANDIDATES
    COOCCURRENCE = CANDIDATES, 224  # less the places that a version keeps for its models
    ENCODER = 24, CANDIDATES
    JODIE = CANDIDATES, 216
    CTDNE = 8, 224
    CONTENT = 12, CANDIDATES
    CATALOGUE = 6, CANDIDATES
    TRENDING = CANDIDATES, CANDIDATES


QUOTAS, _FILL_TO = np.array([(source.quota, source.fill_to) for source in RetrievalSource]).T.copy()
_PLACES_PER_REPEAT, _ROUNDED_UP = 250, 0.9  # the history's places for a user who always repeats, before its quota
_CATEGORY_WEIGHT = 4.0  # of a new item's category share
_FAST_BONUS, _SLOW_PENALTY = 2.0, 2.5  # put the logs of the fast and the slow count beside the medium one's
_ALONE = 8.0  # what an item that at most one person likes loses from its trend, which is more than any can fade
_SEEN_PENALTY = 6.0  # what a seen item loses from it, for a user who never repeats
_FEWEST, _SWEPT = 128, 4_096  # with fewer candidates than the first, all items are swept, so many offers at a time


class Inventory(NamedTuple):
    """The items that the last sources draw on."""

    listings: Rows
    newest: Ints  # those last added to the catalogue
    matches: Ints  # those that pass the query's filter, if it lists them
    items: int  # if it does not, how many the graph has


@inlined
def take(search: Retrieval, source: RetrievalSource, offered: int) -> None:
    """Make candidates of the best offers, as far as the table gives the source room."""
    keep_best(search, offered, _room(search, source, _FILL_TO[source]), source.value)


@inlined
def _room(search: Retrieval, source: RetrievalSource, fill_to: int) -> int:
    return min(QUOTAS[source], fill_to - search.candidates.tally[0]["count"])


@shared
def before_models(search: Retrieval, given: Ints, places: int) -> None:
    if search.eligibility.restricted:
        _from_request(search, given)
    else:
        _from_history(search)
        _from_transitions(search)
        _from_cooccurrence(search, _FILL_TO[RetrievalSource.COOCCURRENCE] - places)


@shared
def after_models(search: Retrieval, inventory: Inventory) -> None:
    if not search.eligibility.restricted:
        _from_catalogue(search, inventory)
        _from_trending(search)
        _from_all_items(search, inventory)


@inlined
def _from_request(search: Retrieval, given: Ints) -> None:
    offered = 0
    for item in given:
        offered = offer(search, offered, item, 0.0)
    take(search, RetrievalSource.REQUEST, offered)


@inlined
def _from_history(search: Retrieval) -> None:
    """The user's own items, as far as this user repeats items."""
    summary, source, offered = search.history.summary[0], RetrievalSource.HISTORY, 0
    for past in search.history.past[1 : summary["distinct"] + 1]:
        offered = offer(search, offered, past["item"], rough_log(repeat_share(past)))
    wanted = int(_PLACES_PER_REPEAT * summary["repeats"] + _ROUNDED_UP)
    keep_best(search, offered, min(wanted, _room(search, source, _FILL_TO[source])), source.value)


@inlined
def _offer_linked(search: Retrieval, offered: int, linked: Row, share: float) -> int:
    odds = max(search.history.summary[0]["seen_odds"], linked["past"] == 0)
    return offer(search, offered, linked["item"], rough_log(share * odds)) if share > 0 else offered


@inlined
def _from_transitions(search: Retrieval) -> None:
    offered = 0
    for linked in search.history.linked[1 : search.history.summary[0]["stepped"] + 1]:
        offered = _offer_linked(search, offered, linked, transition_share(linked))
    take(search, RetrievalSource.TRANSITION, offered)


@inlined
def _from_cooccurrence(search: Retrieval, fill_to: int) -> None:
    source, offered = RetrievalSource.COOCCURRENCE, 0
    for linked in search.history.linked[1 : search.history.summary[0]["touched"] + 1]:
        offered = _offer_linked(search, offered, linked, cooccurrence_share(linked))
    keep_best(search, offered, _room(search, source, fill_to), source.value)


@inlined
def _from_catalogue(search: Retrieval, inventory: Inventory) -> None:
    """New items that have no events, by how well their categories fit the history."""
    offered = 0
    for item in inventory.newest:
        if search.counts.items[item]["events"] == 0:
            fit = category_share(search.history, inventory.listings[item]["topics"])
            offered = offer(search, offered, item, _CATEGORY_WEIGHT * fit)
    take(search, RetrievalSource.CATALOGUE, offered)


@inlined
def _trend(search: Retrieval, item: int) -> float:
    node, ticks = search.counts.items[item], search.counts.totals[0]["ticks"]
    level = max(log_count(node["medium"], ticks, MEDIUM), log_count(node["fast"], ticks, FAST) + _FAST_BONUS)
    level = max(level, log_count(node["slow"], ticks, SLOW) - _SLOW_PENALTY) - _ALONE * (node["people"] <= 1)
    return level - _SEEN_PENALTY * (1 - search.history.summary[0]["seen_odds"]) * (past_row(search.history, item) > 0)


@inlined
def _from_trending(search: Retrieval) -> None:
    offered = 0
    for item in search.counts.pool[: search.counts.totals[0]["pooled"]]:
        offered = offer(search, offered, item, _trend(search, item))
    take(search, RetrievalSource.TRENDING, offered)


@inlined
def _from_all_items(search: Retrieval, inventory: Inventory) -> None:
    """If the candidates are still too few, any eligible items, newest first. Those with no events are `CATALOGUE`."""
    candidates, nodes, filtered = search.candidates, search.counts.items, len(inventory.matches) > 0
    tally, remaining = candidates.tally[0], len(inventory.matches) + inventory.items
    while remaining and tally["count"] < _FEWEST:
        offered, first = 0, tally["count"]
        while remaining and offered < _SWEPT:
            remaining -= 1
            item = inventory.matches[remaining] if filtered else remaining
            if nodes[item]["links"] or inventory.listings[item]["listed"]:
                more = offer(search, offered, item, _trend(search, item))
                offered = more if more > offered and not is_barred(search, item) else offered
        take(search, RetrievalSource.TRENDING, offered)
        for slot in range(first, tally["count"]):
            if nodes[candidates.items[slot]]["events"] == 0:
                candidates.sources[slot] = RetrievalSource.CATALOGUE.value
