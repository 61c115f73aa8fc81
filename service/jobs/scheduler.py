"""Starting training and compaction when they are due, each in a process of its own."""

import asyncio
import json
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Literal, NamedTuple

from ...storage.artifacts.registry import Registry
from ...storage.artifacts.retention import announce_retention
from ...storage.errors import ConflictError, NextedgeError
from ...storage.ledger.backlog import Backlog
from ...storage.ledger.ledger import MAX_EDGES
from ...storage.log.store import Store
from ..engine.training_job import read_job, write_job
from ..logs import log
from ..settings import Settings

FIRST_TRAINING = 1_000  # events
COMPACTION_REST = 60.0  # seconds, from the end of one to the start of the next
TRAINING_REST = 60.0
CPU_SECONDS = "cpu_seconds"  # the key of a version's metrics under which its run's cost stands
_REST_PER_CPU_SECOND = 4.0  # so that training takes under a quarter of one core
_USUAL_TRAIN_EVENTS, _USUAL_TRAIN_SECONDS = (
    Settings.model_fields[n].default for n in ("train_events", "train_seconds")
)
_TICK = 0.2

Kind = Literal["train", "compact"]


class JobStatus(NamedTuple):
    backlog: Backlog
    offset: int  # up to which the backlog is known


def _elapsed() -> float:
    """Seconds on a clock that cannot be set, and that goes on while the machine sleeps."""
    return time.clock_gettime(getattr(time, "CLOCK_BOOTTIME", time.CLOCK_MONOTONIC))


def _apart(now: float, then: float) -> float:
    """A time that lies far ahead came from a wrong clock, and must hold up no job."""
    return abs(now - then)


def training_due(backlog: Backlog, settings: Settings, now: float) -> bool:
    if backlog.requested_job or not settings.auto_train or backlog.held:
        return bool(backlog.requested_job)
    waited = _apart(now, backlog.trained_at or 0.0)
    if not backlog.activation_offset:
        first, covered = min(FIRST_TRAINING, settings.train_events), backlog.covered_events
        # Any run so far was skipped. Only one that had enough events, but too few targets, is a reason to rest.
        return covered + backlog.new_events >= first > covered or (
            covered >= first and backlog.new_events > 0 and waited >= TRAINING_REST
        )
    if backlog.new_events >= settings.train_events and waited >= min(TRAINING_REST, settings.train_events / 1_000):
        return True
    return (backlog.new_events > 0 or backlog.changed_offset > 0) and waited >= settings.train_seconds


def rest_left(store: Store, settings: Settings, now: float) -> float:
    """Seconds until the last run has been paid for. Whoever asks for runs sooner than is usual gets shorter rests."""
    for newest in Registry(store).describe()[:1]:
        rest = _REST_PER_CPU_SECOND * newest.metrics.get(CPU_SECONDS, 0.0)
        rest *= min(1.0, settings.train_events / _USUAL_TRAIN_EVENTS, settings.train_seconds / _USUAL_TRAIN_SECONDS)
        return float(rest - _apart(now, newest.created))
    return 0.0


def compaction_due(backlog: Backlog, settings: Settings, now: float, horizon: float) -> bool:
    waited = _apart(now, backlog.compacted_at)
    if backlog.oldest < horizon and waited >= min((settings.retention_days or 0) / 10, 1) * 86_400:
        return True
    overfull = backlog.events_since_rebuild > (settings.max_edges or MAX_EDGES) // 4
    return (overfull or backlog.unclean_offset > 0) and waited >= COMPACTION_REST


class Scheduler:
    """Any number may watch one store: the `jobs` lease lets one job run at a time."""

    def __init__(self, store: Store, settings: Settings, status: Callable[[], JobStatus | None]) -> None:
        self._store, self._settings, self._status = store, settings, status
        self._failures: dict[Kind, int] = {"train": 0, "compact": 0}
        self._not_before: dict[Kind, float] = {"train": 0.0, "compact": 0.0}
        self._last_request: str | None = None
        self._last_kind: Kind = "train"
        self._started = time.time() - _elapsed()

    def _horizon(self) -> float:
        """By the wall clock less any jump forward since the start, which would make retention delete too much."""
        return self._settings.horizon(min(time.time(), self._started + _elapsed()))

    async def run(self) -> None:
        with suppress(NextedgeError):
            await asyncio.to_thread(announce_retention, self._store, self._settings.retention_days)
        while True:
            await asyncio.sleep(_TICK)
            if (status := self._status()) and (kind := self._due(status.backlog)):
                try:
                    if kind == "train" and not status.backlog.requested_job and await self._must_rest():
                        continue
                    await asyncio.to_thread(self._close_orphan)
                    await self._run(kind, status.offset)
                except ConflictError:
                    pass
                except (NextedgeError, OSError) as error:
                    log.error("no %s job can start: %s", kind, error)
                    await asyncio.sleep(1)

    def _due(self, backlog: Backlog) -> Kind | None:
        if backlog.requested_job not in (None, self._last_request):
            self._last_request, self._not_before["train"] = backlog.requested_job, 0.0
        # They take turns, so that neither can starve the other.
        kinds: list[Kind] = ["compact", "train"] if self._last_kind == "train" else ["train", "compact"]
        due = {
            "train": training_due(backlog, self._settings, time.time()),
            "compact": compaction_due(backlog, self._settings, time.time(), self._horizon()),
        }
        return next((kind for kind in kinds if due[kind] and time.monotonic() >= self._not_before[kind]), None)

    async def _must_rest(self) -> bool:
        left = await asyncio.to_thread(rest_left, self._store, self._settings, time.time())
        self._not_before["train"] = time.monotonic() + left
        return left > 0

    def _close_orphan(self) -> None:
        """Raises `ConflictError` while a job runs. If none does, a run that says it is running has been killed."""
        with self._store.lease("jobs"):
            if (job := read_job(self._store)).state == "running":
                write_job(self._store, job, state="failed", message="the trainer was stopped before it finished")

    async def _run(self, kind: Kind, offset: int) -> None:
        settings = self._settings.model_dump(mode="json", exclude={"api_key", "ingest_key", "read_key"})
        order = json.dumps({"job": kind, "offset": offset, "horizon": self._horizon(), "settings": settings})
        command = sys.executable, "-P", "-m", __package__
        process = await asyncio.create_subprocess_exec(*command, stdin=asyncio.subprocess.PIPE, start_new_session=True)
        assert process.stdin
        log.info("a %s job has started", kind, extra={"fields": {"pid": process.pid}})
        try:
            process.stdin.write(order.encode() + b"\n")
            status = await process.wait()
        finally:
            process.stdin.close()
        self._last_kind, self._failures[kind] = kind, self._failures[kind] + 1 if status else 0
        self._not_before[kind] = time.monotonic() + (min(600, 2 ** self._failures[kind]) if status else _TICK)
        if status:
            log.error("the %s job ended with status %d, and will be tried again", kind, status)
            await asyncio.to_thread(self._close_orphan)
