"""A training run on a store: read the log up to a fixed offset, train, publish, and activate if the gate agrees."""

import secrets
import time

from ...models.progress import Progress
from ...models.risk.features import DAY
from ...models.training.gate import Verdict
from ...models.training.pipeline import TooFewEventsError, train
from ...storage import records
from ...storage.ledger import Ledger
from ...storage.registry import Description, Registry
from ...storage.replay import ledger_in_time_order, settings_of
from ...storage.store import Store
from ..engine.recovery import load_version
from ..settings import Settings
from .risk import refitted, with_forecast
from .status import Job, write_job

_REPORT_SECONDS = 0.5


def run_training(store: Store, settings: Settings, progress: Progress) -> Job:
    """The caller holds the store's `jobs` lease."""
    started = time.time()
    ledger = ledger_in_time_order(store)
    job = write_job(store, Job(ledger.backlog.requested_job or secrets.token_hex(6), "running", started=started))

    def report(stage: str, done: float) -> None:
        nonlocal job
        progress(stage, done)
        if time.time() - (job.updated or 0) >= _REPORT_SECONDS:
            job = write_job(store, job, stage=stage, done=round(done, 3))

    try:
        description, activated_at = _train(store, ledger, settings, started, report)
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


def _train(
    store: Store, ledger: Ledger, settings: Settings, started: float, progress: Progress
) -> tuple[Description, int]:
    graph, live, horizon = ledger.graph, load_version(store, ledger.version), settings.churn_days * DAY
    verdict = train(ledger, graph.size, live, networks=settings.networks, progress=progress)
    verdict = verdict._replace(reason="; ".join([verdict.reason, *settings.networks.account(verdict.version.extras)]))
    progress("Early warning", 0.0)
    verdict = with_forecast(verdict, graph, horizon)
    progress("Early warning", 1.0)
    description, activated_at = _publish(store, ledger, verdict, started)
    if live and not verdict.passed:
        reason = f"{ledger.version} with its early warning refitted, since {description.version} was {verdict.reason}"
        if renewed := refitted(live, graph, horizon, reason):
            return _publish(store, ledger, renewed, started)
    return description, activated_at


def _publish(store: Store, ledger: Ledger, verdict: Verdict, started: float) -> tuple[Description, int]:
    registry, size = Registry(store), ledger.graph.size
    name, now = registry.next_version(ledger.version), time.time()
    description = Description(name, now, ledger.position.offset, size, now - started, *verdict[1:])
    registry.publish(description, verdict.version.tensors())
    live = settings_of(store).version  # a rollback may have come
    activated_at = store.append(records.encode(records.Activate(name))).position.offset if verdict.passed else 0
    registry.prune(live)
    return description, activated_at
