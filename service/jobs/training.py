"""A training run on a store: read the log up to a fixed offset, train, publish, and activate if the gate agrees."""

import secrets
import time

from ...models.progress import Progress
from ...models.training.pipeline import TooFewEventsError, train
from ...storage import records
from ...storage.ledger import Ledger, ledger_in_time_order
from ...storage.registry import Description, Registry
from ...storage.store import Store, entries
from ..engine.recovery import load_version
from ..settings import Settings
from .status import Job, write_job

_REPORT_SECONDS = 0.5


def run_training(store: Store, settings: Settings, progress: Progress) -> Job:
    """The caller holds the store's `jobs` lease."""
    started = time.time()
    ledger = ledger_in_time_order(entries(store))
    job = write_job(store, Job(ledger.backlog.requested_job or secrets.token_hex(6), "running", started=started))

    def report(stage: str, done: float) -> None:
        nonlocal job
        progress(stage, done)
        if time.time() - (job.updated or 0) >= _REPORT_SECONDS:
            job = write_job(store, job, stage=stage, done=round(done, 3))

    try:
        description, activated_at = _train(store, ledger, started, report)
    except TooFewEventsError as error:
        outcome: dict[str, object] = {"state": "skipped", "message": str(error)}
    except BaseException as error:
        write_job(store, job, state="failed", message=str(error) or type(error).__name__)
        raise
    else:
        state = "succeeded" if description.passed else "rejected"
        outcome = {"state": state, "message": description.reason, "version": description.version}
        outcome["activated_at"] = activated_at
    store.append(records.encode(records.TrainingEnded(ledger.position.offset, ledger.backlog.new_events, time.time())))
    return write_job(store, job, stage=None, done=1.0, **outcome)


def _train(store: Store, ledger: Ledger, started: float, progress: Progress) -> tuple[Description, int]:
    registry, size = Registry(store), ledger.graph.size
    verdict = train(ledger, size, load_version(store, ledger.version), progress=progress)
    name, now = registry.next_version(ledger.version), time.time()
    description = Description(name, now, ledger.position.offset, size, now - started, *verdict[1:])
    registry.publish(description, verdict.version.tensors())
    activated_at = store.append(records.encode(records.Activate(name))).position.offset if verdict.passed else 0
    registry.prune(ledger.version)
    return description, activated_at
