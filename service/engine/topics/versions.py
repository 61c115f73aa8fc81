"""Training, model versions and rollback."""

import asyncio
import secrets
import time
from typing import Annotated, Any, TypedDict

import msgspec
from pydantic import Field

from ....storage import limits
from ....storage.artifacts.registry import Registry, number
from ....storage.errors import ConflictError, FormatError
from ....storage.log import records
from ..requests.fields import Name, Strict
from ..training_job import Job, Phase, read_job
from .topic import Topic, Written


class TrainingStatus(TypedDict):
    job: str | None
    state: Phase
    stage: str | None
    done: float
    message: str | None
    version: str | None
    started: float | None
    updated: float | None


class VersionSummary(TypedDict):
    version: str
    live: bool
    created: float
    offset: int
    events: int
    seconds: float
    passed: bool
    reason: str
    metrics: dict[str, Any]


class VersionsReply(TypedDict):
    model: str | None
    held: bool
    versions: list[VersionSummary]
    training: TrainingStatus


class ActivateBody(Strict):
    version: Name
    alongside: Annotated[list[Name], Field(max_length=limits.LIVE_VERSIONS - 1)] | None = Field(
        None, description="Other versions to keep live, for requests that name a `model`. Left out, they stay."
    )


class Activated(Written):
    model: str


class VersionTopic(Topic):
    async def get_training(self) -> TrainingStatus:
        """The latest training run. It counts as running until this server serves the version that it made."""
        requested = self._live.state.ledger.backlog.requested_job
        job = await asyncio.to_thread(read_job, self._live.store)
        if requested not in (None, job.job) and job.state != "running":
            job = Job(requested, "queued")
        elif job.state == "succeeded" and self._live.in_effect < job.activated_at:
            job = msgspec.structs.replace(job, state="running", stage="Activating", done=0.0)
        return _status_of(job)

    async def start_training(self) -> TrainingStatus:
        """Ask for a training run on all events so far. The reply comes at once, with the run queued."""
        job, status = self._live.state.ledger.backlog.requested_job, await self.get_training()
        if job is None or status["state"] != "queued" or self._live.state.ledger.backlog.held:
            job = secrets.token_hex(6)
            await self._live.write(records.TrainingRequested(job))
        return _status_of(Job(job, "queued"))

    async def list_models(self) -> VersionsReply:
        """The versions that are kept, newest first, with the gate's figures and reason."""
        kept, training = await asyncio.to_thread(Registry(self._live.store).describe), await self.get_training()
        live, held, serving = self._live.state.model, self._live.state.ledger.backlog.held, self._live.models
        versions: list[Any] = [{**msgspec.structs.asdict(each), "live": each.version in serving} for each in kept]
        return {"model": live, "held": held, "versions": versions, "training": training}

    async def activate_model(self, asked: ActivateBody) -> Activated:
        """Make a version live. The reply comes once this server has swapped.

        An older one is a rollback, which holds until a later one is made live or training is asked for.
        """
        try:
            for name in asked.version, *(asked.alongside or ()):
                await asyncio.to_thread(Registry(self._live.store).load, name)
        except FormatError as error:
            raise ConflictError(f"version: {error}") from None
        live, held = self._live.state.ledger.version, self._live.state.ledger.backlog.held
        rollback = held if asked.version == live else number(asked.version) < number(live)
        activation = records.Activate(asked.version, time.time(), rollback, alongside=asked.alongside)
        return {"model": asked.version, "offset": await self._live.rebuild_with(activation)}


def _status_of(job: Job) -> TrainingStatus:
    return msgspec.convert(msgspec.to_builtins(job), TrainingStatus)
