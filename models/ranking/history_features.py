"""The first stage: what the user has done with each item, and which items the latest ones are linked to."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...storage import limits
from ...storage.compute.arrays import Bytes, Ints, Row, Rows
from ...storage.compute.kernels import inlined, shared
from ...storage.compute.simd import prefetch
from ...storage.feedback import NEGATIVE, OTHER, PURCHASE, TARGET
from ...storage.graph.graph import Edges
from ..history import is_positive
from ..signals import links, pairs
from ..signals.counts import Counts, holder_of, link_weight
from ..signals.popularity import SLOW, log_count

SCANNED = 32 * limits.HISTORY  # events, among which those that count are looked for
TOUCHED = 1 << 13  # items that one history and its links can reach. Kernels do not check it
RECENT_ITEMS = 24  # the last items, whose co-occurrences, categories and popularity are read
CROWD = 50  # people. No item is offered to so many on the word of one
NEAR, FAR = 0.7, 0.93  # two rates at which a co-occurrence's weight falls from one recent item to the next
AFTER, BEFORE = range(2)  # the side of a recent item on which another one occurs
_REACHED = 2_048  # linked items, past which no further recent item is followed
_SESSION_SECONDS = 1_800.0  # a longer silence starts a new session
_LOW_RUN = 3  # low ratings in a row, up to which the last one still tells where in a list the user is
_SHORT_TERM, _LONG_TERM, _SHORT_EVENTS = 0.8, 0.99, 64  # how an event's weight falls, and where the first one ends
_HOUR, _DAY, _AGED = map(np.float32, (1_800, 86_400, 0.1))  # an event weighs _AGED / (1 + age / span)²
_ROUTINE_ITEMS, _ROUTINE_FADE, _FAINT = 4, 0.75, 1e-4  # whose sequels count, how fast they fade, and down to what
_PRIOR_EVENTS, _SEEN_ODDS = 4, 5  # the log's repeat rate counts as so many events; seen items' odds over that rate
_TASTE_FADE = 0.85  # from one recent item to the next, for categories and popularity
_STAY_EVENTS, _STAY_FADE, _MOVES, _MOVE_FADE = 32, 0.9, 4, 0.6  # how far back the user's direction is read
_RECENCY, _ROUTINE = 0.4, 0.1  # the weights in `repeat_share`
_NEXT, _INDIRECT = 0.7, 0.15  # in `transition_share`
_OCCURS_AFTER, _OCCURS_BEFORE = 0.08, 0.04  # in `cooccurrence_share`
_CATEGORY_BITS = 64  # of a listing
_PREFETCHED = 32  # events

_SUMMARY = np.dtype(
    [("at", "f8"), ("last_time", "f8"), ("categories", "f4", _CATEGORY_BITS)]  # each bit's share of the recent items
    + [(name, "f4") for name in ("repeats", "seen_odds", "popularity", "gap", "stays", "forward", "backward")]
    + [(name, "i4") for name in ("user", "holder", "count", "events", "distinct", "session", "basket", "run")]
    + [("low_rated", "i4")]  # an item that the user has just rated low amid likes, or -1
    + [("stepped", "i4"), ("touched", "i4")]  # the last rows of `linked` that can have transitions, and that are in use
)
_LINKED = np.dtype(
    [(name, "f4") for name in ("next", "next_but_one", "previous")]
    + [(name, "f4", 2) for name in ("last", "near", "far")]  # co-occurrence with the recent items, on each side
    + [("item", "i4"), ("past", "i2")]  # its row of `past`, or 0
    + [("verdict", "i2")]  # 1 if the latest like or dislike of it that was read is a like, -1 if a dislike, or else 0
)
_PAST = np.dtype(
    [("last_time", "f8"), ("first_time", "f8")]
    + [(name, "f4") for name in ("count", "sessions", "short_term", "long_term", "follows", "nearby", "hour", "day")]
    + [("value", "f4"), ("item", "i4"), ("position", "i4"), ("type", "i4"), ("intent", "i4"), ("session", "i4")]
)


class HistoryFeatures(NamedTuple):
    """The query buffers of this stage. Row 0 of `linked` and of `past` is all zeros, and stands for any other item."""

    summary: Rows  # one row, about the user. `count` is of all their events, and `events` of those that were read
    rows: NDArray[np.uint16]  # for each item, its row of `linked`, which is small enough to stay in the cache
    linked: Rows  # the items of the history, and those that they are linked to
    past: Rows  # the distinct items of the history, newest first
    edges: Ints  # the events that were read, newest first
    sequence: Ints  # the same, as rows of `past`


class UserEvents(NamedTuple):
    edges: Edges
    numbers: Ints  # the user's edges, oldest first
    type_slots: Bytes
    intents: Bytes
    user: int  # -1 unless the user is in the graph
    at: float  # NaN for the stream's clock, or the time of the last event that counts if that is later


def new_history_features() -> HistoryFeatures:
    linked, past = np.zeros(TOUCHED, _LINKED), np.zeros(limits.HISTORY + 1, _PAST)
    edges, sequence = np.zeros((2, limits.HISTORY), np.int32)
    return HistoryFeatures(np.zeros(1, _SUMMARY), np.zeros(0, np.uint16), linked, past, edges, sequence)


@shared
def read_history(history: HistoryFeatures, counts: Counts, listings: Rows, events: UserEvents) -> None:
    summary = history.summary[0]
    for row in range(1, summary["touched"] + 1):
        history.rows[np.uint32(history.linked[row]["item"])] = 0
        history.linked[row] = history.linked[0]
    summary["user"], summary["at"] = events.user, events.at
    summary["holder"] = holder_of(counts, events.user) if events.user >= 0 else -1
    _select_events(history, counts, events)
    if np.isnan(events.at):
        last = events.edges.time[history.edges[0]] if summary["events"] else 0.0
        summary["at"] = max(counts.totals[0]["clock"], last)
    _count_items(history, events)
    _find_routines(history)
    _summarise(history, counts, listings)
    _find_direction(history, counts)
    _follow_links(history, counts)


@inlined
def row_of(history: HistoryFeatures, item: int) -> int:
    """An item's row of `linked`, to be read."""
    return history.rows[np.uint32(item)]


@inlined
def past_row(history: HistoryFeatures, item: int) -> int:
    """1 for the user's last item, 2 for the one before, and so on. 0 for an item that is not in the history."""
    return history.linked[row_of(history, item)]["past"]


@inlined
def _touch(history: HistoryFeatures, touched: int, item: int) -> tuple[int, int]:
    """An item's row of `linked`, to be written, and the new count of such rows."""
    known = row_of(history, item)
    touched += known == 0
    history.rows[np.uint32(item)] = row = np.uint16(known + touched * (known == 0))
    history.linked[row]["item"] = item
    return row, touched  # type: ignore[return-value]


@inlined
def _low_rated_item(newest_first: Ints, events: UserEvents) -> int:
    """The item of the last event, if that is a low rating of a learned type that closely follows a like. Else -1."""
    edges = events.edges
    for edge in newest_first[1 : _LOW_RUN + 1]:
        last = newest_first[0]
        is_low = edges.role[last] == NEGATIVE and events.type_slots[edges.type[last]] > 0
        if is_low and edges.role[edge] == TARGET and edges.time[last] - edges.time[edge] <= _SESSION_SECONDS:
            return edges.item[last]
    return -1


@inlined
def _select_events(history: HistoryFeatures, counts: Counts, events: UserEvents) -> None:
    """Find the latest positive events, less those on items that the user disliked last."""
    edges, numbers, summary = events.edges, events.numbers, history.summary[0]
    read = kept = touched = 0
    for index in range(len(numbers) - 1, max(len(numbers) - SCANNED, 0) - 1, -1):
        edge, coming = numbers[index], numbers[max(index - _PREFETCHED, 0)]
        prefetch(edges.item, coming, 0)
        prefetch(edges.time, coming, 0)
        prefetch(edges.type, coming, 0)
        prefetch(edges.role, coming, 0)
        prefetch(edges.value, coming, 0)
        item, role = edges.item[edge], edges.role[edge]
        if role != NEGATIVE and not is_positive(edges, events.type_slots, edge):
            continue
        row, touched = _touch(history, touched, item)
        if history.linked[row]["verdict"] == 0:
            history.linked[row]["verdict"] = np.int8(role == TARGET) - np.int8(role == NEGATIVE)
        history.edges[read], read = edge, read + 1
        if read == limits.HISTORY:
            break
    if summary["user"] >= 0 and counts.totals[0]["negatives"] > 0:
        for linked in history.linked[1 : touched + 1]:
            if linked["verdict"] == 0:  # a dislike may lie before the events that were read
                facts = pairs.facts_of(counts.pairs, summary["holder"], linked["item"])
                linked["verdict"] -= facts & pairs.DISLIKED != 0
    summary["low_rated"] = _low_rated_item(history.edges[:read], events)
    for edge in history.edges[:read]:
        history.edges[kept] = edge
        kept += edges.role[edge] != NEGATIVE and history.linked[row_of(history, edges.item[edge])]["verdict"] >= 0
    summary["events"], summary["touched"] = kept, touched


@inlined
def _count_items(history: HistoryFeatures, events: UserEvents) -> None:
    """Fill `past` and `sequence`, and measure the current session, basket and run of one item."""
    edges, summary = events.edges, history.summary[0]
    rows = session = 0
    short_term, long_term, later = 1 - _SHORT_TERM, 1 - _LONG_TERM, summary["at"]
    summary["session"] = summary["basket"] = summary["run"] = summary["last_time"] = summary["gap"] = 0
    for position, edge in enumerate(history.edges[: summary["events"]]):
        item, time = edges.item[edge], edges.time[edge]
        linked = history.linked[row_of(history, item)]
        session += later - time > _SESSION_SECONDS
        if linked["past"] == 0:
            linked["past"] = rows = rows + 1
            history.past[rows] = history.past[0]
            past = history.past[rows]
            past["item"], past["position"], past["last_time"], past["session"] = item, position, time, -1
            intent = events.intents[edges.type[edge]]
            past["intent"] = PURCHASE if intent == OTHER and edges.order[edge] else intent
            past["type"], past["value"] = events.type_slots[edges.type[edge]], edges.value[edge]
        past, age = history.past[linked["past"]], np.float32(max(0.0, summary["at"] - time))
        past["count"] += 1
        past["hour"] += _AGED / (np.float32(1) + age / _HOUR) ** 2
        past["day"] += _AGED / (np.float32(1) + age / _DAY) ** 2
        past["short_term"] += short_term
        past["long_term"] += long_term
        past["sessions"] += past["session"] != session
        past["first_time"], past["session"], history.sequence[position] = time, session, linked["past"]
        if position == 1:
            summary["gap"] = later - time
        summary["last_time"] = max(summary["last_time"], time)
        summary["session"] += session == 0
        summary["basket"] += time == summary["last_time"]
        summary["run"] += rows == 1
        short_term = short_term * _SHORT_TERM if position + 1 < _SHORT_EVENTS else 0.0
        long_term, later = long_term * _LONG_TERM, time
    summary["distinct"] = rows


@inlined
def _find_routines(history: HistoryFeatures) -> None:
    """Credit what this user did next, and soon after, on earlier meetings with their latest items."""
    carried = 0.0
    for position in range(history.summary[0]["events"] - 1, 0, -1):
        row, following = history.sequence[position], history.past[history.sequence[position - 1]]
        carried = carried * _ROUTINE_FADE if carried > _FAINT else 0.0
        if row <= _ROUTINE_ITEMS and position > history.past[row]["position"]:
            share = 1.0 / history.past[row]["count"]
            carried += share / row
            following["follows"] += share * (row == 1)
        following["nearby"] += (1 - _ROUTINE_FADE) * carried


@inlined
def _summarise(history: HistoryFeatures, counts: Counts, listings: Rows) -> None:
    """The user's repeat rate, and the popularity and categories of their recent items."""
    summary, totals = history.summary[0], counts.totals[0]
    count, repeats = summary["events"], summary["events"] - summary["distinct"]
    if summary["user"] >= 0:
        count, repeats = counts.users[summary["user"]]["count"], counts.users[summary["user"]]["repeats"]
    usual = (totals["repeats"] + 0.5) / (totals["events"] + 2.0)  # a quarter, in an empty log
    summary["count"], summary["repeats"] = count, (repeats + _PRIOR_EVENTS * usual) / (count + _PRIOR_EVENTS)
    summary["seen_odds"] = min(1.0, _SEEN_ODDS * summary["repeats"])
    shares, popularity, weight, weights = summary["categories"][:], 0.0, 1.0, 1e-9
    shares[:] = 0
    for past in history.past[1 : min(summary["distinct"], RECENT_ITEMS) + 1]:
        popularity += weight * log_count(counts.items[past["item"]]["slow"], totals["ticks"], SLOW)
        topics = listings[past["item"]]["topics"]
        if topics:
            for bit in range(_CATEGORY_BITS):
                shares[bit] += weight * np.float32(topics >> np.uint64(bit) & np.uint64(1))
        weights, weight = weights + weight, weight * _TASTE_FADE
    summary["popularity"] = popularity / weights
    for bit, share in enumerate(shares):
        shares[bit] = share / weights


@inlined
def _find_direction(history: HistoryFeatures, counts: Counts) -> None:
    """How the user has been moving: staying on one item, going the way that others go, or going against it."""
    summary, sequence, stays, forward, backward = history.summary[0], history.sequence, 0.0, 0.0, 0.0
    for position in range(1, min(summary["events"], _STAY_EVENTS)):
        stays += (1 - _STAY_FADE) * _STAY_FADE**position * (sequence[position] == sequence[position - 1])
    for move in range(min(summary["distinct"] - 1, _MOVES)):
        earlier, later = history.past[move + 2]["item"], history.past[move + 1]["item"]
        weight = (1 - _MOVE_FADE) * _MOVE_FADE**move
        forward += weight * link_share(counts, earlier, links.NEXT, later, links.ONE_REPEAT)
        backward += weight * link_share(counts, earlier, links.PREVIOUS, later, links.ONE_REPEAT)
    summary["stays"], summary["forward"], summary["backward"] = stays, forward, backward


@inlined
def _follow_links(history: HistoryFeatures, counts: Counts) -> None:
    """Add up the transitions of the last two items, and the co-occurrences of the recent ones."""
    summary, near_share, far_share = history.summary[0], 1 - NEAR, 1 - FAR
    summary["stepped"] = touched = own = summary["touched"]
    for back in range(1, min(summary["distinct"], RECENT_ITEMS) + 1):
        if touched - own > _REACHED:
            break
        source, coming = history.past[back]["item"], history.past[min(back + 1, summary["distinct"])]["item"]
        for column in range(links.OCCURS_AFTER[0], links.ROW, links.WAYS):
            prefetch(counts.links, counts.items[coming]["links"], column)
        table, scale = counts.links[counts.items[source]["links"]], _link_scale(counts, source)
        support = support_needed(counts, source)
        if back <= 2:
            summary["stepped"] = touched = _follow_transitions(history, touched, table, back == 1, scale, support)
        last, near, far = np.float32(scale * (back == 1)), np.float32(scale * near_share), np.float32(scale * far_share)
        for side, (first, width) in enumerate((links.OCCURS_AFTER, links.OCCURS_BEFORE)):
            for link in table[first : first + width]:
                weight = links.supported_weight(link, support)
                if weight:
                    row, touched = _touch(history, touched, link["item"])
                    history.linked[row]["last"][side] += last * weight
                    history.linked[row]["near"][side] += near * weight
                    history.linked[row]["far"][side] += far * weight
        near_share, far_share = near_share * NEAR, far_share * FAR
    summary["touched"] = touched


@inlined
def _follow_transitions(
    history: HistoryFeatures, touched: int, table: Rows, is_last: bool, scale: float, support: int
) -> int:
    for column in range(links.OCCURS_AFTER[0]):
        share = scale * links.supported_weight(table[column], support)
        if share:
            row, touched = _touch(history, touched, table[column]["item"])
            if column >= links.PREVIOUS[0]:
                history.linked[row]["previous"] += share * is_last
            else:
                history.linked[row]["next"] += share * is_last
                history.linked[row]["next_but_one"] += share * (not is_last)
    return touched


@inlined
def _link_scale(counts: Counts, item: int) -> float:
    """Turns the weights of an item's links into shares of its events, shrunk as if it had had two more."""
    return 1.0 / (counts.items[item]["weight"] + 2 * link_weight(counts.totals[0]["ticks"]))


@inlined
def link_share(counts: Counts, source: int, table: links.Table, item: int, support: int) -> float:
    """The share of `source`'s events that one of its tables links to `item`."""
    weight = links.weight_of(counts.links, counts.items[source]["links"], table, item, support)
    return _link_scale(counts, source) * weight


@inlined
def support_needed(counts: Counts, item: int) -> int:
    """How many people a link from this item must rest on to be followed."""
    if counts.totals[0]["people"] < CROWD:
        return links.ONE_REPEAT
    return links.SEVERAL if counts.items[item]["people"] >= CROWD else links.ONE_PERSON


@inlined
def pair_count(history: HistoryFeatures, counts: Counts, item: int) -> float:
    """The user's positive events on an item, also those before the events that were read."""
    summary = history.summary[0]
    if summary["count"] > summary["events"]:
        return pairs.count_in(pairs.facts_of(counts.pairs, summary["holder"], item))
    return history.past[past_row(history, item)]["count"]


@inlined
def repeat_share(past: Row) -> float:
    """Roughly the chance of an item of the history, if the next event is a repeat."""
    return _RECENCY * (past["short_term"] + past["long_term"]) + _ROUTINE * (past["follows"] + past["nearby"])


@inlined
def transition_share(linked: Row) -> float:
    return _NEXT * linked["next"] + _INDIRECT * (linked["next_but_one"] + linked["previous"])


@inlined
def cooccurrence_share(linked: Row) -> float:
    near, far = linked["near"], linked["far"]
    return _OCCURS_AFTER * (near[AFTER] + far[AFTER]) + _OCCURS_BEFORE * (near[BEFORE] + far[BEFORE])


@inlined
def category_share(history: HistoryFeatures, topics: int) -> float:
    """How much of the recent history is in an item's categories, from 0 to 1."""
    shares, total, bits, rest = history.summary[0]["categories"], 0.0, 0, np.uint64(topics)
    while rest:
        lowest = rest & (~rest + np.uint64(1))
        total += shares[(np.float32(lowest).view(np.int32) >> 23) - 127]  # the exponent is the bit's position
        bits, rest = bits + 1, rest ^ lowest
    return total / max(bits, 1)
