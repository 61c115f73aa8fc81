"""Training, model versions and rollback."""

import asyncio
import secrets
import time
from typing import Any

import msgspec
from fastapi import APIRouter
from typing_extensions import TypedDict

from ....storage.artifacts.registry import Registry, number
from ....storage.errors import ConflictError, FormatError
from ....storage.log import records
from ...engine.live import LiveState
from ...jobs.status import Job, Phase, read_job
from ..context import Live
from ..fields import Name, Strict
from ..replies import Json, Written

router = APIRouter(tags=["models"])


class Training(TypedDict):
    job: str | None
    state: Phase
    stage: str | None
    done: float
    message: str | None
    version: str | None
    started: float | None
    updated: float | None


class Model(TypedDict):
    version: str
    live: bool
    created: float
    offset: int
    events: int
    seconds: float
    passed: bool
    reason: str
    metrics: dict[str, Any]


class Models(TypedDict):
    model: str | None
    held: bool
    versions: list[Model]
    training: Training


class ActivateBody(Strict):
    version: Name


class Activated(Written):
    model: str


async def training_status(engine: LiveState) -> dict[str, Any]:
    """A run counts as running until this server has swapped in what it made."""
    requested, job = engine.state.ledger.backlog.requested_job, await asyncio.to_thread(read_job, engine.store)
    if requested not in (None, job.job) and job.state != "running":
        job = Job(requested, "queued")
    elif job.state == "succeeded" and engine.state.ledger.rebuilt_at < job.activated_at:
        job = msgspec.structs.replace(job, state="running", stage="Activating", done=0.0)
    return {name: getattr(job, name) for name in Training.__annotations__}


@router.post("/v1/train", response_model=Training, status_code=202)
async def start_training(engine: Live) -> Json:
    """Ask for a training run on all events so far. `GET /v1/train` follows it."""
    job, status = engine.state.ledger.backlog.requested_job, await training_status(engine)
    if job is None or status["state"] != "queued" or engine.state.ledger.backlog.held:
        job = secrets.token_hex(6)
        await engine.write(records.TrainingRequested(job))
    return Json({name: getattr(Job(job, "queued"), name) for name in Training.__annotations__}, 202)


@router.get("/v1/train", response_model=Training)
async def get_training(engine: Live) -> Json:
    """The latest training run."""
    return Json(await training_status(engine))


@router.get("/v1/models", response_model=Models)
async def list_models(engine: Live) -> Json:
    """The versions that are kept, newest first, with the gate's figures and reason."""
    descriptions, training = await asyncio.to_thread(Registry(engine.store).describe), await training_status(engine)
    live = engine.state.model
    versions = [{**msgspec.structs.asdict(each), "live": each.version == live} for each in descriptions]
    return Json({"model": live, "held": engine.state.ledger.backlog.held, "versions": versions, "training": training})


@router.post("/v1/models/activate", response_model=Activated)
async def activate_model(engine: Live, asked: ActivateBody) -> Json:
    """Make a version live. The reply comes once this server has swapped.

    Going back to an older one is a rollback, which holds until a later one is made live or training is asked for.
    """
    try:
        await asyncio.to_thread(Registry(engine.store).load, asked.version)
    except FormatError as error:
        raise ConflictError(f"version: {error}") from None
    live, held = engine.state.ledger.version, engine.state.ledger.backlog.held
    rollback = held if asked.version == live else number(asked.version) < number(live)
    activation = records.Activate(asked.version, time.time(), rollback)
    return Json({"model": asked.version, "offset": await engine.rebuild_with(activation)})
