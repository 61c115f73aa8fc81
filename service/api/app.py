"""The ASGI application, put together."""

import asyncio
from collections import deque
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from http import HTTPStatus
from importlib.metadata import version
from typing import Any

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.middleware.cors import CORSMiddleware
from starlette.types import ASGIApp

from ...storage.errors import NextedgeError
from ...storage.log.store import Store
from ..dashboard import pages
from ..engine.classes import Rolls
from ..engine.clock import watch_clock
from ..engine.live import LiveState
from ..engine.watch import Watch
from ..jobs.scheduler import JobStatus, Scheduler
from ..settings import Settings
from .access import Access
from .gateway import Gateway, Shortcut
from .metrics import Metrics
from .outline import compile_kernels
from .replies import LISTED_PROBLEMS, Error, Json, ProblemsError, RefusalError, error_reply, problems_in
from .routes import ROUTERS, atlas, events, predictions, segment, traffic

_ERRORS: dict[int | str, dict[str, Any]] = {"4XX": {"model": Error}, "5XX": {"model": Error}}


def create_app(store: Store, settings: Settings) -> ASGIApp:
    engine, access = LiveState(store, settings.snapshots or store.folder), Access(settings)
    metrics = Metrics(engine)

    def outlook() -> JobStatus | None:
        return JobStatus(engine.state.ledger.backlog, engine.offset) if engine.ready and settings.run_jobs else None

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        await compile_kernels()
        async with engine.running():
            scheduling = asyncio.create_task(Scheduler(store, settings, outlook).run())
            sampling = asyncio.create_task(traffic.keep_sampling(engine, metrics, api.state.traffic))
            watching = asyncio.create_task(watch_clock(engine))
            yield
            for task in scheduling, sampling, watching:
                task.cancel()

    api = FastAPI(
        title="nextedge",
        version=version("nextedge"),
        lifespan=lifespan,
        docs_url=None,
        redoc_url=None,
        redirect_slashes=False,
        responses=_ERRORS,
        exception_handlers=dict.fromkeys((NextedgeError, RequestValidationError, HTTPException), _explain),
    )
    api.state.engine, api.state.access, api.state.metrics = engine, access, metrics
    api.state.watch, api.state.rolls, api.state.mapmaker = Watch(), Rolls(engine), atlas.Mapmaker()
    api.state.traffic = deque(maxlen=traffic.KEPT)
    for router in (*ROUTERS, pages.router):
        api.include_router(router)
    _declare_key(api)
    shortcuts: dict[tuple[str, str], Shortcut] = {
        ("POST", "/v1/events"): events.shortcut,
        ("GET", "/v1/predict"): predictions.shortcut,
        **{("POST", path): shortcut for path, shortcut in segment.SHORTCUTS.items()},
    }
    gateway = Gateway(api, engine, access, metrics, shortcuts)
    if not settings.cors_origins:
        return gateway
    return CORSMiddleware(gateway, settings.cors_origins, ["*"], ["*"], expose_headers=["Retry-After", "X-Request-ID"])


def _declare_key(api: FastAPI) -> None:
    """The gateway checks keys, so FastAPI cannot know of them by itself."""
    describe = api.openapi

    def with_key() -> dict[str, Any]:
        schema = describe()
        schema["components"]["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer"}}
        schema["security"] = [{"key": []}, {}]
        return schema

    api.openapi = with_key  # type: ignore[method-assign]


async def _explain(request: Request, error: Exception) -> Json:
    if isinstance(error, RequestValidationError):
        first = error.errors()[: LISTED_PROBLEMS + 1]
        return error_reply(ProblemsError(problems_in({**each, "loc": each["loc"][1:]} for each in first)))
    if isinstance(error, HTTPException):
        if error.status_code == HTTPStatus.BAD_REQUEST:
            return error_reply(RefusalError(422, "invalid_input", "body: not valid JSON"))
        reply = error_reply(RefusalError(error.status_code, HTTPStatus(error.status_code).name.lower(), error.detail))
        reply.headers.update(error.headers or {})
        return reply
    assert isinstance(error, NextedgeError)
    return error_reply(error)
