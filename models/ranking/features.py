"""The third stage: how a feature is declared, and the features that need no trained model.

Serving and training both use this one definition. Versions store features by name, so a table may be in any order, and
a released name keeps its meaning.
"""

from enum import IntEnum
from typing import Self

import numpy as np

from ...storage.compute.arrays import Floats, Ints, Rows, read_only
from ...storage.compute.kernels import inlined, kernel, shared
from ...storage.compute.simd import LANES, load, prefetch, rough_log2, splat, store
from ..signals import links, pairs
from ..signals.counts import Counts, prefetch_item
from ..signals.popularity import FAST, MEDIUM, SLOW, log_count, log_total
from . import history_features as read
from .history_features import AFTER, BEFORE, HistoryFeatures, link_share, row_of

AMOUNT, SHARE, PLAIN = 1.0, 1e-4, 0.0
"""The transforms. An amount or a share x becomes log2(x + this number), and a plain feature stays as it is."""

_NEVER, _FAR_BACK = 1e9, 2_048  # the seconds and the events since something that has not happened
_TRANSITIONS, _COOCCURRENCE, _TRENDING, _HEURISTIC_SCALE = 0.4, 0.5, 0.05, 10  # the heuristic score's weights


class Feature(IntEnum):
    """A table of features, each with its transform and its group in explanations. A member's value is its row."""

    transform: float
    group: str | None

    def __new__(cls, transform: float, group: str | None = None) -> Self:
        feature = int.__new__(cls, len(cls))
        feature._value_, feature.transform, feature.group = len(cls), transform, group
        return feature


class SignalFeature(Feature):
    """PAIR is the user with the candidate, ITEM the candidate, and LAST the user's last item."""

    PAIR_COUNT = AMOUNT, "history"
    PAIR_SECONDS = AMOUNT, "history"  # since its last event
    PAIR_EVENTS = AMOUNT, "history"  # the user's, since then
    PAIR_RANK = AMOUNT, "history"  # the user's distinct items, since then
    PAIR_PERIOD = AMOUNT, "history"  # the mean seconds from one of its sessions to the next
    PAIR_SESSIONS = AMOUNT, "history"
    PAIR_BEFORE_LAST = AMOUNT, "history"  # seconds from its last event to the user's
    PAIR_OVERTAKEN = AMOUNT, "history"  # seconds from its last event to the item's
    ITEM_COUNT = AMOUNT, "trending"  # people who like it
    ITEM_SECONDS = AMOUNT, "trending"  # since its last event
    ITEM_EVENTS = AMOUNT, "trending"  # the stream's, since then
    ITEM_AGE = AMOUNT, "trending"
    USER_COUNT = AMOUNT
    USER_SECONDS = AMOUNT
    USER_GAP = AMOUNT  # seconds between the last two events
    USER_SESSION = AMOUNT  # events in the current session
    USER_BASKET = AMOUNT  # events at the time of the last one
    USER_RUN = AMOUNT  # events in a row on the last item
    LAST_COUNT = AMOUNT
    PAIR_SHORT_TERM = SHARE, "history"  # recency: its events, faded by those since
    PAIR_LONG_TERM = SHARE, "history"
    PAIR_FOLLOWS = SHARE, "history"  # how often this user went to it from the last item
    PAIR_NEARBY = SHARE, "history"  # or soon after one of the last few
    PAIR_HOUR = SHARE, "history"  # its events, faded by time
    PAIR_DAY = SHARE, "history"
    USER_FORWARD = SHARE  # how usual the user's last transitions are
    USER_BACKWARD = SHARE  # and their reverses
    TRANSITION_NEXT = SHARE, "transition"
    TRANSITION_NEXT_BUT_ONE = SHARE, "transition"
    TRANSITION_PREVIOUS = SHARE, "transition"
    OCCURS_AFTER_LAST = SHARE, "cooccurrence"
    OCCURS_AFTER_NEAR = SHARE, "cooccurrence"  # the last few items
    OCCURS_AFTER_FAR = SHARE, "cooccurrence"  # all the recent ones
    OCCURS_BEFORE_LAST = SHARE, "cooccurrence"
    OCCURS_BEFORE_NEAR = SHARE, "cooccurrence"
    OCCURS_BEFORE_FAR = SHARE, "cooccurrence"
    HEURISTIC_SCORE = SHARE  # explanations divide it among the groups of its parts
    PAIR_SEEN = PLAIN, "history"
    PAIR_LAST = PLAIN, "history"
    PAIR_IN_SESSION = PLAIN, "history"
    PAIR_VALUE = PLAIN, "history"
    PAIR_FIRST_TYPE = PLAIN, "history"  # whether its last event is of the version's first type
    PAIR_SECOND_TYPE = PLAIN, "history"
    PAIR_THIRD_TYPE = PLAIN, "history"
    ITEM_FAST = PLAIN, "trending"  # the logs of its faded counts
    ITEM_MEDIUM = PLAIN, "trending"
    ITEM_SLOW = PLAIN, "trending"
    ITEM_ENTRY = PLAIN, "trending"  # among users' first events
    ITEM_NOVEL = PLAIN, "trending"  # among first-time pairs
    ITEM_REPEATS = PLAIN, "trending"
    ITEM_VALUE = PLAIN, "trending"
    ITEM_CONVERSION = PLAIN, "trending"  # the share of those who like it who have bought it, in a store with purchases
    PAIR_BOUGHT = PLAIN, "history"  # likewise
    USER_REPEATS = PLAIN
    USER_STAYS = PLAIN  # how often an event was on the same item as the one before, lately
    USER_POPULARITY = PLAIN  # of the recent items
    LAST_POPULARITY = PLAIN
    LAST_TYPE = PLAIN
    LAST_VALUE = PLAIN
    CATEGORY_LAST = PLAIN, "category"  # whether the last item has all its categories
    CATEGORY_RECENT = PLAIN, "category"


def transforms_of(table: type[Feature]) -> Floats:
    return read_only(np.array([feature.transform for feature in table], np.float32))


_TRANSFORMS = transforms_of(SignalFeature)


@kernel
def transform(features: Floats, transforms: Floats, count: int) -> None:
    """Apply a table's transforms to its first `count` candidates, once their raw values are written."""
    for row, offset in enumerate(transforms):
        for block in range(0, count if offset != PLAIN else 0, LANES):
            store(features, row, block, rough_log2(load(features, row, block) + splat(offset)))


@shared
def featurize(history: HistoryFeatures, counts: Counts, listings: Rows, items: Ints, out: Floats) -> None:
    """Write `out[feature, slot]` for each `SignalFeature` and each candidate `items[slot]`."""
    summary, everything = history.summary[0], log_totals(counts)
    last_topics = listings[history.past[1]["item"]]["topics"] if summary["distinct"] else np.uint64(0)
    for item in items:
        prefetch_item(counts, item)
        if summary["count"] > summary["events"]:
            prefetch(counts.pairs, pairs.home(counts.pairs, summary["holder"], item), 0)
    for slot, item in enumerate(items):
        topics = listings[item]["topics"]
        out[SignalFeature.CATEGORY_RECENT, slot] = read.category_share(history, topics)
        out[SignalFeature.CATEGORY_LAST, slot] = topics != 0 and topics & last_topics == topics
        _of_pair(history, counts, item, out, slot)
        _of_item(summary["at"], counts, item, out, slot)
        _of_links(history, counts, item, out, slot)
        own, transitions, cooccurrence, trending = heuristic_parts(history, item, out, slot, everything)
        out[SignalFeature.HEURISTIC_SCORE, slot] = _HEURISTIC_SCALE * (own + transitions + cooccurrence + trending)
    for block in range(0, len(items), LANES):
        _of_user(history, counts, out, block)
    transform(out, _TRANSFORMS, len(items))


@inlined
def _squashed(value: float) -> float:
    return 0.0 if np.isnan(value) or value == 0 else np.arcsinh(value)


@inlined
def _of_pair(history: HistoryFeatures, counts: Counts, item: int, out: Floats, slot: int) -> None:
    summary, row, count = history.summary[0], read.past_row(history, item), read.pair_count(history, counts, item)
    past, time = history.past[row], history.past[row]["last_time"]
    out[SignalFeature.PAIR_COUNT, slot] = count
    out[SignalFeature.PAIR_SEEN, slot] = count > 0
    may_have = count > 0 and counts.totals[0]["purchases"] > 0 and summary["user"] >= 0
    out[SignalFeature.PAIR_BOUGHT, slot] = (
        may_have and pairs.facts_of(counts.pairs, summary["holder"], item + pairs.PURCHASES) != 0
    )
    out[SignalFeature.PAIR_SECONDS, slot] = max(0.0, summary["at"] - time) if row else _NEVER
    out[SignalFeature.PAIR_EVENTS, slot] = past["position"] if row else _FAR_BACK
    out[SignalFeature.PAIR_RANK, slot] = row - 1 if row else _FAR_BACK
    out[SignalFeature.PAIR_PERIOD, slot] = (time - past["first_time"]) / max(past["sessions"] - 1, 1)
    out[SignalFeature.PAIR_SESSIONS, slot] = past["sessions"]
    out[SignalFeature.PAIR_SHORT_TERM, slot] = past["short_term"]
    out[SignalFeature.PAIR_LONG_TERM, slot] = past["long_term"]
    out[SignalFeature.PAIR_FOLLOWS, slot] = past["follows"]
    out[SignalFeature.PAIR_NEARBY, slot] = past["nearby"]
    out[SignalFeature.PAIR_HOUR, slot] = past["hour"]
    out[SignalFeature.PAIR_DAY, slot] = past["day"]
    out[SignalFeature.PAIR_BEFORE_LAST, slot] = summary["last_time"] - time if row else _NEVER
    out[SignalFeature.PAIR_OVERTAKEN, slot] = max(0.0, counts.items[item]["last_time"] - time) * (row > 0)
    out[SignalFeature.PAIR_LAST, slot] = row == 1
    out[SignalFeature.PAIR_IN_SESSION, slot] = (row > 0) & (past["position"] < summary["session"])
    out[SignalFeature.PAIR_VALUE, slot] = _squashed(past["value"])
    out[SignalFeature.PAIR_FIRST_TYPE, slot] = past["type"] == 1
    out[SignalFeature.PAIR_SECOND_TYPE, slot] = past["type"] == 2
    out[SignalFeature.PAIR_THIRD_TYPE, slot] = past["type"] == 3


@inlined
def _of_item(at: float, counts: Counts, item: int, out: Floats, slot: int) -> None:
    node, ticks = counts.items[item], counts.totals[0]["ticks"]
    out[SignalFeature.ITEM_COUNT, slot] = node["people"]
    out[SignalFeature.ITEM_SECONDS, slot] = max(0.0, at - node["last_time"]) if node["events"] else _NEVER
    out[SignalFeature.ITEM_EVENTS, slot] = ticks - node["last_tick"]
    out[SignalFeature.ITEM_AGE, slot] = max(0.0, at - node["first_time"]) if node["events"] else 0.0
    out[SignalFeature.ITEM_FAST, slot] = log_count(node["fast"], ticks, FAST)
    out[SignalFeature.ITEM_MEDIUM, slot] = log_count(node["medium"], ticks, MEDIUM)
    out[SignalFeature.ITEM_SLOW, slot] = log_count(node["slow"], ticks, SLOW)
    out[SignalFeature.ITEM_ENTRY, slot] = log_count(node["entry"], ticks, SLOW)
    out[SignalFeature.ITEM_NOVEL, slot] = log_count(node["novel"], ticks, MEDIUM)
    out[SignalFeature.ITEM_REPEATS, slot] = node["repeats"] / (node["events"] + 2.0)  # shrunk where events are few
    out[SignalFeature.ITEM_VALUE, slot] = node["value"]
    out[SignalFeature.ITEM_CONVERSION, slot] = (
        node["buyers"] / (node["people"] + 2.0) * (counts.totals[0]["purchases"] > 0)
    )


@inlined
def _of_links(history: HistoryFeatures, counts: Counts, item: int, out: Floats, slot: int) -> None:
    linked, low = history.linked[row_of(history, item)], history.summary[0]["low_rated"]
    out[SignalFeature.TRANSITION_NEXT, slot] = linked["next"]
    out[SignalFeature.TRANSITION_NEXT_BUT_ONE, slot] = linked["next_but_one"]
    out[SignalFeature.TRANSITION_PREVIOUS, slot] = linked["previous"]
    out[SignalFeature.OCCURS_AFTER_LAST, slot] = linked["last"][AFTER]
    out[SignalFeature.OCCURS_AFTER_NEAR, slot] = linked["near"][AFTER]
    out[SignalFeature.OCCURS_AFTER_FAR, slot] = linked["far"][AFTER]
    out[SignalFeature.OCCURS_BEFORE_LAST, slot] = linked["last"][BEFORE]
    out[SignalFeature.OCCURS_BEFORE_NEAR, slot] = linked["near"][BEFORE]
    out[SignalFeature.OCCURS_BEFORE_FAR, slot] = linked["far"][BEFORE]
    # Somebody who rates their way through a list goes on from the last item, liked or not. That item brings no
    # candidate and has no part in the heuristic score, so it only reorders what likes have led to.
    if low >= 0:
        support = read.support_needed(counts, low)
        out[SignalFeature.TRANSITION_NEXT_BUT_ONE, slot] = linked["next"]
        out[SignalFeature.TRANSITION_NEXT, slot] = link_share(counts, low, links.NEXT, item, support)
        out[SignalFeature.TRANSITION_PREVIOUS, slot] = link_share(counts, low, links.PREVIOUS, item, support)
        out[SignalFeature.OCCURS_AFTER_LAST, slot] = link_share(counts, low, links.OCCURS_AFTER, item, support)
        out[SignalFeature.OCCURS_BEFORE_LAST, slot] = link_share(counts, low, links.OCCURS_BEFORE, item, support)


@inlined
def _of_user(history: HistoryFeatures, counts: Counts, out: Floats, block: int) -> None:
    """These are the same for every candidate, so a block of `LANES` is written at once."""
    summary, known = history.summary[0], history.summary[0]["distinct"] > 0
    last, idle = history.past[1 if known else 0], max(0.0, summary["at"] - summary["last_time"])
    node, ticks = counts.items[last["item"]], counts.totals[0]["ticks"]
    store(out, SignalFeature.USER_COUNT, block, splat(summary["count"]))
    store(out, SignalFeature.USER_SECONDS, block, splat(idle if known else _NEVER))
    store(out, SignalFeature.USER_SESSION, block, splat(summary["session"]))
    store(out, SignalFeature.USER_BASKET, block, splat(summary["basket"]))
    store(out, SignalFeature.USER_RUN, block, splat(summary["run"]))
    store(out, SignalFeature.USER_REPEATS, block, splat(summary["repeats"]))
    store(out, SignalFeature.USER_POPULARITY, block, splat(summary["popularity"]))
    store(out, SignalFeature.USER_GAP, block, splat(summary["gap"]))
    store(out, SignalFeature.USER_STAYS, block, splat(summary["stays"]))
    store(out, SignalFeature.USER_FORWARD, block, splat(summary["forward"]))
    store(out, SignalFeature.USER_BACKWARD, block, splat(summary["backward"]))
    store(out, SignalFeature.LAST_COUNT, block, splat(node["people"] if known else 0))
    store(out, SignalFeature.LAST_POPULARITY, block, splat(log_count(node["slow"], ticks, SLOW) if known else 0))
    store(out, SignalFeature.LAST_TYPE, block, splat(last["type"]))
    store(out, SignalFeature.LAST_VALUE, block, splat(_squashed(last["value"])))


@inlined
def log_totals(counts: Counts) -> tuple[float, float]:
    return log_total(counts.totals[0]["ticks"], MEDIUM), log_total(counts.totals[0]["ticks"], SLOW)


@inlined
def heuristic_parts(
    history: HistoryFeatures, item: int, features: Floats, slot: int, everything: tuple[float, float]
) -> tuple[float, float, float, float]:
    """A hand-made estimate of a candidate's probability, in parts: history, transitions, co-occurrence, trending."""
    summary, linked = history.summary[0], history.linked[row_of(history, item)]
    popular = np.exp(features[SignalFeature.ITEM_MEDIUM, slot] - np.float32(everything[0]))
    popular += np.exp(features[SignalFeature.ITEM_SLOW, slot] - np.float32(everything[1]))
    crowd = (1 - summary["repeats"]) * (summary["seen_odds"] if features[SignalFeature.PAIR_SEEN, slot] else 1.0)
    return (
        summary["repeats"] * read.repeat_share(history.past[linked["past"]]),
        _TRANSITIONS * crowd * read.transition_share(linked),
        _COOCCURRENCE * crowd * read.cooccurrence_share(linked),
        _TRENDING * crowd * popular,
    )
