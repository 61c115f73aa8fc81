"""Removing from the log what must not stay: erased users, expired or retracted records, and unfinished imports.

No step changes what a replay of the log gives, so a compaction that is killed is simply run again.
"""

from itertools import compress

import msgspec
import numpy as np

from ..compute.arrays import Ints, Mask
from ..graph.graph import Graph
from ..log import records
from ..log.records import NOTHING, Erase, Events, Holds, Items, Merge, Record
from ..log.store import Store, entries
from .ledger import Admitted, Change, Erased, Ledger, Merged
from .replay import Replay

_BYTES_AT_ONCE = 4 * 2**20


class _Cleaner:
    """Replays the log once to find each row's final owner, after all merges and erasures, and then cleans records."""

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
            case _ if record.holds is Holds.USER_ROWS and not isinstance(record, Events):
                columns = msgspec.structs.asdict(record)
                found = [graph.find_user(name) for name in columns["users"]]
                self._users[offset] = np.where(np.array(columns["times"]) < self._horizon, -1, found).astype(np.int32)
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
            case Merge():
                owner = self._owners[self._visitors.get(offset, -1)]
                if owner < 0 or (record.at < self._horizon and not self._active[owner]):
                    return None
            case Erase():
                return record if record.user is None else Erase(record.at, digests=self._erased[offset])
            case _ if record.holds is Holds.USER_ROWS:
                return _only_rows(record, self._owners[self._users[offset]] >= 0)
            case _ if record.holds is Holds.USER_NAMES:
                raise NotImplementedError(f"no rule erases users from a {type(record).__name__} record")
        return record


def _only_rows(record: Record, kept: Mask) -> Record | None:
    """A record whose fields are all lists of one length, cut down to the rows `kept`. None if no row is left."""
    if kept.all():
        return record
    columns = {name: list(compress(column, kept)) for name, column in msgspec.structs.asdict(record).items()}
    return msgspec.structs.replace(record, **columns) if kept.any() else None


def compact(store: Store, until: int, horizon: float) -> Graph:
    """Clean the log up to offset `until`, dropping events before `horizon`. Returns a graph with IDs but no edges.

    Records in an earlier format are written again in the present one, and so gain a checksum.
    """
    replay = Replay(store, until)
    cleaner = _Cleaner(replay, horizon)
    rows: dict[int, bytes | None] = {}
    identities: dict[int, bytes | None] = {}
    size = 0
    for (offset, _), payload in entries(store, until=until):
        record = records.decode(payload, offset)
        cleaned = cleaner.cleaned(offset, replay.corrections.retracted(offset, record))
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
    return cleaner.graph
