"""The ranker's counted features: their one definition, for serving and for training."""

import numpy as np

from ...storage.compute.arrays import Floats, Rows
from ...storage.compute.kernels import inlined, shared
from ...storage.compute.simd import LANES, load, prefetch, rough_log2, splat, store
from ..signals import links, pairs
from ..signals.counts import Counts, prefetch_item
from ..signals.popularity import FAST, MEDIUM, SLOW, log_count, log_total
from .columns import FIRST_PLAIN, FIRST_SHARE, FLOOR, Column
from .desk import Desk, place_of
from .evidence import CROWD, cooccurrence_share, link_scale, own_share, support_needed, transition_share

_NEVER = 1e9  # seconds
_LAST_PLACES = 20.0  # a handicap that puts a candidate after those that have none


@inlined
def category_share(shares: Floats, topics: int) -> float:
    """How much of the recent history is in an item's categories, from 0 to 1."""
    total, bits, rest = 0.0, 0, np.uint64(topics)
    while rest:
        lowest = rest & (~rest + np.uint64(1))
        total += shares[(np.float32(lowest).view(np.int32) >> 23) - 127]  # the exponent is the bit's position
        bits, rest = bits + 1, rest ^ lowest
    return total / max(bits, 1)


@shared
def describe(desk: Desk, counts: Counts, listings: Rows) -> None:
    summary, features, everything = desk.summary[0], desk.features, log_totals(counts)
    last_topics = listings[desk.past[1]["item"]]["topics"] if summary["past"] else np.uint64(0)
    for item in desk.candidates[: summary["candidates"]]:
        prefetch_item(counts, item)
        if summary["count"] > summary["events"]:
            prefetch(counts.pairs, pairs.home(counts.pairs, summary["holder"], item), 0)
    for slot in range(summary["candidates"]):
        topics = listings[desk.candidates[slot]]["topics"]
        features[Column.CATEGORY_RECENT, slot] = category_share(desk.topics, topics)
        features[Column.CATEGORY_LAST, slot] = topics != 0 and topics & last_topics == topics
        _describe_pair(desk, counts, slot)
        _describe_item(desk, counts, slot)
        _describe_links(desk, slot, everything)
        if summary["passed"] >= 0:
            _describe_passed(desk, counts, slot)
        desk.handicaps[slot] = _handicap(desk, counts, slot)
    for block in range(0, summary["candidates"], LANES):
        _describe_user(desk, counts, block)
        for column in range(FIRST_PLAIN):
            floor = splat(1.0 if column < FIRST_SHARE else FLOOR)
            store(features, column, block, rough_log2(load(features, column, block) + floor))


@inlined
def _handicap(desk: Desk, counts: Counts, slot: int) -> float:
    """What no network can be trusted to learn, since a log may hold no example of it.

    An item that at most one person likes comes after the others, except for those who have met it, and where there
    are so few users that one person's links are all there is to go by. An item also loses the share of its likes that
    were taken back, since the links that those made remain.
    """
    item, evidence = counts.items[desk.candidates[slot]], desk.evidence[place_of(desk, desk.candidates[slot])]
    if desk.features[Column.PAIR_SEEN, slot]:
        return 0.0
    linked = transition_share(evidence) + cooccurrence_share(evidence) > 0
    alone = item["people"] < (1 if linked and counts.totals[0]["people"] < CROWD else 2)
    return _LAST_PLACES * alone + (np.log1p(item["withdrawn"] / (item["people"] + 0.01)) if item["withdrawn"] else 0.0)


@inlined
def _squashed(value: float) -> float:
    return 0.0 if np.isnan(value) or value == 0 else np.arcsinh(value)


@inlined
def _describe_pair(desk: Desk, counts: Counts, slot: int) -> None:
    summary, features, item = desk.summary[0], desk.features, desk.candidates[slot]
    row = desk.evidence[place_of(desk, item)]["past"]
    past, count = desk.past[row], desk.past[row]["count"]
    if summary["count"] > summary["events"]:
        count = pairs.count_in(pairs.facts_of(counts.pairs, summary["holder"], item))
    features[Column.PAIR_COUNT, slot] = count
    features[Column.PAIR_SEEN, slot] = count > 0
    features[Column.PAIR_SECONDS, slot] = max(0.0, summary["at"] - past["last_time"]) if row else _NEVER
    features[Column.PAIR_EVENTS, slot] = past["position"] if row else 2_048
    features[Column.PAIR_RANK, slot] = row - 1 if row else 2_048
    features[Column.PAIR_PERIOD, slot] = (past["last_time"] - past["first_time"]) / max(past["visits"] - 1, 1)
    features[Column.PAIR_VISITS, slot] = past["visits"]
    features[Column.PAIR_RECENT, slot] = past["recent"]
    features[Column.PAIR_HABIT, slot] = past["habit"]
    features[Column.PAIR_FOLLOWS, slot] = past["follows"]
    features[Column.PAIR_NEARBY, slot] = past["nearby"]
    features[Column.PAIR_HOUR, slot] = past["hour"]
    features[Column.PAIR_DAY, slot] = past["day"]
    features[Column.PAIR_BEFORE_LAST, slot] = summary["last_time"] - past["last_time"] if row else _NEVER
    features[Column.PAIR_OVERTAKEN, slot] = max(0.0, counts.items[item]["last_time"] - past["last_time"]) * (row > 0)
    features[Column.PAIR_LAST, slot] = row == 1
    features[Column.PAIR_IN_VISIT, slot] = (row > 0) & (past["position"] < summary["visit"])
    features[Column.PAIR_VALUE, slot] = _squashed(past["value"])
    features[Column.PAIR_FIRST_TYPE, slot] = past["type"] == 1
    features[Column.PAIR_SECOND_TYPE, slot] = past["type"] == 2
    features[Column.PAIR_THIRD_TYPE, slot] = past["type"] == 3


@inlined
def _describe_item(desk: Desk, counts: Counts, slot: int) -> None:
    features, at, ticks = desk.features, desk.summary[0]["at"], counts.totals[0]["ticks"]
    item = counts.items[desk.candidates[slot]]
    features[Column.ITEM_COUNT, slot] = item["people"]
    features[Column.ITEM_SECONDS, slot] = max(0.0, at - item["last_time"]) if item["events"] else _NEVER
    features[Column.ITEM_EVENTS, slot] = ticks - item["last_tick"]
    features[Column.ITEM_AGE, slot] = max(0.0, at - item["first_time"]) if item["events"] else 0.0
    features[Column.ITEM_FAST, slot] = log_count(item["fast"], ticks, FAST)
    features[Column.ITEM_MEDIUM, slot] = log_count(item["medium"], ticks, MEDIUM)
    features[Column.ITEM_SLOW, slot] = log_count(item["slow"], ticks, SLOW)
    features[Column.ITEM_ENTRY, slot] = log_count(item["entry"], ticks, SLOW)
    features[Column.ITEM_NOVEL, slot] = log_count(item["novel"], ticks, MEDIUM)
    features[Column.ITEM_REPEATS, slot] = item["repeats"] / (item["events"] + 2.0)
    features[Column.ITEM_VALUE, slot] = item["value"]


@inlined
def _describe_links(desk: Desk, slot: int, everything: tuple[float, float]) -> None:
    features, evidence = desk.features, desk.evidence[place_of(desk, desk.candidates[slot])]
    features[Column.NEXT, slot] = evidence["next"]
    features[Column.NEXT_BUT_ONE, slot] = evidence["next_but_one"]
    features[Column.PREVIOUS, slot] = evidence["previous"]
    features[Column.AHEAD_LAST, slot] = evidence["ahead_last"]
    features[Column.AHEAD_NEAR, slot] = evidence["ahead_near"]
    features[Column.AHEAD_FAR, slot] = evidence["ahead_far"]
    features[Column.BEHIND_LAST, slot] = evidence["behind_last"]
    features[Column.BEHIND_NEAR, slot] = evidence["behind_near"]
    features[Column.BEHIND_FAR, slot] = evidence["behind_far"]
    own, transition, cooccurrence, trending = blend(desk, slot, everything)
    features[Column.BLEND, slot] = 10 * (own + transition + cooccurrence + trending)


@inlined
def _describe_passed(desk: Desk, counts: Counts, slot: int) -> None:
    """Somebody who rates their way through a list goes on from the last item, liked or not.

    That item proposes no candidate and has no part in the blend, so it only reorders what likes have led to.
    """
    features, item, passed = desk.features, desk.candidates[slot], desk.summary[0]["passed"]
    row, scale, support = counts.items[passed]["links"], link_scale(counts, passed), support_needed(counts, passed)
    features[Column.NEXT_BUT_ONE, slot] = features[Column.NEXT, slot]
    features[Column.NEXT, slot] = scale * links.weight_of(counts.links, row, links.NEXT, item, support)
    features[Column.PREVIOUS, slot] = scale * links.weight_of(counts.links, row, links.PREVIOUS, item, support)
    features[Column.AHEAD_LAST, slot] = scale * links.weight_of(counts.links, row, links.AHEAD, item, support)
    features[Column.BEHIND_LAST, slot] = scale * links.weight_of(counts.links, row, links.BEHIND, item, support)


@inlined
def log_totals(counts: Counts) -> tuple[float, float]:
    return log_total(counts.totals[0]["ticks"], MEDIUM), log_total(counts.totals[0]["ticks"], SLOW)


@inlined
def blend(desk: Desk, slot: int, everything: tuple[float, float]) -> tuple[float, float, float, float]:
    """A hand-made estimate of a candidate's probability, in parts: history, transitions, co-occurrence, trending."""
    summary, features, evidence = desk.summary[0], desk.features, desk.evidence[place_of(desk, desk.candidates[slot])]
    popular = np.exp(features[Column.ITEM_MEDIUM, slot] - np.float32(everything[0]))
    popular += np.exp(features[Column.ITEM_SLOW, slot] - np.float32(everything[1]))
    own = summary["repeats"] * own_share(desk.past[evidence["past"]])
    crowd = (1 - summary["repeats"]) * (summary["seen_odds"] if features[Column.PAIR_SEEN, slot] else 1.0)
    return (
        own,
        0.4 * crowd * transition_share(evidence),
        0.5 * crowd * cooccurrence_share(evidence),
        0.05 * crowd * popular,
    )


@inlined
def _describe_user(desk: Desk, counts: Counts, block: int) -> None:
    summary, features, known = desk.summary[0], desk.features, desk.summary[0]["past"] > 0
    last, ticks = desk.past[1 if known else 0], counts.totals[0]["ticks"]
    item = counts.items[last["item"]]
    for column, value in (
        (Column.USER_COUNT.value, float(summary["count"])),
        (Column.USER_SECONDS.value, max(0.0, summary["at"] - summary["last_time"]) if known else _NEVER),
        (Column.USER_VISIT.value, float(summary["visit"])),
        (Column.USER_BASKET.value, float(summary["basket"])),
        (Column.USER_RUN.value, float(summary["run"])),
        (Column.USER_REPEATS.value, np.float64(summary["repeats"])),
        (Column.USER_POPULARITY.value, np.float64(summary["popularity"])),
        (Column.USER_GAP.value, np.float64(summary["gap"])),
        (Column.USER_STAYS.value, np.float64(summary["stays"])),
        (Column.USER_FORWARD.value, np.float64(summary["forward"])),
        (Column.USER_BACKWARD.value, np.float64(summary["backward"])),
        (Column.LAST_COUNT.value, float(item["people"] * known)),
        (Column.LAST_POPULARITY.value, log_count(item["slow"], ticks, SLOW) * known),
        (Column.LAST_TYPE.value, float(last["type"])),
        (Column.LAST_VALUE.value, _squashed(last["value"])),
    ):
        store(features, column, block, splat(value))
