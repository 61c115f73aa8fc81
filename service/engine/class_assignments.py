"""A server's copy of the stored classes, matched to the rows of its graph."""

import asyncio
import weakref

import numpy as np

from ...models.graphnets.nodes import assignments
from ...storage.compute.arrays import Ints, Longs, grown
from ...storage.errors import NotFoundError
from ...storage.graph.graph import Graph
from ...storage.ids import digests
from .live import LiveState

_SLICE = 4_096  # nodes matched between two turns of the loop


class ClassAssignments:
    """The result of one classification, matched to the rows of one graph. An entry is an index into `members`."""

    def __init__(self, kind: assignments.Kind, facts: assignments.Facts, members: assignments.Assignments) -> None:
        self.kind, self.facts, self.members = kind, facts, members
        self._by_digest = members.digests.argsort()
        self._sorted = members.digests[self._by_digest]
        self._graph: weakref.ref[Graph] | None = None  # a rebuild must be able to free the old one
        self._matched = 0
        self._entries = np.zeros(0, np.int64)  # by graph row
        self.rows: Ints = np.full(len(members.digests), -1, np.int32)  # by entry

    def match_more(self, graph: Graph) -> bool:
        """Find the entries of some rows that have not been looked at yet. Returns whether there were any."""
        if self._graph is None or self._graph() is not graph:
            self._graph, self._matched, self.rows[:] = weakref.ref(graph), 0, -1
        names = (graph.items if self.kind == "item" else graph.users).names[self._matched : self._matched + _SLICE]
        rows, entries = self._matched + np.arange(len(names)), self._find(graph, digests(names))
        self._matched += len(names)
        self._entries = grown(self._entries, self._matched)
        self._entries[rows], self.rows[entries[entries >= 0]] = entries, rows[entries >= 0]
        return bool(names)

    def _find(self, graph: Graph, keys: Longs) -> Longs:
        if not len(self._sorted):
            return np.full(len(keys), -1)
        entries = self._by_digest.take(self._sorted.searchsorted(keys), mode="clip")
        found = self.members.digests[entries] == keys
        if self.kind == "user":
            found &= self.members.erased[entries] == assignments.last_erasures(graph.tombstones, keys)
        return np.where(found, entries, -1)

    def entry_of(self, row: int) -> int:
        """-1 if the node was not classified."""
        return int(self._entries[row])

    def listed(self, graph: Graph, label: int) -> Longs:
        """A label's entries, surest first, less erased and merged users, and hidden and deleted items."""
        entries = np.arange(*self.members.labels.searchsorted(np.array([label, label + 1], np.int32)))
        entries = entries[self.rows[entries] >= 0]
        rows = self.rows[entries]
        if self.kind == "item":
            return entries[graph.catalogue.shown(rows)]
        return entries[graph.owners()[rows] == rows]  # type: ignore[no-any-return]


class AssignmentCache:
    """Each call asks the store whether there is a newer result, so that all replicas change together."""

    def __init__(self, live: LiveState) -> None:
        self._live, self._loading = live, asyncio.Lock()
        self._held: dict[assignments.Kind, tuple[bytes, ClassAssignments | None]] = {}

    async def current(self, kind: assignments.Kind) -> ClassAssignments:
        """The latest assignments. They match the live graph until the caller next awaits."""
        edition = await asyncio.to_thread(assignments.edition, self._live.store, kind)
        async with self._loading:
            if kind not in self._held or self._held[kind][0] != edition:
                self._held[kind] = edition, await asyncio.to_thread(self._load, kind)
            _, assigned = self._held[kind]
        if assigned is None:
            raise NotFoundError(f"{kind}: no {kind}s have been classified; see `nextedge classify --store`")
        while assigned.match_more(self._live.state.graph):
            await asyncio.sleep(0)
        return assigned

    def _load(self, kind: assignments.Kind) -> ClassAssignments | None:
        stored = assignments.load(self._live.store, kind)
        return ClassAssignments(kind, *stored) if stored else None
