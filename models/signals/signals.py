"""All counters and adjacency lists together, as they follow a graph."""

from dataclasses import dataclass, field

import numpy as np

from ...storage.compute.arrays import Bytes, extended, grown
from ...storage.feedback import intent_of
from ...storage.graph.adjacency import Adjacency
from ...storage.graph.graph import Graph
from ..history import with_slots_for
from . import pairs
from .counting import count_edges, move_pairs
from .counts import TICKS_PER_MARK, Counts, no_counts


@dataclass
class Signals:
    """What is known from the first `applied` edges of a graph without any model."""

    learned_types: list[str] = field(default_factory=list)  # context counts only if it is of one of these types
    type_slots: Bytes = field(default_factory=lambda: np.zeros(0, np.uint8))
    intents: Bytes = field(default_factory=lambda: np.zeros(0, np.uint8))  # `intent_of` each type
    counts: Counts = field(default_factory=no_counts)
    by_user: Adjacency = field(default_factory=Adjacency)
    by_item: Adjacency = field(default_factory=Adjacency)
    applied: int = 0
    erased: int = 0  # edges

    @property
    def clock(self) -> float:
        """The stream's own time. It takes two events in a row to move it, so one from the future cannot."""
        return float(self.counts.totals["clock"][0])

    def reserve(self, graph: Graph) -> None:
        self.type_slots = with_slots_for(self.type_slots, graph.types.names, self.learned_types)
        if new := graph.types.names[len(self.intents) :]:
            self.intents = extended(self.intents, list(map(intent_of, new)))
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
        if stop > len(self.counts.like_ticks):
            self.counts = self.counts._replace(like_ticks=grown(self.counts.like_ticks, len(edges.user)))
        reached = start
        while (reached := count_edges(self.counts, edges, self.type_slots, self.intents, reached, stop)) < stop:
            self._make_room()
        self.by_user.add(edges.user, edges.time, start, stop)
        self.by_item.add(edges.item, edges.time, start, stop)
        self.applied = stop

    def _make_room(self) -> None:
        counts, totals = self.counts, self.counts.totals[0]
        self.counts = counts._replace(
            links=grown(counts.links, max(64, totals["linked"] + 2)),
            pairs=pairs.with_room(counts.pairs, totals["pairs"] + 2),
            marks=grown(counts.marks, max(64, totals["ticks"] // TICKS_PER_MARK + 2)),
        )

    def merge(self, graph: Graph, visitor: int, user: int) -> None:
        """The pairs of the shorter history join those of the longer, under its number."""
        counts, source, target = self.counts, self.counts.users[visitor], self.counts.users[user]
        shorter, longer = sorted((visitor, user), key=lambda row: len(self.by_user.of(row)))
        leaving, staying = (row + int(counts.users[row]["holder"]) for row in (shorter, longer))
        shared = move_pairs(counts, graph.edges, self.by_user.of(shorter), leaving, staying)
        if source["last_time"] >= target["last_time"]:
            target["last_time"], target["recent"] = source["last_time"], source["recent"]
        counts.totals["people"] -= bool(source["count"] and target["count"])
        target["holder"] = staying - user
        target["count"] += source["count"]
        target["repeats"] += source["repeats"] + shared
        self.by_user.merge(visitor, user, graph.edges.time)

    def erase(self, user: int) -> None:
        self.erased += len(self.by_user.of(user))
        self.by_user.clear(user)
