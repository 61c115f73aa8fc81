"""All the counters together, and the one kernel that moves them."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from ...storage.adjacency import Adjacency
from ...storage.arrays import Doubles, Ints, Longs, Rows, grown, zeros
from ...storage.feedback import NEGATIVE, TARGET
from ...storage.graph import Edges, Graph
from ...storage.kernels import inlined, kernel
from ..simd import prefetch
from . import links, pairs, popularity
from .popularity import FAST, MEDIUM, SLOW, raised

WINDOW = 10  # how many of a user's last items a new one is linked with
_FADE = 0.9  # of a link's weight, for each item in between
_TICKS_PER_MARK = 64

USER = np.dtype([("last_time", "f8"), ("count", "i4"), ("repeats", "i4"), ("recent", "i4", 12)])
"""`recent` holds one more than each of the last items, newest first, with runs of one item counted once."""

_TOTALS = np.dtype(
    [("clock", "f8"), ("last_time", "f8")]
    + [(name, "i8") for name in ("ticks", "events", "repeats", "pairs", "linked", "pooled", "negatives")]
)


class Counts(NamedTuple):
    totals: Rows  # one row
    users: Rows
    items: Rows
    links: Rows  # [1 + linked items, links.ROW]
    pairs: Longs
    pool: Ints
    marks: Doubles  # the clock at every 64th tick


def _no_counts() -> Counts:
    return Counts(
        np.zeros(1, _TOTALS),
        np.zeros(0, USER),
        np.zeros(0, popularity.ITEM),
        zeros((1, links.ROW), links.LINK),
        np.zeros((16, 2), np.int64),
        np.zeros(popularity.POOL, np.int32),
        np.zeros(1),
    )


@dataclass
class Signals:
    """What is known from the first `applied` edges of a graph without any model."""

    counts: Counts = field(default_factory=_no_counts)
    by_user: Adjacency = field(default_factory=Adjacency)
    by_item: Adjacency = field(default_factory=Adjacency)
    applied: int = 0
    erased: int = 0  # edges

    @property
    def clock(self) -> float:
        """The stream's own time. It takes two events in a row to move it, so one from the future cannot."""
        return float(self.counts.totals["clock"][0])

    def reserve(self, graph: Graph) -> None:
        counts, users, items = self.counts, len(graph.users), len(graph.items)
        if users > len(counts.users) or items > len(counts.items):
            self.counts = counts._replace(users=grown(counts.users, users), items=grown(counts.items, items))
            self.by_user.reserve(len(self.counts.users))
            self.by_item.reserve(len(self.counts.items))

    def advance(self, graph: Graph, stop: int) -> None:
        edges, start = graph.edges, self.applied
        if start >= stop:
            return
        if not start:  # growing the links step by step would copy them, the largest array, several times
            linked = np.count_nonzero(np.bincount(edges.item[: graph.size]))
            self.counts = self.counts._replace(links=grown(self.counts.links, int(linked + linked // 8)))
        reached = start
        while (reached := _advance(self.counts, edges, reached, stop)) < stop:
            self._make_room(1)
        self.by_user.add(edges.user, edges.time, start, stop)
        self.by_item.add(edges.item, edges.time, start, stop)
        self.applied = stop

    def _make_room(self, new_pairs: int) -> None:
        counts, totals = self.counts, self.counts.totals[0]
        self.counts = counts._replace(
            links=grown(counts.links, max(64, totals["linked"] + 2)),
            pairs=pairs.with_room(counts.pairs, totals["pairs"] + new_pairs),
            marks=grown(counts.marks, max(64, totals["ticks"] // _TICKS_PER_MARK + 2)),
        )

    def merge(self, graph: Graph, visitor: int, user: int) -> None:
        adopted = self.by_user.of(visitor)
        self._make_room(len(adopted))
        new_pairs = pairs.adopt(self.counts.pairs, user, graph.edges, adopted)
        self.counts.totals["pairs"] += new_pairs
        source, target = self.counts.users[visitor], self.counts.users[user]
        if source["last_time"] >= target["last_time"]:
            target["last_time"], target["recent"] = source["last_time"], source["recent"]
        target["count"] += source["count"]
        target["repeats"] += min(source["count"], len(adopted) - new_pairs)
        self.by_user.merge(visitor, user, graph.edges.time)

    def erase(self, user: int) -> None:
        self.erased += len(self.by_user.of(user))
        self.by_user.clear(user)


@inlined
def link_weight(tick: int) -> float:
    """Later events weigh more, so that links follow the stream without ever being swept."""
    return np.sqrt(np.float32(tick + 1_000.0))


@inlined
def _tick_of(counts: Counts, time: float) -> int:
    """The present tick, which then moves on; or for a late event, the tick that the stream had at its time."""
    totals = counts.totals[0]
    high = totals["ticks"] // _TICKS_PER_MARK
    if time >= counts.marks[high]:
        totals["ticks"] += 1
        if totals["ticks"] % _TICKS_PER_MARK == 0:
            counts.marks[high + 1] = totals["clock"]
        return totals["ticks"]
    low = 0
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (middle, high) if counts.marks[middle] <= time else (low, middle)
    return low * _TICKS_PER_MARK


@inlined
def _count_popular(counts: Counts, edges: Edges, edge: int, tick: int, repeat: bool) -> None:
    totals, item, time = counts.totals[0], counts.items[edges.item[edge]], edges.time[edge]
    item["fast"] = raised(item["fast"], tick / FAST)
    item["medium"] = raised(item["medium"], tick / MEDIUM)
    item["slow"] = raised(item["slow"], tick / SLOW)
    if counts.users[edges.user[edge]]["count"] == 0:
        item["entry"] = raised(item["entry"], tick / SLOW)
    if not repeat:
        item["novel"] = raised(item["novel"], tick / MEDIUM)
    item["first_time"] = min(item["first_time"], time) if item["count"] else time
    item["last_time"], item["last_tick"] = max(item["last_time"], time), max(item["last_tick"], tick)
    item["count"] += 1
    item["repeats"] += repeat
    if not np.isnan(edges.value[edge]):
        item["values"] += 1
        item["value"] += (np.arcsinh(edges.value[edge]) - item["value"]) / item["values"]
    totals["events"] += 1
    totals["repeats"] += repeat
    totals["pooled"] = popularity.enter_pool(counts.pool, totals["pooled"], counts.items, edges.item[edge])


@inlined
def _link(counts: Counts, recent: Ints, item: int, weight: float) -> None:
    row = counts.items[item]["links"]
    for distance in range(WINDOW):
        earlier = recent[distance] - 1
        if earlier < 0:
            return
        earlier_row = counts.items[earlier]["links"]
        if distance == 0:
            links.strengthen(counts.links, earlier_row, links.NEXT, item, weight)
            if earlier == item:
                return
            links.strengthen(counts.links, row, links.PREVIOUS, earlier, weight)
        if earlier != item:
            links.strengthen(counts.links, earlier_row, links.AHEAD, item, weight)
            links.strengthen(counts.links, row, links.BEHIND, earlier, weight)
        weight *= _FADE


@inlined
def prefetch_item(counts: Counts, item: int) -> None:
    """Its row reaches into the cache line where the next one starts."""
    prefetch(counts.items, item, 0)
    prefetch(counts.items, min(item + 1, len(counts.items) - 1), 0)


@inlined
def _prefetch_links(counts: Counts, recent: Ints, item: int) -> None:
    row = counts.items[item]["links"]
    prefetch(counts.links, row, links.first_way(links.PREVIOUS, recent[0] - 1))
    prefetch(counts.links, counts.items[max(recent[0] - 1, 0)]["links"], links.first_way(links.NEXT, item))
    for distance in range(WINDOW):
        earlier = max(recent[distance] - 1, 0)
        prefetch(counts.links, counts.items[earlier]["links"], links.first_way(links.AHEAD, item))
        prefetch(counts.links, row, links.first_way(links.BEHIND, earlier))


@kernel
def _advance(counts: Counts, edges: Edges, start: int, stop: int) -> int:
    """Returns `stop`, or the first edge for which an array must grow."""
    totals = counts.totals[0]
    for edge in range(start, stop):
        if (
            totals["pairs"] + 1 >= 0.7 * len(counts.pairs)
            or totals["linked"] + 2 > len(counts.links)
            or totals["ticks"] // _TICKS_PER_MARK + 2 > len(counts.marks)
        ):
            return edge
        soon, later = min(edge + 1, stop - 1), min(edge + 4, stop - 1)
        prefetch(counts.pairs, pairs.home(counts.pairs, edges.user[later], edges.item[later]), 0)
        prefetch(counts.users, edges.user[later], 0)
        prefetch_item(counts, edges.item[later])
        _prefetch_links(counts, counts.users[edges.user[soon]]["recent"], edges.item[soon])

        item, time, role = edges.item[edge], edges.time[edge], edges.role[edge]
        repeat = pairs.note(counts.pairs, edges.user[edge], edges, edge)
        totals["pairs"] += not repeat
        totals["clock"], totals["last_time"] = max(totals["clock"], min(time, totals["last_time"])), time
        if role == NEGATIVE:
            totals["negatives"] += 1
            continue
        if counts.items[item]["links"] == 0:
            totals["linked"] += 1
            counts.items[item]["links"] = totals["linked"]
        tick = _tick_of(counts, time) if role == TARGET else totals["ticks"]
        counts.items[item]["weight"] += link_weight(tick)
        if role == TARGET:
            _count_popular(counts, edges, edge, tick, repeat)

        user = counts.users[edges.user[edge]]
        user["count"] += 1
        user["repeats"] += repeat
        if time >= user["last_time"]:
            recent, user["last_time"] = user["recent"], time
            if role == TARGET:
                _link(counts, recent, item, link_weight(tick))
            if recent[0] != item + 1:
                for distance in range(WINDOW - 1, 0, -1):
                    recent[distance] = recent[distance - 1]
                recent[0] = item + 1
    return stop
