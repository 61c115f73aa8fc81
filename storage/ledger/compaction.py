"""Removing from the log what must not stay: erased users, expired or retracted records, and unfinished imports.

Each step leaves a log that means the same, so a compaction that is killed is simply run again.
"""

import numpy as np

from ..compute.arrays import Ints
from ..graph.graph import Graph
from ..log import records
from ..log.records import NOTHING, Erase, Events, Items, Labels, Merge, Record
from ..log.store import Store, entries
from .ledger import Admitted, Change, Erased, Ledger, Merged
from .replay import Replay

_BYTES_AT_ONCE = 4 * 2**20


class _Survey:
    """One pass over the log, which finds out whose each row is in the end."""

    def __init__(self, replay: Replay, horizon: float) -> None:
        ledger = Ledger()
        self.graph, self._horizon = ledger.graph, horizon
        self._users: dict[int, Ints] = {}  # by offset, a graph row for each row of the record; -1 if it must go
        self._visitors: dict[int, int] = {}
        self._erased: dict[int, list[int]] = {}
        for offset, record, change in replay.into(ledger, redated=False):
            self._note(offset, record, change)
        self._owners = np.append(self.graph.owners(), -1)
        self._active = np.zeros(len(self._owners), np.bool_)
        for users in self._users.values():
            self._active[self._owners[users]] = True

    def _note(self, offset: int, record: Record, change: Change) -> None:
        graph = self.graph
        match record, change:
            case Events(times=times), Admitted(rows):
                self._users[offset] = users = np.full(len(rows), -1, np.int32)
                users[rows] = graph.edges.user[: graph.size]
                users[times < self._horizon] = -1
                graph.drop_edges()
            case Labels(users=names, times=moments), _:
                found = [graph.find_user(name) for name in names]
                self._users[offset] = np.where(np.array(moments) < self._horizon, -1, found).astype(np.int32)
            case _, Merged(visitor=row):
                self._visitors[offset] = row
            case Merge(visitor, user), _ if graph.find_user(visitor) == graph.find_user(user) >= 0:
                self._visitors[offset] = graph.users.find(visitor)  # it counts if an earlier merge is undone
            case _, Erased(digests=keys):
                self._erased[offset] = keys
            case Items(), _:
                self._users[offset] = np.zeros(0, np.int32)

    def cleaned(self, offset: int, record: Record) -> Record | None:
        """What takes a record's place: itself, a smaller one, or None."""
        match record:
            case Events() | Items() if offset not in self._users:
                return None
            case Events():
                gone, expired = self._owners[self._users[offset]] < 0, record.times < self._horizon
                if gone.all() and (record.keys is None or not record.keys.any() or expired.any()):
                    return None
                fresh = gone & ~np.isnan(record.times)
                return record.blanked(fresh, forgotten=expired) if fresh.any() else record
            case Labels():
                kept = np.flatnonzero(self._owners[self._users[offset]] >= 0).tolist()
                if len(kept) < len(record.users):
                    users, times, labels = record.users, record.times, record.labels
                    rest = Labels([users[i] for i in kept], [times[i] for i in kept], [labels[i] for i in kept])
                    return rest if kept else None
            case Merge():
                owner = self._owners[self._visitors.get(offset, -1)]
                if owner < 0 or (record.at < self._horizon and not self._active[owner]):
                    return None
            case Erase(user=str()):
                return Erase(record.at, digests=self._erased[offset])
        return record


def compact(store: Store, until: int, horizon: float) -> Graph:
    """Clean the log up to offset `until`, dropping events before `horizon`. Returns a graph with IDs but no edges.

    Records in an earlier format are written again in the present one, and so gain a checksum.
    """
    replay = Replay(store, until)
    survey = _Survey(replay, horizon)
    rows: dict[int, bytes | None] = {}
    identities: dict[int, bytes | None] = {}
    size = 0
    for (offset, _), payload in entries(store, until=until):
        record = records.decode(payload, offset)
        cleaned = survey.cleaned(offset, replay.corrections.retracted(offset, record))
        if cleaned is None and offset == until:
            cleaned = NOTHING  # servers are likely to stand at this entry, and would take its absence for a rewind
        if cleaned is not record or payload[0] != records.FORMAT:
            changes = identities if isinstance(record, Merge | Erase) else rows
            changes[offset] = None if cleaned is None else records.encode(cleaned)
            size += len(payload)
        if size >= _BYTES_AT_ONCE:
            store.rewrite(rows)
            rows, size = {}, 0
    store.rewrite(rows)
    # Merges and erasures say whose rows are to go, so they change last, and all at once.
    store.rewrite(identities)
    return survey.graph
