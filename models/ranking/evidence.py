"""Reading a history: what the user has done with each item, and where the items' links lead."""

from typing import NamedTuple

import numpy as np

from ...storage import limits
from ...storage.compute.arrays import Bytes, Ints, Row, Rows
from ...storage.compute.kernels import inlined, shared
from ...storage.compute.simd import prefetch
from ...storage.feedback import NEGATIVE, TARGET
from ...storage.graph.graph import Edges
from ..history import is_positive
from ..signals import links, pairs
from ..signals.counts import Counts, holder_of, link_weight
from ..signals.popularity import SLOW, log_count
from .desk import Desk, clear, place_of, touch

VISIT_SECONDS = 1_800.0  # a longer silence starts a new visit
SOURCES = 24  # how many of the last items have their links followed
_REACHED = 2_048  # but no more once they have led to this many items
NEAR, FAR = 0.7, 0.93  # how their weight falls from one to the next
_AHEAD = 32  # events
_LOW_RUN = 3  # low ratings in a row, up to which the last one still tells where in a list the user is
SCANNED = 32 * limits.HISTORY  # events, among which those that count are looked for
CROWD = 50  # people. No item is offered to so many on the word of one
_RECENT, _HABIT = 0.8, 0.99  # how an event's weight falls from one to the next


class History(NamedTuple):
    edges: Edges
    numbers: Ints  # the user's edges, oldest first
    type_slots: Bytes
    user: int  # -1 unless the user is in the graph
    at: float  # NaN for the stream's clock, or the time of the last event that counts if that is later


@shared
def gather(desk: Desk, counts: Counts, listings: Rows, history: History) -> None:
    clear(desk)
    summary = desk.summary[0]
    summary["user"], summary["at"] = history.user, history.at
    summary["holder"] = holder_of(counts, history.user) if history.user >= 0 else -1
    _select(desk, counts, history)
    if np.isnan(history.at):
        last = history.edges.time[desk.recalled[0]] if summary["events"] else 0.0
        summary["at"] = max(counts.totals[0]["clock"], last)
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
def _passed_item(newest_first: Ints, history: History) -> int:
    """The item of the last event, if that is a low rating of a learned type that closely follows a like. Else -1."""
    edges = history.edges
    for edge in newest_first[1 : _LOW_RUN + 1]:
        last = newest_first[0]
        is_low = edges.role[last] == NEGATIVE and history.type_slots[edges.type[last]] > 0
        if is_low and edges.role[edge] == TARGET and edges.time[last] - edges.time[edge] <= VISIT_SECONDS:
            return edges.item[last]
    return -1


@inlined
def _select(desk: Desk, counts: Counts, history: History) -> None:
    """Find the latest positive events, less those on items that the user disliked last, which are ruled out."""
    edges, numbers, summary = history.edges, history.numbers, desk.summary[0]
    read = events = touched = 0
    for index in range(len(numbers) - 1, max(len(numbers) - SCANNED, 0) - 1, -1):
        edge = numbers[index]
        _prefetch_edge(edges, numbers[max(index - _AHEAD, 0)])
        item, role = edges.item[edge], edges.role[edge]
        if role != NEGATIVE and not is_positive(edges, history.type_slots, edge):
            continue
        place, touched = touch(desk, touched, item)
        evidence = desk.evidence[place]
        if evidence["verdict"] == 0:
            evidence["verdict"] = np.int8(role == TARGET) - np.int8(role == NEGATIVE)
        desk.recalled[read], read = edge, read + 1
        if read == limits.HISTORY:
            break
    any_dislike = summary["user"] >= 0 and counts.totals[0]["negatives"] > 0
    for evidence in desk.evidence[1 : touched + 1]:
        if evidence["verdict"] == 0 and any_dislike:  # it may lie before the events that were read
            evidence["verdict"] -= (
                pairs.facts_of(counts.pairs, summary["holder"], evidence["item"]) & pairs.DISLIKED != 0
            )
        evidence["taken"] = evidence["verdict"] < 0
    summary["passed"] = _passed_item(desk.recalled[:read], history)
    for edge in desk.recalled[:read]:
        desk.recalled[events] = edge
        events += edges.role[edge] != NEGATIVE and desk.evidence[place_of(desk, edges.item[edge])]["verdict"] >= 0
    summary["events"], summary["touched"] = events, touched


@inlined
def _recall(desk: Desk, history: History) -> None:
    edges, summary = history.edges, desk.summary[0]
    position = rows = visit = 0
    recent, habit, later = 1 - _RECENT, 1 - _HABIT, summary["at"]
    summary["visit"] = summary["basket"] = summary["run"] = summary["last_time"] = summary["gap"] = 0
    for edge in desk.recalled[: summary["events"]]:
        item, time = edges.item[edge], edges.time[edge]
        evidence = desk.evidence[place_of(desk, item)]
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
        age = np.float32(max(0.0, summary["at"] - time))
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
    summary["past"] = rows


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
def support_needed(counts: Counts, item: int) -> int:
    """What a link from this item must rest on to be followed."""
    if counts.totals[0]["people"] < CROWD:
        return links.ONE_REPEAT
    return links.SEVERAL if counts.items[item]["people"] >= CROWD else links.ONE_PERSON


@inlined
def _find_manner(desk: Desk, counts: Counts) -> None:
    """How the user has been moving: staying on one item, going the way that others go, or going against it."""
    summary, stays, forward, backward, weight = desk.summary[0], 0.0, 0.0, 0.0, 0.4
    for position in range(1, min(summary["events"], 32)):
        stays += 0.1 * 0.9**position * (desk.sequence[position] == desk.sequence[position - 1])
    for row in range(1, min(summary["past"], 5)):
        earlier, later = desk.past[row + 1]["item"], desk.past[row]["item"]
        table, scale = counts.items[earlier]["links"], weight * link_scale(counts, earlier)
        forward += scale * links.weight_of(counts.links, table, links.NEXT, later, links.ONE_REPEAT)
        backward += scale * links.weight_of(counts.links, table, links.PREVIOUS, later, links.ONE_REPEAT)
        weight *= 0.6
    summary["stays"], summary["forward"], summary["backward"] = stays, forward, backward


@inlined
def _follow_steps(desk: Desk, touched: int, table: Rows, is_last: bool, scale: float, support: int) -> int:
    """The transitions of the last item, or of the one before it."""
    for column in range(links.AHEAD[0]):
        share = scale * links.supported_weight(table[column], support)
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
        support = support_needed(counts, source)
        last, near, far = np.float32(scale * (row == 1)), np.float32(scale * near_share), np.float32(scale * far_share)
        if row <= 2:
            touched = _follow_steps(desk, touched, table, row == 1, scale, support)
        for link in table[links.AHEAD[0] : links.BEHIND[0]]:
            weight = links.supported_weight(link, support)
            if weight:
                place, touched = touch(desk, touched, link["item"])
                evidence = desk.evidence[place]
                evidence["ahead_last"] += last * weight
                evidence["ahead_near"] += near * weight
                evidence["ahead_far"] += far * weight
        for link in table[links.BEHIND[0] :]:
            weight = links.supported_weight(link, support)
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
