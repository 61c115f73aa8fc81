"""New items, and exploration: giving some places to items with little exposure that suit the user."""

import numpy as np

from ...storage.compute.arrays import Doubles, Floats, Ints, Rows
from ...storage.compute.kernels import inlined, kernel, query_kernel
from ...storage.compute.top_k import insert
from ..content.index import Postings
from ..content.search import cosines
from ..ranking.candidates import Retrieval, begin, is_eligible
from ..ranking.content_model import Taste, encode_taste
from ..ranking.history_features import CROWD, HistoryFeatures, cooccurrence_share, row_of
from ..ranking.pipeline import Ranker
from ..ranking.query import NO_ITEMS, Query, excluded_by
from ..state.state import State
from .proposals import NO_PROPOSALS, Proposals, Slot, tailored

_NEWEST, _EXPLORED = 1_024, 256  # items that are kept in order of arrival, and of those, looked at for exploration
_AS_NEW = 4.0  # times the age of the item that would fill the list's last place, up to which items vie for it
_LEAP, _OLDER = 8.0, 0.03  # where the age leaps so many times, the older items count for so much
_LITTLE = 5  # people. An item that fewer like has had little exposure
_SUITS, _LINKED = 0.12, 0.15  # the least cosine with the history; and what a co-occurrence counts as
_NEW_PLACES, _NOT_NEW = 16.0, 0.05  # an item's odds halve so many places from the newest; those of a mere candidate
_UNSUITED, _TAILORING = 0.1, 0.5


class Arrivals:
    """The items in order of when they were first listed or met, whichever came first. It serves one state."""

    def __init__(self, state: State) -> None:
        self._state, self._key, self._newest = state, (-1, -1), NO_ITEMS

    def newest(self) -> Ints:
        state = self._state
        if (key := (state.graph.catalogue.edition, state.signals.counts.totals[0]["linked"])) != self._key:
            self._key, self._newest = key, newest_of(state, np.arange(len(state.graph.items), dtype=np.int32))
        return self._newest


def newest_of(state: State, items: Ints) -> Ints:
    """Newest first, and in a tie the later row first."""
    kept, times = np.empty(_NEWEST, np.int32), np.empty(_NEWEST)
    return kept[: _keep_newest(state.graph.catalogue.listings, state.signals.counts.items, items, kept, times)]


@inlined
def arrival(listings: Rows, nodes: Rows, item: int) -> float:
    """When an item was first listed or met; 0 if it came with the first import of a catalogue, and has no event."""
    listed = listings[item]["since"]
    return min(nodes[item]["first_time"], listed or np.inf) if nodes[item]["events"] else listed


@kernel
def _keep_newest(listings: Rows, nodes: Rows, items: Ints, kept: Ints, times: Doubles) -> int:
    size = 0
    for item in items[::-1]:
        if listings[item]["listed"] or nodes[item]["events"]:
            size = insert(times, kept, size, arrival(listings, nodes, item), item)
    return size


def new(ranker: Ranker, slot: Slot, arrivals: Arrivals) -> Proposals:
    """The newest items, a few times as many as there are places, by how well they suit the user."""
    state, query, nodes = ranker.state, slot.query, ranker.state.signals.counts.items

    def presentable(items: Ints) -> Ints:
        """An unlisted item that one person has met may be a mistyped ID."""
        crowd = state.signals.counts.totals[0]["people"] >= CROWD
        known = state.graph.catalogue.listings["listed"][items] | (nodes["people"][items] > crowd)
        return items[known & ranker.eligible(query, items)]

    if len(items := presentable(arrivals.newest())) < slot.size and len(state.graph.items) > _NEWEST:
        items = newest_of(state, presentable(np.arange(len(state.graph.items), dtype=np.int32)))
    if not len(items):
        return NO_PROPOSALS
    times, fits = np.empty(len(items)), np.empty(len(items), np.float32)
    _describe(
        ranker.history, state.postings, ranker.content.taste, state.graph.catalogue.listings, nodes, items, times, fits
    )
    ages = max(times[0], state.signals.clock) - times
    kept = np.flatnonzero(ages <= _AS_NEW * ages[: slot.size][-1])[: max(8 * slot.size, 128)]
    freshness = 1 / (1 + ages[kept] / (ages[kept[-1]] + 1e-3)) / (1 + kept / _NEWEST)
    freshness *= _OLDER ** np.append(0, np.cumsum(ages[kept[1:]] > _LEAP * ages[kept[:-1]] + ages[: slot.size][-1] / 4))
    found = Proposals(items[kept], (freshness * (_UNSUITED + fits[kept])).astype(np.float32))
    return tailored(ranker, slot, found, _TAILORING)


@kernel
def _describe(
    history: HistoryFeatures,
    postings: Postings,
    taste: Taste,
    listings: Rows,
    nodes: Rows,
    items: Ints,
    times: Doubles,
    fits: Floats,
) -> None:
    encode_taste(history, postings, taste)
    for place, item in enumerate(items):
        times[place], fits[place] = arrival(listings, nodes, item), cosines(taste.profile, postings, item)[1]


def explored(ranker: Ranker, query: Query, arrivals: Arrivals, count: int, seed: int) -> list[int]:
    """Up to `count` items, drawn by how new they are and how well they suit. The query's history has just been read."""
    drawn, keys = np.empty(count, np.int32), np.empty(count)
    search, newest = ranker.search(query), arrivals.newest()[:_EXPLORED]
    size = _draw(search, ranker.state.postings, ranker.content.taste, newest, excluded_by(query), seed, drawn, keys)
    return drawn[:size].tolist()


@query_kernel
def _draw(
    search: Retrieval,
    postings: Postings,
    taste: Taste,
    newest: Ints,
    excluded: Ints,
    seed: int,
    drawn: Ints,
    keys: Doubles,
) -> int:
    """Weighted sampling without replacement (Efraimidis and Spirakis, 2006), from new items and candidates."""
    history, size, candidates = search.history, 0, search.candidates.items[: search.candidates.tally[0]["count"]]
    encode_taste(history, postings, taste)
    begin(search, excluded)
    for place in range(len(newest) + len(candidates)):
        item = newest[place] if place < len(newest) else candidates[place - len(newest)]
        people, linked = search.counts.items[item]["people"], history.linked[row_of(history, item)]
        if people < _LITTLE and linked["past"] == 0 and search.counts.items[item]["withdrawn"] <= people:
            fit = max(
                cosines(taste.profile, postings, item)[1], _LINKED * (people > 1 and cooccurrence_share(linked) > 0)
            )
            if fit >= _SUITS and is_eligible(search, item):
                odds = fit**3 * (1 / (1 + place / _NEW_PLACES) if place < len(newest) else _NOT_NEW)
                size = insert(keys, drawn, size, np.log(_uniform(seed, item)) / odds, item)
                search.candidates.closed[item] = search.candidates.tally[0]["stamp"]
    return size


@inlined
def _uniform(seed: int, item: int) -> float:
    mixed = (np.uint64(seed) + np.uint64(item)) * np.uint64(0x9E3779B97F4A7C15)
    mixed = (mixed ^ mixed >> np.uint64(32)) * np.uint64(0xD6E8FEB86659FD93)
    return (np.float64(mixed >> np.uint64(32)) + 0.5) / 2**32
