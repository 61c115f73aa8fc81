"""The status of the latest training run, kept in the store so that every server can show it."""

import time
from typing import Literal

import msgspec

from ...storage.log.store import Store

_NAME = "training.json"
_SILENT_SECONDS = 300

Phase = Literal["idle", "queued", "running", "succeeded", "rejected", "skipped", "failed"]


class Job(msgspec.Struct, frozen=True):
    job: str | None = None
    state: Phase = "idle"
    stage: str | None = None
    done: float = 0.0  # of the stage
    message: str | None = None
    version: str | None = None
    activated_at: int = 0  # the offset of the record that made the version live
    started: float | None = None
    updated: float | None = None
    format: int = 1


def read_job(store: Store) -> Job:
    try:
        job = msgspec.json.decode(store.get(_NAME) or b"{}", type=Job)
    except msgspec.DecodeError:
        return Job()
    if job.state == "running" and abs(time.time() - (job.updated or 0)) > _SILENT_SECONDS:
        return msgspec.structs.replace(job, state="failed", message="the trainer has stopped reporting")
    return job


def write_job(store: Store, job: Job, **changes: object) -> Job:
    job = msgspec.structs.replace(job, updated=time.time(), **changes)
    store.put(_NAME, msgspec.json.encode(job))
    return job
