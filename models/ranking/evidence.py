"""Reading a history: what the user has done with each item, and where the items' links lead."""

from typing import NamedTuple

import numpy as np

from ...storage import limits
from ...storage.arrays import Bytes, Ints, Row, Rows
from ...storage.feedback import NEGATIVE
from ...storage.graph import Edges
from ...storage.kernels import inlined, shared
from ..signals import links
from ..signals.counts import Counts, link_weight
from ..signals.popularity import SLOW, log_count
from ..simd import prefetch
from .desk import Desk, clear, touch

VISIT_SECONDS = 1_800.0  # a longer silence starts a new visit
SOURCES = 24  # how many of the last items have their links followed
_REACHED = 2_048  # but no more once they have led to this many items
NEAR, FAR = 0.7, 0.93  # how their weight falls from one to the next
_AHEAD = 32  # events
_RECENT, _HABIT = 0.8, 0.99  # how an event's weight falls from one to the next


class History(NamedTuple):
    edges: Edges
    numbers: Ints  # the user's edges, oldest first
    type_slots: Bytes
    user: int  # -1 unless the user is in the graph
    at: float


@shared
def gather(desk: Desk, counts: Counts, listings: Rows, history: History) -> None:
    clear(desk)
    desk.summary[0]["user"], desk.summary[0]["at"] = history.user, history.at
    _recall(desk, history)
    _find_routines(desk)
    _summarise(desk, counts, listings)
    _find_manner(desk, counts)
    _follow_links(desk, counts)


@inlined
def _prefetch_edge(edges: Edges, edge: int) -> None:
    prefetch(edges.item, edge, 0)
    prefetch(edges.time, edge, 0)
    prefetch(edges.type, edge, 0)
    prefetch(edges.role, edge, 0)
    prefetch(edges.value, edge, 0)


@inlined
def _recall(desk: Desk, history: History) -> None:
    edges, summary = history.edges, desk.summary[0]
    position = rows = visit = touched = 0
    recent, habit, later = 1 - _RECENT, 1 - _HABIT, history.at
    summary["visit"] = summary["basket"] = summary["run"] = summary["last_time"] = summary["gap"] = 0
    for index in range(len(history.numbers) - 1, max(len(history.numbers) - limits.HISTORY, 0) - 1, -1):
        edge, coming = np.uint32(history.numbers[index]), history.numbers[max(index - _AHEAD, 0)]
        _prefetch_edge(edges, coming)
        item, time = edges.item[edge], edges.time[edge]
        place, touched = touch(desk, touched, item)
        evidence = desk.evidence[place]
        if edges.role[edge] == NEGATIVE:
            evidence["taken"] = 1
            continue
        visit += later - time > VISIT_SECONDS
        if evidence["past"] == 0:
            evidence["past"] = rows = rows + 1
            past = desk.past[rows]
            past["item"], past["position"], past["last_time"], past["visit"] = item, position, time, -1
            past["count"] = past["visits"] = past["recent"] = past["habit"] = 0
            past["follows"] = past["nearby"] = past["hour"] = past["day"] = 0
            past["type"] = history.type_slots[edges.type[edge]]
            past["value"] = edges.value[edge]
        past = desk.past[evidence["past"]]
        age = np.float32(max(0.0, history.at - time))
        past["count"] += 1
        past["hour"] += np.float32(0.1) / (np.float32(1) + age / np.float32(1_800)) ** 2
        past["day"] += np.float32(0.1) / (np.float32(1) + age / np.float32(86_400)) ** 2
        if position == 1:
            summary["gap"] = later - time
        past["recent"] += recent
        past["habit"] += habit
        past["visits"] += past["visit"] != visit
        past["first_time"], past["visit"] = time, visit
        desk.sequence[position] = evidence["past"]
        summary["last_time"] = max(summary["last_time"], time)
        summary["visit"] += visit == 0
        summary["basket"] += time == summary["last_time"]
        summary["run"] += rows == 1
        position, later = position + 1, time
        recent, habit = recent * _RECENT if position < 64 else 0.0, habit * _HABIT
    summary["events"], summary["past"], summary["touched"] = position, rows, touched


@inlined
def _find_routines(desk: Desk) -> None:
    """Credit what this user did next, and soon after, on earlier meetings with their latest items."""
    carried = 0.0
    for position in range(desk.summary[0]["events"] - 1, 0, -1):
        row, following = desk.sequence[position], desk.past[desk.sequence[position - 1]]
        carried = carried * 0.75 if carried > 1e-4 else 0.0
        if row <= 4 and position > desk.past[row]["position"]:
            share = 1.0 / desk.past[row]["count"]
            carried += share / row
            following["follows"] += share * (row == 1)
        following["nearby"] += 0.25 * carried


@inlined
def _summarise(desk: Desk, counts: Counts, listings: Rows) -> None:
    summary, totals = desk.summary[0], counts.totals[0]
    count, repeats = summary["events"], summary["events"] - summary["past"]
    if summary["user"] >= 0:
        count, repeats = counts.users[summary["user"]]["count"], counts.users[summary["user"]]["repeats"]
    usual = (totals["repeats"] + 0.5) / (totals["events"] + 2.0)
    summary["count"], summary["repeats"] = count, (repeats + 4 * usual) / (count + 4)
    summary["seen_odds"] = min(1.0, 5 * summary["repeats"])
    desk.topics[:] = 0
    popularity, weight, weights = 0.0, 1.0, 1e-9
    for row in range(1, min(summary["past"], SOURCES) + 1):
        item = desk.past[row]["item"]
        popularity += weight * log_count(counts.items[item]["slow"], totals["ticks"], SLOW)
        topics = listings[item]["topics"]
        if topics:
            for bit in range(64):
                desk.topics[bit] += weight * np.float32(topics >> np.uint64(bit) & np.uint64(1))
        weights, weight = weights + weight, weight * 0.85
    summary["popularity"] = popularity / weights
    for bit in range(64):
        desk.topics[bit] /= weights


@inlined
def link_scale(counts: Counts, item: int) -> float:
    """Turns the weights of an item's links into shares of its events, shrunk where it has had few."""
    return 1.0 / (counts.items[item]["weight"] + 2 * link_weight(counts.totals[0]["ticks"]))


@inlined
def _find_manner(desk: Desk, counts: Counts) -> None:
    """How the user has been moving: staying on one item, going the way that others go, or going against it."""
    summary, stays, forward, backward, weight = desk.summary[0], 0.0, 0.0, 0.0, 0.4
    for position in range(1, min(summary["events"], 32)):
        stays += 0.1 * 0.9**position * (desk.sequence[position] == desk.sequence[position - 1])
    for row in range(1, min(summary["past"], 5)):
        earlier, later = desk.past[row + 1]["item"], desk.past[row]["item"]
        table, scale = counts.items[earlier]["links"], weight * link_scale(counts, earlier)
        forward += scale * links.weight_of(counts.links, table, links.NEXT, later)
        backward += scale * links.weight_of(counts.links, table, links.PREVIOUS, later)
        weight *= 0.6
    summary["stays"], summary["forward"], summary["backward"] = stays, forward, backward


@inlined
def _follow_steps(desk: Desk, touched: int, table: Rows, is_last: bool, scale: float) -> int:
    """The transitions of the last item, or of the one before it."""
    for column in range(links.AHEAD[0]):
        share = scale * table[column]["weight"]
        if share:
            place, touched = touch(desk, touched, table[column]["item"])
            evidence = desk.evidence[place]
            if column >= links.PREVIOUS[0]:
                evidence["previous"] += share * is_last
            else:
                evidence["next"] += share * is_last
                evidence["next_but_one"] += share * (not is_last)
    return touched


@inlined
def _follow_links(desk: Desk, counts: Counts) -> None:
    summary = desk.summary[0]
    touched, near_share, far_share = summary["touched"], 1 - NEAR, 1 - FAR
    summary["stepped"] = recalled = touched
    for row in range(1, min(summary["past"], SOURCES) + 1):
        if touched - recalled > _REACHED:
            break
        for column in range(links.AHEAD[0], links.ROW, links.WAYS):
            prefetch(counts.links, counts.items[desk.past[min(row + 1, summary["past"])]["item"]]["links"], column)
        source = desk.past[row]["item"]
        table, scale = counts.links[counts.items[source]["links"]], link_scale(counts, source)
        last, near, far = np.float32(scale * (row == 1)), np.float32(scale * near_share), np.float32(scale * far_share)
        if row <= 2:
            touched = _follow_steps(desk, touched, table, row == 1, scale)
        for link in table[links.AHEAD[0] : links.BEHIND[0]]:
            weight = link["weight"]
            if weight:
                place, touched = touch(desk, touched, link["item"])
                evidence = desk.evidence[place]
                evidence["ahead_last"] += last * weight
                evidence["ahead_near"] += near * weight
                evidence["ahead_far"] += far * weight
        for link in table[links.BEHIND[0] :]:
            weight = link["weight"]
            if weight:
                place, touched = touch(desk, touched, link["item"])
                evidence = desk.evidence[place]
                evidence["behind_last"] += last * weight
                evidence["behind_near"] += near * weight
                evidence["behind_far"] += far * weight
        summary["stepped"] = touched if row <= 2 else summary["stepped"]
        near_share, far_share = near_share * NEAR, far_share * FAR
    summary["touched"] = touched


@inlined
def own_share(past: Row) -> float:
    """Roughly the chance of this item, if the next event is a repeat."""
    return 0.4 * past["recent"] + 0.4 * past["habit"] + 0.1 * past["follows"] + 0.1 * past["nearby"]


@inlined
def transition_share(evidence: Row) -> float:
    return 0.7 * evidence["next"] + 0.15 * evidence["next_but_one"] + 0.15 * evidence["previous"]


@inlined
def cooccurrence_share(evidence: Row) -> float:
    near = 2 * evidence["ahead_near"] + evidence["behind_near"]
    return 0.04 * (near + 2 * evidence["ahead_far"] + evidence["behind_far"])
