"""Choosing the items worth scoring. Each source offers its best, and room that one leaves goes to the next."""

from typing import NamedTuple

import numpy as np

from ...storage.catalogue.catalogue import SHOWN
from ...storage.compute.arrays import Bytes, Ints, Longs, Mask, Row, Rows
from ...storage.compute.kernels import inlined, kernel, shared
from ...storage.compute.simd import prefetch_row
from ..jodie.state import Vectors
from ..signals import pairs
from ..signals.counts import Counts
from ..signals.popularity import FAST, MEDIUM, SLOW, log_count
from .affinity import jodie_score
from .columns import Source
from .desk import BUCKETS, CANDIDATES, Desk, place_of, touch
from .evidence import cooccurrence_share, own_share, transition_share
from .features import category_share

_PER_NAT = np.float32(32)  # steps of merit
_AHEAD = 6  # items
_FEWEST = 128
_RESERVE = 4_096
_ALONE = 8.0  # what an item that at most one person likes loses from its trend, which is more than any can fade


class Rules(NamedTuple):
    """Which items may be candidates."""

    listings: Rows
    status: Bytes
    items: int
    newest: Ints  # those last added to the catalogue
    filtered: bool
    passing: Mask  # if filtered, only these
    passers: Ints
    flags: int  # none whose pair with the user has any of these
    seen: Ints  # nor any of these, which are sorted
    excluded: Ints
    restricted: bool
    given: Ints  # if restricted, these and no others


@shared
def rule_out(desk: Desk, items: Ints) -> None:
    summary = desk.summary[0]
    for item in items:
        place, summary["touched"] = touch(desk, summary["touched"], item)
        desk.evidence[place]["taken"] = 1


@inlined
def _open(desk: Desk, rules: Rules, item: int) -> bool:
    if rules.filtered and not (item < len(rules.passing) and rules.passing[item]):
        return False
    return (desk.evidence[place_of(desk, item)]["taken"] == 0) & (rules.status[np.uint32(item)] == SHOWN)


@inlined
def _met(desk: Desk, rules: Rules, table: Longs, item: int) -> bool:
    """Whether the user's own events rule the item out. A like in a history that is not stored lifts a dislike."""
    summary = desk.summary[0]
    flags = rules.flags & ~(pairs.DISLIKED * (desk.evidence[place_of(desk, item)]["verdict"] > 0))
    if flags != 0 and summary["user"] >= 0 and pairs.facts_of(table, summary["holder"], item) & flags:
        return True
    low, high = 0, len(rules.seen)
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if rules.seen[middle] < item else (low, middle)
    return low < len(rules.seen) and rules.seen[low] == item


@inlined
def _offer(desk: Desk, rules: Rules, offered: int, item: int, merit: float) -> int:
    desk.offers[np.uint32(offered)], desk.merits[np.uint32(offered)] = item, np.int32(merit * _PER_NAT)
    return offered + _open(desk, rules, item)


@inlined
def _rough_log(share: float) -> float:
    return np.float32(np.float32(share).view(np.int32)) * np.float32(np.log(2) / 2**23)  # type: ignore[return-value]


@inlined
def _cut(desk: Desk, offered: int, room: int) -> tuple[int, int]:
    """The lowest merit that there is room for, and how much room, from a histogram. Merits far below the best tie."""
    merits, buckets, best = desk.merits, desk.buckets, -(2**30)
    for index in range(offered):
        best = max(best, merits[index])
    for index in range(offered):
        merits[index] = max(merits[index], best - BUCKETS + 1)
    buckets[:] = 0
    for index in range(offered):
        buckets[np.uint32(best - merits[index])] += 1
    cut = 0
    while cut < BUCKETS - 1 and buckets[cut] < room:
        cut, room = cut + 1, room - buckets[cut]
    return best - cut, room


@shared
def _take(desk: Desk, rules: Rules, table: Longs, offered: int, room: int, source: int) -> None:
    """Make the best `room` offers candidates, in time linear in the offers."""
    summary, chosen = desk.summary[0], 0
    cut, room = _cut(desk, offered, min(room, CANDIDATES - summary["candidates"]))
    for index in range(offered):
        tied = desk.merits[index] == cut
        desk.offers[np.uint32(chosen)] = desk.offers[index]
        chosen, room = chosen + ((desk.merits[index] > cut) | (tied & (room > 0))), room - tied
    for item in desk.offers[:chosen]:
        place, summary["touched"] = touch(desk, summary["touched"], item)
        evidence = desk.evidence[place]
        if not evidence["taken"] and not _met(desk, rules, table, item):
            desk.candidates[summary["candidates"]], desk.sources[summary["candidates"]] = item, source
            summary["candidates"] += 1
        evidence["taken"] = 1


@kernel
def from_list(desk: Desk, rules: Rules, table: Longs, items: Ints, source: int) -> None:
    offered = 0
    for item in items:
        offered = _offer(desk, rules, offered, item, 0.0)
    _take(desk, rules, table, offered, offered, source)


@inlined
def _offer_linked(desk: Desk, rules: Rules, offered: int, evidence: Row, share: float) -> int:
    if share <= 0:
        return offered
    merit = _rough_log(share * max(desk.summary[0]["seen_odds"], evidence["past"] == 0))
    return _offer(desk, rules, offered, evidence["item"], merit)


@shared
def from_evidence(desk: Desk, rules: Rules, table: Longs, up_to: int) -> None:
    """From the history, as far as this user repeats items; then transitions; then co-occurrence."""
    summary, offered = desk.summary[0], 0
    for row in range(1, summary["past"] + 1):
        offered = _offer(desk, rules, offered, desk.past[row]["item"], _rough_log(own_share(desk.past[row])))
    _take(desk, rules, table, offered, min(96, int(250 * summary["repeats"] + 0.9)), Source.HISTORY.value)
    offered = 0
    for evidence in desk.evidence[1 : summary["stepped"] + 1]:
        offered = _offer_linked(desk, rules, offered, evidence, transition_share(evidence))
    _take(desk, rules, table, offered, 32, Source.TRANSITION.value)
    offered = 0
    for evidence in desk.evidence[1 : summary["touched"] + 1]:
        offered = _offer_linked(desk, rules, offered, evidence, cooccurrence_share(evidence))
    _take(desk, rules, table, offered, up_to - summary["candidates"], Source.COOCCURRENCE.value)


@shared
def from_embeddings(desk: Desk, rules: Rules, counts: Counts, vectors: Vectors, neighbours: Ints, up_to: int) -> None:
    """JODIE's best among the active items, then the CTDNE neighbours of the last items."""
    summary, totals = desk.summary[0], counts.totals[0]
    offered, best, seen = 0, -1e30, np.log(summary["seen_odds"])
    for index in range(totals["pooled"]):
        item, coming = counts.pool[index], counts.pool[min(index + _AHEAD, totals["pooled"] - 1)]
        prefetch_row(vectors.statics, coming)
        prefetch_row(vectors.items, coming)
        merit = jodie_score(desk.probes, vectors, item) + log_count(counts.items[item]["slow"], totals["ticks"], SLOW)
        merit += seen * (desk.evidence[place_of(desk, item)]["past"] > 0)
        offered, best = _offer(desk, rules, offered, item, merit), max(best, merit)
    summary["best"] = best
    if summary["past"]:
        _take(desk, rules, counts.pairs, offered, up_to - 8 - summary["candidates"], Source.JODIE.value)
    offered = 0
    for row in range(1, min(summary["past"], 2) + 1):
        for place in range(neighbours.shape[1]):
            item = vectors.graph_items[neighbours[vectors.item_rows[desk.past[row]["item"]], place]] - 1
            if item >= 0 and desk.evidence[place_of(desk, item)]["past"] == 0:
                offered = _offer(desk, rules, offered, item, -0.1 * place * row)
    _take(desk, rules, counts.pairs, offered, min(8, up_to - summary["candidates"]), Source.CTDNE.value)


@inlined
def _trend(desk: Desk, counts: Counts, item: int) -> float:
    node, ticks = counts.items[item], counts.totals[0]["ticks"]
    level = max(log_count(node["medium"], ticks, MEDIUM), log_count(node["fast"], ticks, FAST) + 2.0)
    level = max(level, log_count(node["slow"], ticks, SLOW) - 2.5)
    level -= _ALONE * (node["people"] <= 1)
    return level - 6.0 * (1 - desk.summary[0]["seen_odds"]) * (desk.evidence[place_of(desk, item)]["past"] > 0)


@shared
def from_trends(desk: Desk, rules: Rules, counts: Counts) -> None:
    """New items with no events, by category; then trending ones; and if those are too few, any that may be shown."""
    summary, offered = desk.summary[0], 0
    for item in rules.newest:
        if counts.items[item]["events"] == 0:
            offered = _offer(
                desk, rules, offered, item, 4 * category_share(desk.topics, rules.listings[item]["topics"])
            )
    _take(desk, rules, counts.pairs, offered, 6, Source.CATALOGUE.value)

    offered = 0
    for index in range(counts.totals[0]["pooled"]):
        offered = _offer(desk, rules, offered, counts.pool[index], _trend(desk, counts, counts.pool[index]))
    _take(desk, rules, counts.pairs, offered, CANDIDATES, Source.TRENDING.value)

    remaining = len(rules.passers) if rules.filtered else rules.items
    while remaining and summary["candidates"] < _FEWEST:
        offered = 0
        while remaining and offered < _RESERVE:
            remaining -= 1
            item = rules.passers[remaining] if rules.filtered else remaining
            known = counts.items[item]["links"] or rules.listings[item]["listed"]
            if known and _open(desk, rules, item) and not _met(desk, rules, counts.pairs, item):
                offered = _offer(desk, rules, offered, item, _trend(desk, counts, item))
        first = summary["candidates"]
        _take(desk, rules, counts.pairs, offered, CANDIDATES, Source.TRENDING.value)
        for slot in range(first, summary["candidates"]):
            if counts.items[desk.candidates[slot]]["events"] == 0:
                desk.sources[slot] = Source.CATALOGUE.value
