"""Status, health and metrics."""

import asyncio
from contextlib import suppress

from fastapi import APIRouter, Request, Response
from prometheus_client import CONTENT_TYPE_LATEST
from typing_extensions import TypedDict

from ....storage.artifacts.registry import Registry
from ....storage.errors import UnavailableError
from ...engine.accuracy import Accuracy
from ..context import Live
from ..replies import Json
from .versions import Training, training_status

router = APIRouter(tags=["operations"])


class Status(TypedDict):
    events: int
    users: int
    items: int
    offset: int
    model: str | None
    clock: float
    features: int
    untrained_events: int
    held: bool
    rebuilding: bool
    fault: str | None
    erasure_pending: bool
    live_accuracy: Accuracy
    training: Training | None


class Health(TypedDict):
    status: str


@router.get("/v1/status", response_model=Status)
async def status(engine: Live) -> Json:
    """`training` is null while the store cannot be reached."""
    training = None
    with suppress(UnavailableError):
        training = await training_status(engine)
    state, ledger = engine.state, engine.state.ledger
    counts = {"events": state.events, "users": state.graph.user_count, "items": state.graph.item_count}
    return Json(
        {
            **counts,
            "offset": engine.offset,
            "model": state.model,
            "clock": state.signals.clock,
            "features": state.graph.feature_length,
            "untrained_events": ledger.untrained,
            "held": ledger.backlog.held,
            "rebuilding": ledger.stale,
            "fault": engine.fault and str(engine.fault),
            "erasure_pending": ledger.backlog.unclean_offset > 0,
            "live_accuracy": engine.accuracy.report(),
            "training": training,
        }
    )


@router.get("/healthz", response_model=Health)
async def healthz() -> Json:
    """The process is up."""
    return Json({"status": "ok"})


@router.get("/readyz", response_model=Health)
async def readyz(engine: Live) -> Json:
    """The kernels are compiled and the state has caught up with the log."""
    await engine.until_ready(0)
    return Json({"status": "ready"})


@router.get("/metrics", response_class=Response, responses={200: {"content": {"text/plain": {}}}})
async def metrics(engine: Live, request: Request) -> Response:
    def look() -> tuple[int, float]:
        created = {each.version: each.created for each in Registry(engine.store).describe()}
        return engine.store.last().offset, created.get(engine.state.model or "", 0.0)

    facts = engine.offset, 0.0
    with suppress(UnavailableError):
        facts = await asyncio.to_thread(look)
    return Response(request.app.state.metrics.render(*facts), media_type=CONTENT_TYPE_LATEST)
