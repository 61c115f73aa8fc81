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
from ..engine.engine import Engine
from ..engine.requests.problems import LISTED_PROBLEMS, ProblemsError
from ..jobs.scheduler import JobStatus, Scheduler
from ..settings import Settings
from .access import Access
from .bodies.outline import compile_kernels
from .gateway import Gateway
from .metrics import Metrics
from .replies import ErrorReply, Json, RefusalError, error_reply, problems_in
from .routes.operations import KEPT, keep_sampling
from .routes.table import ROUTES

_ERRORS: dict[int | str, dict[str, Any]] = {"4XX": {"model": ErrorReply}, "5XX": {"model": ErrorReply}}


def create_app(store: Store, settings: Settings) -> ASGIApp:
    engine, metrics = Engine(store, settings.snapshots or store.folder), Metrics()

    def job_status() -> JobStatus | None:
        return JobStatus(*backlog) if settings.run_jobs and (backlog := engine.backlog()) else None

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        await compile_kernels()
        async with engine.running():
            scheduling = asyncio.create_task(Scheduler(store, settings, job_status).run())
            sampling = asyncio.create_task(keep_sampling(engine, metrics, api.state.traffic))
            yield
            for task in scheduling, sampling:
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
    api.state.metrics, api.state.traffic = metrics, deque(maxlen=KEPT)
    _declare_key(api)
    gateway = Gateway(api, engine, Access(settings), metrics, ROUTES)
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
