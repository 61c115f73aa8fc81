"""The background work that the log calls for."""

import math
from dataclasses import dataclass

import numpy as np

from ..log.records import (
    Activate,
    Compacted,
    Erase,
    Events,
    Imported,
    Labels,
    Rebuild,
    Record,
    Retraction,
    TrainingEnded,
    TrainingRequested,
)


@dataclass
class Backlog:
    """Follows the log without a graph, so that a trainer can keep one cheaply."""

    new_events: int = 0  # that no training run has covered
    changed_offset: int = 0  # of the last labels or retraction that no training run has covered, or 0
    trained_at: float | None = None  # when the last run ended, whatever its outcome
    covered_events: int = 0  # by those runs
    held: bool = False  # a rollback stands, so no run starts by itself or makes its version live
    requested_job: str | None = None
    requested_offset: int = 0
    unclean_offset: int = 0  # of the last entry that compaction must deal with, or 0
    retraction_offset: int = 0
    erasures: bool = False
    compacted_at: float = 0.0
    oldest: float = math.inf  # no event in the log is older
    activation_offset: int = 0
    rebuild_offset: int = 0
    events_since_rebuild: int = 0

    def note(self, offset: int, record: Record) -> None:
        if isinstance(record, Rebuild):
            self.rebuild_offset, self.events_since_rebuild = offset, 0
        match record:
            case Events():
                self.new_events += len(record)
                self.events_since_rebuild += 0 if record.batch else len(record)
                self.oldest = float(np.fmin.reduce(record.times, initial=self.oldest))
            case Labels():
                self.changed_offset = offset
            case Erase():
                self.unclean_offset, self.erasures = offset, True
            case Retraction():
                self.unclean_offset = self.retraction_offset = self.changed_offset = offset
            case Activate():
                self.activation_offset = offset
                self.held = record.rollback if record.trained_to is None else self.held
            case Imported(digest=str()) if self.erasures:  # the file may hold an erased user's events
                self.unclean_offset = offset
            case TrainingRequested():
                self.requested_job, self.requested_offset, self.held = record.job, offset, False
            case TrainingEnded():
                self.new_events, self.trained_at = max(0, self.new_events - record.events), record.at
                self.covered_events += record.events
                if record.offset >= self.changed_offset:
                    self.changed_offset = 0
                if record.offset >= self.requested_offset:
                    self.requested_job = None
            case Compacted():
                self.compacted_at, self.oldest = record.at, max(self.oldest, record.horizon)
                if record.offset >= self.unclean_offset:
                    self.unclean_offset = 0
