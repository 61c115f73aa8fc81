"""The commands that run jobs: `nextedge train`, `nextedge compact` and `nextedge trainer`."""

import time
from operator import attrgetter
from typing import Annotated
lazy import asyncio

import typer

from .console import out
from .options import AutoTrainOption, DeviceOption, EncoderOption, RetentionOption, SequenceOption, StoreOption
from .stores import opened, run_job
lazy from ..jobs.compaction import run_compaction
lazy from ..jobs.trainer import run_trainer
lazy from ..jobs.training import run_training
lazy from ..logs import start_logging
lazy from ..settings import load_settings


def train(
    store: StoreOption = None,
    encoder: EncoderOption = None,
    sequence: SequenceOption = None,
    device: DeviceOption = None,
    afresh: Annotated[
        bool, typer.Option("--afresh", help="Start from scratch, and not from the live version.")
    ] = False,
) -> None:
    """Train once, and make the new version live if it passes the gate. The store may be in use."""

    settings = load_settings(store=store, encoder=encoder, sequence=sequence, device=device)
    job = run_job(
        settings,
        lambda source, progress: run_training(source, settings, progress, asked=True, afresh=afresh),
        attrgetter("activated_at"),
    )
    outcomes = {"succeeded": f"{job.version} is live", "rejected": f"{job.version} is kept but not live"}
    out.print(f"{outcomes.get(job.state, 'Skipped')}: {job.message}.")


def compact(store: StoreOption = None) -> None:
    """Remove erased users, and deleted or expired events, from the store's files now. A server does this by itself."""

    settings = load_settings(store=store)
    run_job(settings, lambda source, _: run_compaction(source, settings, settings.horizon(time.time())), int)
    out.print("Compacted.")


def trainer(
    store: StoreOption = None, auto_train: AutoTrainOption = None, retention_days: RetentionOption = None
) -> None:
    """Train and compact whenever it is due, for servers with NEXTEDGE_RUN_JOBS=false. Several take turns."""
    flags = dict(locals())

    settings = load_settings(**flags)
    start_logging(settings.log_level)
    with opened(settings, create=True) as source:
        asyncio.run(run_trainer(source, settings))
