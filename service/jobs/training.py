"""A training run on a store: read the log up to a fixed offset, train, publish, and activate if the gate agrees."""

import secrets
import time

from ...models.progress import Progress
from ...models.risk.features import DAY
from ...models.training.gate import Verdict
from ...models.training.pipeline import TooFewEventsError, train
from ...storage.artifacts.registry import Description, Registry
from ...storage.ledger.ledger import Ledger
from ...storage.ledger.replay import ledger_in_time_order, settings_of
from ...storage.log import records
from ...storage.log.store import Store
from ..engine.recovery import load_version
from ..engine.training_job import Job, write_job
from ..settings import Settings
from .risk import refitted, with_forecast
from .scheduler import CPU_SECONDS

_REPORT_SECONDS = 0.5
# Servers put late events in order by a rebuild, which is worth it for any on a small graph, and else for this share.
_CHEAP_TO_REBUILD, _LATE_SHARE = 100_000, 0.005


def run_training(
    store: Store, settings: Settings, progress: Progress, asked: bool = False, afresh: bool = False
) -> Job:
    """The caller holds the store's `jobs` lease. A run that somebody has just `asked` for ends a rollback's hold."""
    started = time.time()
    ledger = ledger_in_time_order(store)
    job = write_job(store, Job(ledger.backlog.requested_job or secrets.token_hex(6), "running", started=started))
    covered = ledger.position.offset
    if asked and ledger.backlog.held:
        covered = store.append(records.encode(request := records.TrainingRequested(job.job or ""))).position.offset
        ledger.backlog.note(covered, request)

    def report(stage: str, done: float) -> None:
        nonlocal job
        progress(stage, done)
        if abs(time.time() - (job.updated or 0)) >= _REPORT_SECONDS:
            job = write_job(store, job, stage=stage, done=round(done, 3))

    try:
        description, activated_at = _train(store, ledger, settings, afresh, started, report)
    except TooFewEventsError as error:
        outcome: dict[str, object] = {"state": "skipped", "message": str(error)}
    except BaseException as error:
        write_job(store, job, state="failed", message=str(error) or type(error).__name__)
        raise
    else:
        message = ("a rollback holds; " if description.passed and not activated_at else "") + description.reason
        outcome = {"state": "succeeded" if activated_at else "rejected", "message": message}
        outcome["version"] = description.version
        outcome["activated_at"] = activated_at
    store.append(records.encode(records.TrainingEnded(covered, ledger.backlog.new_events, time.time())))
    return write_job(store, job, stage=None, done=1.0, **outcome)


def _train(
    store: Store, ledger: Ledger, settings: Settings, afresh: bool, started: float, progress: Progress
) -> tuple[Description, int]:
    graph, live, horizon = ledger.graph, load_version(store, ledger.version), settings.churn_days * DAY
    verdict = train(ledger, graph.size, live, afresh=afresh, networks=settings.networks, progress=progress)
    verdict = verdict._replace(reason="; ".join([verdict.reason, *settings.networks.account(verdict.version.extras)]))
    progress("Early warning", 0.0)
    verdict = with_forecast(verdict, graph, horizon)
    progress("Early warning", 1.0)
    if ledger.late > max(0, graph.size - _CHEAP_TO_REBUILD) * _LATE_SHARE:
        store.append(records.encode(records.Reorder()))
    description, activated_at = _publish(store, ledger, verdict, started)
    if live and not verdict.passed:
        reason = f"{ledger.version} with its early warning refitted, since {description.version} was {verdict.reason}"
        if renewed := refitted(live, graph, horizon, reason):
            return _publish(store, ledger, renewed, started)
    return description, activated_at


def _publish(store: Store, ledger: Ledger, verdict: Verdict, started: float) -> tuple[Description, int]:
    registry, size = Registry(store), ledger.graph.size
    name, now = registry.next_version(ledger.version), time.time()
    metrics = verdict.metrics | {CPU_SECONDS: round(time.process_time(), 1)}  # each run has a process of its own
    description = Description(
        name, now, ledger.position.offset, size, now - started, verdict.passed, verdict.reason, metrics
    )
    registry.publish(description, verdict.version.tensors())
    activated_at = 0
    if verdict.passed and not ledger.backlog.held:
        activation = records.Activate(name, now, trained_to=ledger.position.offset)
        activated_at = store.append(records.encode(activation)).position.offset
    settings = settings_of(store)  # a rollback may have come meanwhile
    registry.prune(settings.live)
    return description, activated_at if settings.version == name else 0
