"""What each record of the log means for the graph. Ingest, replay, training and compaction all read it this way."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from . import records
from .arrays import Mask
from .backlog import Backlog
from .duplicates import Window
from .graph import Graph, Label
from .ids import digests
from .memory import return_freed_memory
from .records import Events, Record
from .store import Entry, Position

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


Change = Admitted | Merged | Erased | None


@dataclass
class Ledger:
    graph: Graph = field(default_factory=Graph)
    position: Position = field(default_factory=Position)
    rebuilt_at: int = 0  # the offset of the last rebuild record that is in effect
    window: Window = field(default_factory=Window)
    backlog: Backlog = field(default_factory=Backlog)
    imports: set[str] = field(default_factory=set)  # digests of imported files
    version: str | None = None
    max_edges: int = MAX_EDGES

    @property
    def stale(self) -> bool:
        """Whether it has passed a rebuild record that is not in effect."""
        return self.backlog.rebuild_offset > self.rebuilt_at

    def apply(self, position: Position, record: Record) -> Change:
        """Take in one record. Rebuild records and the parts of an import wait for `settle`."""
        self.position = position
        self.backlog.note(position.offset, record)
        return None if getattr(record, "batch", None) else self.enter(record)

    def enter(self, record: Record) -> Change:
        graph = self.graph
        match record:
            case Events():
                return self._admit(record)
            case records.Items():
                graph.catalogue.upsert(graph.intern_items([item.item for item in record.items]).tolist(), record.items)
            case records.DeleteItem():
                graph.catalogue.delete(int(graph.intern_items([record.item])[0]))
            case records.Labels():
                labels = map(Label, map(graph.find_user, record.users), record.times, record.labels)
                graph.labels += [label for label in labels if label.user >= 0]
            case records.Merge():
                rows = graph.merge(record.visitor, record.user)
                return Merged(*rows) if rows else None
            case records.Erase():
                keys = record.digests if record.user is None else digests(graph.names_of(record.user)).tolist()
                graph.bury(keys, record.at)
                # Compaction removes their events before their name, but a reader may have passed those already.
                names = graph.users.with_digests(keys) if record.user is None else [record.user]
                return Erased([row for row in map(graph.erase, names) if row >= 0], keys)
        return None

    def _admit(self, events: Events) -> Admitted:
        rows = events.times == events.times
        if events.keys is not None:
            rows &= self.window.admit(events.keys)
        if self.graph.tombstones and (buried := self.graph.buried(events.users, events.times)).any():
            rows &= ~buried
            self.backlog.unclean_offset = self.position.offset
        self.graph.add(events if np.count_nonzero(rows) == len(rows) else events.where(rows))
        return Admitted(rows)

    def settle(self, log: Iterable[Entry]) -> Iterator[tuple[int, Record, Change]]:
        """Take in entries for good, imports and rebuild records too. Yields each offset as it takes effect."""
        staged: dict[str, list[Entry]] = {}
        for entry in log:
            record = records.decode(entry.payload)
            change = self.apply(entry.position, record)
            if isinstance(record, Events | records.Items) and record.batch:
                staged.setdefault(record.batch, []).append(entry)
                continue
            if isinstance(record, records.Rebuild):
                self._configure(entry.position.offset, record)
            if isinstance(record, records.Imported):
                parts = staged.pop(record.batch, [])[::-1]
                while parts:
                    position, payload = parts.pop()
                    part = records.decode(payload)
                    yield position.offset, part, self.enter(part)
            yield entry.position.offset, record, change

    def _configure(self, offset: int, record: Record) -> None:
        self.rebuilt_at = offset
        match record:
            case records.Schema():
                self.graph.set_roles(self.graph.roles | (record.roles or {}))
                self.graph.set_feature_length(record.features or 0)
                self.max_edges = record.max_edges or self.max_edges
            case records.Imported():
                self.graph.set_feature_length(record.features)
                self.imports |= {record.digest} if record.digest else set()
            case records.Activate():
                self.version = record.version


def settings_of(log: Iterable[Entry]) -> Ledger:
    """A ledger of the rebuild records alone: roles, feature length, imported files and the live version."""
    ledger = Ledger()
    for _ in ledger.settle(entry for entry in log if records.is_rebuild(entry.payload)):
        pass
    return ledger


def ledger_in_time_order(log: Iterable[Entry], capped: bool = True) -> Ledger:
    """The ledger of these entries, as if a rebuild record ended them."""
    ledger = Ledger()
    for _ in ledger.settle(log):
        if capped and ledger.graph.size > 2 * ledger.max_edges:
            ledger.graph = ledger.graph.in_time_order(ledger.max_edges)
    ledger.graph = ledger.graph.in_time_order(ledger.max_edges if capped else None)
    return_freed_memory()
    return ledger
