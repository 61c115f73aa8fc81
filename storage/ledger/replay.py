"""Reading a store's log from its start into a ledger.

A first pass finds the rebuild records and activations, which is cheap. The second takes in every record, as the
rebuild records correct it.
"""

from collections.abc import Iterator

from ..log import records
from ..log.records import Rebuild, Record
from ..log.store import Entry, Store, entries
from ..system.memory import return_freed_memory
from .corrections import Corrections
from .ledger import Change, Ledger


class Replay:
    """One reading of the log up to offset `until`, which defaults to its end as it is now."""

    def __init__(self, store: Store, until: int | None = None) -> None:
        self._store, self.until = store, store.last().offset if until is None else until
        found = (entry for entry in entries(store, until=self.until) if records.is_setting(entry.payload))
        self._settings = [(position, records.decode(payload, position.offset)) for position, payload in found]
        self._rebuilds = [(at.offset, record) for at, record in self._settings if isinstance(record, Rebuild)]
        self.corrections = Corrections(self._rebuilds)

    def up_to_last_rebuild(self) -> Replay:
        self.until = self._rebuilds[-1][0] if self._rebuilds else 0
        return self

    def settings(self) -> Ledger:
        """A ledger of the first pass alone: event types, feature length, imports and the live versions."""
        ledger = Ledger()
        for position, record in self._settings:
            ledger.apply(position, record)
            ledger.configure(position.offset, self.corrections.retracted(position.offset, record))
        return ledger

    def into(self, ledger: Ledger, redated: bool = True) -> Iterator[tuple[int, Record, Change]]:
        """Yields each record as it takes effect, with its offset: the parts of an import just before its end."""
        staged: dict[str, set[int]] = {}  # offsets only, since an import may be larger than memory
        for entry in entries(self._store, until=self.until):
            record = self._record(entry, redated)
            change = ledger.apply(entry.position, record)
            if batch := records.batch_of(record):
                staged.setdefault(batch, set()).add(entry.position.offset)
                continue
            ledger.configure(entry.position.offset, record)
            if isinstance(record, records.Imported) and (offsets := staged.pop(record.batch, None)):
                for each in entries(self._store, min(offsets) - 1, max(offsets)):
                    if each.position.offset in offsets:
                        part = self._record(each, redated)
                        yield each.position.offset, part, ledger.enter(part)
            yield entry.position.offset, record, change

    def _record(self, entry: Entry, redated: bool) -> Record:
        offset = entry.position.offset
        record = self.corrections.retracted(offset, records.decode(entry.payload, offset))
        return self.corrections.redated(offset, record) if redated else record

    def in_time_order(self, capped: bool = True) -> Ledger:
        """The ledger of these entries, as if a rebuild record ended them."""
        ledger = Ledger()
        for _ in self.into(ledger):
            if capped and ledger.graph.size > 2 * ledger.max_edges:
                ledger.put_in_time_order(ledger.max_edges)
        ledger.put_in_time_order(ledger.max_edges if capped else None)
        ledger.redated_to = self.corrections.redated_to
        return_freed_memory()
        return ledger


def settings_of(store: Store) -> Ledger:
    return Replay(store).settings()


def ledger_in_time_order(store: Store, capped: bool = True) -> Ledger:
    return Replay(store).in_time_order(capped)
