"""What each record of the log means for the graph. Ingest, replay, training and compaction all read it this way."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from ..compute.arrays import Mask
from ..graph.graph import Graph, Label
from ..graph.lateness import late_edges
from ..ids import digest, digests
from ..log import records
from ..log.records import Events, Record
from ..log.store import Position
from .admissions import Admissions
from .backlog import Backlog
from .duplicates import Window

MAX_EDGES = 20_000_000


class Admitted(NamedTuple):
    """Which rows of an `Events` record entered the graph."""

    rows: Mask


class Merged(NamedTuple):
    visitor: int
    user: int


class Erased(NamedTuple):
    users: list[int]  # the rows that held their history
    digests: list[int]  # of all their IDs


class Described(NamedTuple):
    items: list[int]  # the rows whose content may have changed


Change = Admitted | Merged | Erased | Described | None


@dataclass
class Ledger:
    graph: Graph = field(default_factory=Graph)
    position: Position = field(default_factory=Position)
    rebuilt_at: int = 0  # the offset of the last rebuild record that is in effect
    window: Window = field(default_factory=Window)
    backlog: Backlog = field(default_factory=Backlog)
    imports: list[records.Imported] = field(default_factory=list)  # those that have not been undone
    imported_links: set[int] = field(default_factory=set)  # digests of the visitors whom only an import has merged
    redated_to: float = 0.0  # the latest date of the events that count from when the clock went back
    # The live versions, the default one first, each with the number of edges that there were when it went live or the
    # graph was last rebuilt. The untrained version is "".
    live: dict[str, int] = field(default_factory=lambda: {"": 0})
    alongside: list[str] = field(default_factory=list)  # the versions that stay live when the default one changes
    rolled_back_at: int = 0  # the offset of the last rollback
    admissions: Admissions = field(default_factory=Admissions)
    late: int = 0  # the events since the last rebuild record that `put_in_time_order` found to be late
    max_edges: int = MAX_EDGES
    scenarios: dict[str, bytes] = field(default_factory=dict)  # each one's definition, by name

    @property
    def version(self) -> str | None:
        """The default one, unless it is untrained."""
        return next(iter(self.live)) or None

    @property
    def stale(self) -> bool:
        """Whether it has passed a rebuild record that is not in effect."""
        return self.backlog.rebuild_offset > self.rebuilt_at

    def apply(self, position: Position, record: Record) -> Change:
        """Take in one record. Rebuild records and the parts of an import wait for a replay."""
        self.position = position
        self.backlog.note(position.offset, record)
        return None if records.batch_of(record) else self.enter(record)

    def enter(self, record: Record) -> Change:
        graph = self.graph
        match record:
            case Events():
                return self._admit(record)
            case records.Items():
                rows = graph.intern_items([item.item for item in record.items]).tolist()
                return Described(graph.catalogue.upsert(rows, record.items, record.merge, record.at))
            case records.DeleteItem():
                graph.catalogue.delete(row := int(graph.intern_items([record.item])[0]))
                return Described([row])
            case records.SetScenario(name, None):
                self.scenarios.pop(name, None)
            case records.SetScenario(name, bytes(definition)):
                self.scenarios[name] = definition
            case records.Labels():
                labels = map(Label, map(graph.find_user, record.users), record.times, record.labels, strict=True)
                graph.labels += [label for label in labels if label.user >= 0]
            case records.Merge():
                return self._merge(record)
            case records.Erase():
                return self._erase(record)
            case records.Activate() if record.trained_to is None or record.trained_to >= self.rolled_back_at:
                self._activate(record)
        return None

    def _activate(self, activation: records.Activate) -> None:
        self.alongside = self.alongside if activation.alongside is None else activation.alongside
        # One that is chosen by hand starts anew, and so drops what it has learned on line, unless only others join it.
        anew = activation.trained_to is None and (activation.alongside is None or activation.rollback)
        since = self.live | {activation.version: self.graph.size} if anew else self.live
        self.live = {name: since.get(name, self.graph.size) for name in (activation.version, *self.alongside)}
        self.rolled_back_at = self.position.offset if activation.rollback else self.rolled_back_at

    def _merge(self, merge: records.Merge) -> Merged | None:
        if merge.batch and self.graph.predates_erasure([merge.visitor, merge.user], np.full(2, merge.at)).any():
            self.backlog.unclean_offset = self.position.offset
            return None
        rows = self.graph.merge(merge.visitor, merge.user)
        if not merge.batch:
            self.imported_links.discard(digest(merge.visitor))
        elif rows:
            self.imported_links.add(digest(merge.visitor))
        return Merged(*rows) if rows else None

    def _erase(self, erasure: records.Erase) -> Erased:
        graph, names = self.graph, [] if erasure.user is None else self.graph.names_of(erasure.user)
        keys = digests(names).tolist()
        # Those known only by digest: the name has been compacted away, or the merge has been undone since.
        if others := [key for key in erasure.digests if key not in keys]:
            names += graph.users.with_digests(others)
        graph.add_tombstones(keys + others, erasure.at)
        return Erased([row for row in map(graph.erase, names) if row >= 0], keys + others)

    def _admit(self, events: Events) -> Admitted:
        rows = self.screen(events)
        count = int(np.count_nonzero(rows))
        self.graph.add(events if count == len(rows) else events.where(rows))
        self.admissions.note(self.position.offset, count)
        return Admitted(rows)

    def screen(self, events: Events) -> Mask:
        """Which rows count: those that are not blank, a repeat of an id, or from before their user's erasure."""
        rows: Mask = events.times == events.times
        if events.keys is not None:
            rows &= self.window.admit(events.keys)
        if self.graph.tombstones:
            erased_at = self.graph.erased_at(events.users)
            rows &= events.times > erased_at
            if (~rows & (erased_at >= 0)).any():  # an erased ID is back in the log
                self.backlog.unclean_offset = self.position.offset
        return rows

    def without_removed(self, events: Events) -> Events:
        """Less the rows that `screen` would drop, if a retry could write again what was erased or deleted."""
        if not (self.graph.tombstones or self.backlog.retraction_offset):
            return events
        stale = np.zeros(len(events), np.bool_) if events.keys is None else self.window.holds(events.keys)
        if self.graph.tombstones:
            stale |= self.graph.predates_erasure(events.users, events.times)
        return events.where(~stale) if stale.any() else events

    def configure(self, offset: int, record: Record) -> None:
        """Put a rebuild record into effect. Any other is passed over."""
        graph = self.graph
        self.rebuilt_at = offset if isinstance(record, records.Rebuild) else self.rebuilt_at
        match record:
            case records.Schema():
                graph.set_meanings(graph.meanings.updated(record.roles, record.negative_below))
                graph.set_feature_length(record.features or 0)
                self.max_edges = record.max_edges or self.max_edges
            case records.Imported():
                graph.set_meanings(graph.meanings.updated(imported_below=record.negative_below))
                graph.set_feature_length(record.features)
                self.imports.append(record)

    def put_in_time_order(self, max_edges: int | None) -> None:
        self.late = late_edges(self.graph, self.admissions.total - self.admissions.up_to(self.rebuilt_at))
        self.graph = self.graph.in_time_order(max_edges)
        self.live = dict.fromkeys(self.live, self.graph.size)
