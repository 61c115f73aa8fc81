"""What later records say about earlier ones.

A reader sees the log as if each retraction had been carried out, until a compaction carries it out on disk.
"""

import math
from collections.abc import Sequence

import msgspec
import numpy as np

from .. import limits
from ..compute.arrays import Doubles, Mask
from ..ids import digest, digests
from ..log.records import (
    NOTHING,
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
        timed = Compacted | ClockWentBack
        self._clock = [(offset, record.at) for offset, record in rebuilds if isinstance(record, timed) and record.at]
        self.redated_to = 0.0  # the latest date that `redated` has replaced

    def retracted(self, offset: int, record: Record) -> Record:
        """The record at `offset`, less what has been deleted or undone since."""
        match record:
            case Events():
                for later, deletion in self._deletions:
                    if (
                        later > offset
                        and (rows := _matching(deletion, record, self._times(offset, record, later))).any()
                    ):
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
        if not (self._setbacks and isinstance(record, Events)):
            return record
        times = self._times(offset, record, math.inf)
        self.redated_to = float(record.times.max(initial=self.redated_to, where=times < record.times))
        return msgspec.structs.replace(record, times=times)

    def _times(self, offset: int, events: Events, seen_from: float) -> Doubles:
        """As they counted when the log had reached the offset `seen_from`."""
        times = events.times
        for later, now in self._setbacks:
            if offset < later < seen_from:
                present = next(at for its_offset, at in reversed(self._clock) if its_offset < seen_from)
                times = np.where(times > max(now, present) + limits.FUTURE_SECONDS, now, times)
        return times


def _matching(deletion: DeleteEvents, events: Events, times: Doubles) -> Mask:
    rows: Mask = (times >= deletion.since) & (times <= deletion.until)
    types = events.types or [""] * len(events)
    for wanted, names in (deletion.users, events.users), (deletion.items, events.items), (deletion.types, types):
        if wanted and rows.any():
            rows &= np.isin(digests(names), wanted)
    return rows
