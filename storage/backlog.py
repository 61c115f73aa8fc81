"""The background work that the log calls for."""

from dataclasses import dataclass

from .records import Compacted, Erase, Events, Record, TrainingEnded, TrainingRequested


@dataclass
class Backlog:
    """Follows the log without a graph, so that a trainer can keep one cheaply."""

    new_events: int = 0  # that no training run has covered
    trained_at: float | None = None
    requested_job: str | None = None
    requested_offset: int = 0
    unclean_offset: int = 0  # of the last entry that compaction must deal with, or 0
    compacted_at: float = 0.0

    def note(self, offset: int, record: Record) -> None:
        match record:
            case Events():
                self.new_events += len(record)
            case Erase():
                self.unclean_offset = offset
            case TrainingRequested():
                self.requested_job, self.requested_offset = record.job, offset
            case TrainingEnded():
                self.new_events, self.trained_at = max(0, self.new_events - record.events), record.at
                if record.offset >= self.requested_offset:
                    self.requested_job = None
            case Compacted():
                self.compacted_at = record.at
                if record.offset >= self.unclean_offset:
                    self.unclean_offset = 0
