"""How items become candidates: a source offers eligible items, and those with the best retrieval scores are kept."""

from typing import NamedTuple

import numpy as np

from ...storage.catalogue.catalogue import SHOWN
from ...storage.compute.arrays import Bytes, Ints, Mask, Rows
from ...storage.compute.kernels import inlined, shared
from ..signals import pairs
from ..signals.counts import Counts
from .history_features import TOUCHED, HistoryFeatures, row_of

CANDIDATES = 256  # in one round
_STEPS = np.float32(32)  # a retrieval score is the log of a chance, and is kept in whole steps of 1 / _STEPS
_BUCKETS = 512  # steps below the best score, beyond which all tie
_STAMPS = 255


class Candidates(NamedTuple):
    """The query buffers of retrieval."""

    tally: Rows  # one row: the `count` of candidates, and the query's `stamp`
    items: Ints
    sources: Bytes
    closed: Bytes  # for each item: the query's stamp if it is a candidate already, or has been ruled out
    offers: Ints  # the items that one source offers,
    scores: Ints  # their retrieval scores,
    histogram: Ints  # and how many have each score


class Eligibility(NamedTuple):
    """Which items may be candidates."""

    status: Bytes  # the catalogue's
    restricted: bool  # to those that the query brings
    filtered: bool
    passing: Mask  # if filtered, only these
    flags: int  # none whose pair with the user has any of these
    seen: Ints  # nor any of these, which are sorted


class Retrieval(NamedTuple):
    """What every source works with. It writes only `candidates`."""

    history: HistoryFeatures
    candidates: Candidates
    counts: Counts
    eligibility: Eligibility


def new_candidates() -> Candidates:
    tally, closed = np.zeros(1, [("count", "i4"), ("stamp", "i4")]), np.zeros(0, np.uint8)
    items, offers, scores, histogram = (np.zeros(size, np.int32) for size in (CANDIDATES, TOUCHED, TOUCHED, _BUCKETS))
    return Candidates(tally, items, np.zeros(CANDIDATES, np.uint8), closed, offers, scores, histogram)


@inlined
def begin(search: Retrieval, excluded: Ints) -> None:
    """Start with no candidates, and rule out the `excluded` items and the history's dislikes."""
    tally, closed = search.candidates.tally[0], search.candidates.closed
    tally["count"], tally["stamp"] = 0, tally["stamp"] % _STAMPS + 1
    if tally["stamp"] == 1:
        closed[:] = 0
    for item in excluded:
        closed[item] = tally["stamp"]
    for linked in search.history.linked[1 : search.history.summary[0]["stepped"] + 1]:
        if linked["verdict"] < 0:
            closed[linked["item"]] = tally["stamp"]


@inlined
def is_closed(candidates: Candidates, item: int) -> bool:
    return candidates.closed[np.uint32(item)] == candidates.tally[0]["stamp"]


@inlined
def is_barred(search: Retrieval, item: int) -> bool:
    """Whether the user's stored events rule the item out. A like in the query's own events lifts a dislike."""
    history, summary, seen = search.history, search.history.summary[0], search.eligibility.seen
    may_dislike = search.counts.totals[0]["negatives"] > 0 and history.linked[row_of(history, item)]["verdict"] <= 0
    flags = search.eligibility.flags | pairs.DISLIKED * may_dislike
    if flags != 0 and summary["user"] >= 0 and pairs.facts_of(search.counts.pairs, summary["holder"], item) & flags:
        return True
    low, high = 0, len(seen)
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if seen[middle] < item else (low, middle)
    return low < len(seen) and seen[low] == item


@inlined
def offer(search: Retrieval, offered: int, item: int, score: float) -> int:
    """Add an item to the `offered` ones, unless it is closed, hidden or filtered out. Returns their new number."""
    candidates, eligibility = search.candidates, search.eligibility
    if eligibility.filtered and not (item < len(eligibility.passing) and eligibility.passing[item]):
        return offered
    candidates.offers[np.uint32(offered)], candidates.scores[np.uint32(offered)] = item, np.int32(score * _STEPS)
    return offered + ((not is_closed(candidates, item)) & (eligibility.status[np.uint32(item)] == SHOWN))


@inlined
def is_eligible(search: Retrieval, item: int) -> bool:
    return offer(search, 0, item, 0.0) > 0 and not is_barred(search, item)


@inlined
def _cut(scores: Ints, histogram: Ints, room: int) -> tuple[int, int]:
    """The lowest score that there is room for, and for how many offers with it."""
    best, cut = np.iinfo(np.int32).min, 0
    for index in range(len(scores)):
        best = max(best, scores[index])
    for index in range(len(scores)):
        scores[index] = max(scores[index], best - _BUCKETS + 1)
    histogram[:] = 0
    for index in range(len(scores)):
        histogram[np.uint32(best - scores[index])] += 1
    while cut < _BUCKETS - 1 and histogram[cut] < room:
        cut, room = cut + 1, room - histogram[cut]
    return best - cut, room


@shared
def keep_best(search: Retrieval, offered: int, room: int, source: int) -> None:
    """Make the best `room` offers candidates, the earlier in a tie, in linear time. A barred one uses up its place."""
    candidates, tally, chosen = search.candidates, search.candidates.tally[0], 0
    cut, room = _cut(candidates.scores[:offered], candidates.histogram, room)
    for index in range(offered):
        tied = candidates.scores[index] == cut
        candidates.offers[np.uint32(chosen)] = candidates.offers[index]
        chosen, room = chosen + ((candidates.scores[index] > cut) | (tied & (room > 0))), room - tied
    for item in candidates.offers[:chosen]:
        if not is_closed(candidates, item) and not is_barred(search, item):
            candidates.items[tally["count"]], candidates.sources[tally["count"]] = item, source
            tally["count"] += 1
        candidates.closed[item] = tally["stamp"]
