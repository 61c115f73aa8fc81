"""What later records say about earlier ones.

A reader sees the log as if each retraction had been carried out, until a compaction carries it out on disk.
"""

from collections.abc import Sequence

import msgspec
import numpy as np

from . import limits
from .arrays import Mask
from .ids import digest, digests
from .records import (
    NOTHING,
    Activate,
    ClockWentBack,
    Compacted,
    DeleteEvents,
    Events,
    Imported,
    Merge,
    Rebuild,
    Record,
    Schema,
    UndoImport,
    UndoMerge,
)


class Corrections:
    def __init__(self, rebuilds: Sequence[tuple[int, Rebuild]]) -> None:
        """From all of a log's rebuild records, each with its offset."""
        clean = max((record.offset for _, record in rebuilds if isinstance(record, Compacted)), default=0)
        pending = [(offset, record) for offset, record in rebuilds if offset > clean]
        self._deletions = [(offset, record) for offset, record in pending if isinstance(record, DeleteEvents)]
        self._unmerges = [(offset, record) for offset, record in pending if isinstance(record, UndoMerge)]
        self._undone = {record.batch for _, record in pending if isinstance(record, UndoImport)}
        self._setbacks = [(offset, record.at) for offset, record in rebuilds if isinstance(record, ClockWentBack)]
        times = (
            record.at for _, record in reversed(rebuilds) if isinstance(record, Activate | Compacted | ClockWentBack)
        )
        self._present = next(filter(None, times), 0.0)

    def retracted(self, offset: int, record: Record) -> Record:
        """The record at `offset`, less what has been deleted or undone since."""
        match record:
            case Events():
                for later, deletion in self._deletions:
                    if later > offset and (rows := _matching(deletion, record)).any():
                        # An app's retry must not bring an event back, but importing its file again should.
                        record = record.blanked(rows, forgotten=rows if record.batch else None)
            case Merge():
                for later, undoing in self._unmerges:
                    if later > offset and undoing.visitor == digest(record.visitor) and record.at > undoing.after:
                        return NOTHING
            case Imported() if record.batch in self._undone:
                return Schema(features=record.features)  # later events may have features of that length
        return record

    def redated(self, offset: int, record: Record) -> Record:
        """Events that a fast clock dated count from when it was put back, for as long as their dates lie ahead.

        This is never written to disk, since it may be the clock that was put back that is wrong.
        """
        for later, now in self._setbacks:
            if later > offset and isinstance(record, Events):
                ahead = record.times > max(now, self._present) + limits.FUTURE_SECONDS
                record = msgspec.structs.replace(record, times=np.where(ahead, now, record.times))
        return record


def _matching(deletion: DeleteEvents, events: Events) -> Mask:
    rows: Mask = (events.times >= deletion.since) & (events.times <= deletion.until)
    types = events.types or [""] * len(events)
    for wanted, names in (deletion.users, events.users), (deletion.items, events.items), (deletion.types, types):
        if wanted and rows.any():
            rows &= np.isin(digests(names), wanted)
    return rows
