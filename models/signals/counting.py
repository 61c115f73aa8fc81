"""The kernels that move the counters, at each edge and at a merge."""

import numpy as np

from ...storage.compute.arrays import Bytes, Ints, Row
from ...storage.compute.kernels import inlined, kernel
from ...storage.compute.simd import prefetch
from ...storage.feedback import NEGATIVE, TARGET
from ...storage.graph.graph import Edges
from ..history import is_positive
from . import links, pairs, popularity
from .counts import TICKS_PER_MARK, WINDOW, Counts, holder_of, link_weight, prefetch_item, tick_at
from .popularity import MEDIUM, SLOW, raised
from .purchases import count_purchase

_FADE = 0.9  # of a link's weight, for each item in between
_REPEAT, _LOW = 1, 2  # the flags of an entry of `recent`: the item had been met before; it was rated low
_BURST = 100  # ticks that one user may supply, beyond half of them all


@inlined
def _in_burst(counts: Counts, user: Row) -> bool:
    return user["paid_at"] - counts.totals[0]["ticks"] >= _BURST


@inlined
def _tick_of(counts: Counts, user: Row, time: float) -> int:
    """The present tick; or for a late event, the tick that the stream had at its time.

    The present moves on, except during one user's burst, which would otherwise fade what everybody else has done.
    """
    totals = counts.totals[0]
    high = totals["ticks"] // TICKS_PER_MARK
    if time >= counts.marks[high]:
        if _in_burst(counts, user):
            return totals["ticks"]
        user["paid_at"] = max(user["paid_at"], totals["ticks"]) + 2
        totals["ticks"] += 1
        if totals["ticks"] % TICKS_PER_MARK == 0:
            counts.marks[high + 1] = totals["clock"]
        return totals["ticks"]
    return tick_at(counts, time)


@inlined
def _overrule(counts: Counts, item: int, overruled: int, liked_now: bool) -> None:
    """Of two verdicts on a pair, take the earlier one out of the item's popularity. `overruled` is its facts."""
    if pairs.is_liked(overruled):
        node, tick = counts.items[item], counts.like_ticks[pairs.verdict_in(overruled)]
        if liked_now:
            popularity.remove_like(node, tick)
        else:
            popularity.withdraw_like(node, tick)
            node["withdrawn"] += 1
    totals = counts.totals[0]
    if counts.items[item]["events"]:
        totals["pooled"] = popularity.enter_pool(counts.pool, totals["pooled"], counts.items, item)


@inlined
def _count_target(counts: Counts, edges: Edges, edge: int, tick: int, known: int, latest: bool) -> None:
    """`known` is the pair's facts before this edge, and `latest` whether this edge is now its verdict."""
    totals, item, time = counts.totals[0], counts.items[edges.item[edge]], edges.time[edge]
    repeat = pairs.count_in(known) > 0
    if latest:
        counts.like_ticks[edge] = tick
        popularity.add_like(item, tick)
        if counts.users[edges.user[edge]]["count"] == 0:
            item["entry"] = raised(item["entry"], tick / SLOW)
        if not repeat:
            item["novel"] = raised(item["novel"], tick / MEDIUM)
    item["first_time"] = min(item["first_time"], time) if item["events"] else time
    item["last_time"], item["last_tick"] = max(item["last_time"], time), max(item["last_tick"], tick)
    item["events"] += 1
    item["repeats"] += repeat
    totals["events"] += 1
    totals["repeats"] += repeat


@inlined
def _count_value(item: Row, value: float) -> None:
    if not np.isnan(value):
        item["values"] += 1
        item["value"] += (np.arcsinh(value) - item["value"]) / item["values"]


@inlined
def _entry(item: int, flags: int) -> int:
    return item + 1 << 2 | flags


@inlined
def _item_in(entry: int) -> int:
    """-1 for an empty entry."""
    return (entry >> 2) - 1


@inlined
def _link(counts: Counts, user: int, item: int, weight: float, repeat: bool) -> None:
    row, recent, forward = counts.items[item]["links"], counts.users[user]["recent"], links.mark_of(user, repeat)
    for distance in range(WINDOW):
        earlier, backward = _item_in(recent[distance]), links.mark_of(user, recent[distance] & _REPEAT != 0)
        if earlier < 0:
            return
        earlier_row, liked = counts.items[earlier]["links"], recent[distance] & _LOW == 0
        if distance == 0:
            links.strengthen(counts.links, earlier_row, links.NEXT, item, weight, forward)
            if earlier == item:
                return
            if liked:
                links.strengthen(counts.links, row, links.PREVIOUS, earlier, weight, backward)
        if earlier != item:
            links.strengthen(counts.links, earlier_row, links.OCCURS_AFTER, item, weight, forward)
            if liked:
                links.strengthen(counts.links, row, links.OCCURS_BEFORE, earlier, weight, backward)
        weight *= _FADE


@inlined
def _remember(recent: Ints, item: int, flags: int) -> None:
    """A run of one item is kept once."""
    if _item_in(recent[0]) != item:
        for distance in range(WINDOW - 1, 0, -1):
            recent[distance] = recent[distance - 1]
        recent[0] = _entry(item, flags)


@inlined
def _forget(recent: Ints, item: int) -> None:
    kept = 0
    for distance in range(WINDOW):
        entry, recent[distance] = recent[distance], 0
        if _item_in(entry) != item:
            recent[kept], kept = entry, kept + 1


@inlined
def _count_positive(counts: Counts, edges: Edges, edge: int, known: int, latest: bool) -> None:
    totals, row, item, time = counts.totals[0], edges.user[edge], edges.item[edge], edges.time[edge]
    user, node, is_target = counts.users[row], counts.items[item], edges.role[edge] == TARGET
    if node["links"] == 0:
        totals["linked"] += 1
        node["links"] = totals["linked"]
    tick, repeat = _tick_of(counts, user, time) if is_target else totals["ticks"], pairs.count_in(known) > 0
    if node["last_user"] != row + 1:
        node["weight"] += link_weight(tick)
        node["last_user"] = row + 1
    if is_target:
        _count_target(counts, edges, edge, tick, known, latest)
    totals["people"] += user["count"] == 0
    user["count"] += 1
    user["repeats"] += repeat
    # A burst on items that nobody else likes would wear down the links that others have made.
    flooding = _in_burst(counts, user) and node["people"] <= 1
    if time >= user["last_time"] and (latest or not known & pairs.DISLIKED) and not flooding:
        user["last_time"] = time
        if is_target:
            _link(counts, row, item, link_weight(tick), repeat)
        _remember(user["recent"], item, _REPEAT * repeat)


@inlined
def _count_negative(counts: Counts, edges: Edges, edge: int, known: int) -> None:
    """No link may lead to the item. A low rating is still a step on the user's way, so links may lead on from it."""
    user, item = counts.users[edges.user[edge]], edges.item[edge]
    _forget(user["recent"], item)
    is_rating = not np.isnan(edges.value[edge]) and pairs.verdict_in(known) < 0
    if is_rating and counts.items[item]["links"] and edges.time[edge] >= user["last_time"]:
        counts.items[item]["weight"] += link_weight(counts.totals[0]["ticks"])
        _remember(user["recent"], item, _LOW)


@inlined
def _prefetch_links(counts: Counts, recent: Ints, item: int) -> None:
    row = counts.items[item]["links"]
    prefetch(counts.links, row, links.first_way(links.PREVIOUS, _item_in(recent[0])))
    prefetch(counts.links, counts.items[max(_item_in(recent[0]), 0)]["links"], links.first_way(links.NEXT, item))
    for distance in range(WINDOW):
        earlier = max(_item_in(recent[distance]), 0)
        prefetch(counts.links, counts.items[earlier]["links"], links.first_way(links.OCCURS_AFTER, item))
        prefetch(counts.links, row, links.first_way(links.OCCURS_BEFORE, earlier))


@kernel
def count_edges(counts: Counts, edges: Edges, type_slots: Bytes, intents: Bytes, start: int, stop: int) -> int:
    """Returns `stop`, or the first edge for which an array must grow."""
    totals = counts.totals[0]
    for edge in range(start, stop):
        if (
            totals["pairs"] + 2 >= 0.7 * len(counts.pairs)
            or totals["linked"] + 2 > len(counts.links)
            or totals["ticks"] // TICKS_PER_MARK + 2 > len(counts.marks)
        ):
            return edge
        soon, later = min(edge + 1, stop - 1), min(edge + 4, stop - 1)
        prefetch(counts.users, edges.user[min(edge + 8, stop - 1)], 0)
        prefetch(counts.pairs, pairs.home(counts.pairs, holder_of(counts, edges.user[later]), edges.item[later]), 0)
        prefetch_item(counts, edges.item[later])
        _prefetch_links(counts, counts.users[edges.user[soon]]["recent"], edges.item[soon])

        user, item, time, role = edges.user[edge], edges.item[edge], edges.time[edge], edges.role[edge]
        positive, is_verdict = is_positive(edges, type_slots, edge), role in (TARGET, NEGATIVE)
        facts = pairs.of_edge(edges, edge, positive, is_verdict)
        known, latest = pairs.add(counts.pairs, holder_of(counts, user), item, facts, edges)
        totals["pairs"] += known == 0
        totals["negatives"] += role == NEGATIVE
        if positive or is_verdict:
            totals["clock"], totals["last_time"] = max(totals["clock"], min(time, totals["last_time"])), time
        if is_verdict and pairs.verdict_in(known) < 0:
            _count_value(counts.items[item], edges.value[edge])
        if positive:
            _count_positive(counts, edges, edge, known, latest)
            count_purchase(counts, edges, edge, intents[edges.type[edge]], known)
        elif latest:
            _count_negative(counts, edges, edge, known)
        if latest:
            _overrule(counts, item, known, positive)
    return stop


@kernel
def move_pairs(counts: Counts, edges: Edges, moved: Ints, leaving: int, staying: int) -> int:
    """Move the pairs of these edges from one holder to another. Returns how many items both had positive events on."""
    shared = 0
    for edge in moved:
        item = edges.item[edge]
        facts = pairs.remove(counts.pairs, leaving, item + pairs.PURCHASES)
        if facts != 0:
            counts.totals[0]["pairs"] -= pairs.add(counts.pairs, staying, item + pairs.PURCHASES, facts, edges)[0] != 0
        facts = pairs.remove(counts.pairs, leaving, item)
        if facts != 0:
            known, latest = pairs.add(counts.pairs, staying, item, facts, edges)
            _overrule(counts, item, known if latest else facts, pairs.is_liked(facts if latest else known))
            counts.totals[0]["pairs"] -= known != 0
            shared += pairs.count_in(known) > 0 and pairs.count_in(facts) > 0
    return shared
