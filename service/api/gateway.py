"""What every request goes through: access, limits and a request ID before its route, and metrics and a log after."""

import asyncio
import itertools
import logging
import re
import secrets
import time
from urllib.parse import unquote_to_bytes

from fastapi import FastAPI
from starlette.types import Message, Receive, Scope, Send

from ...storage.errors import InputError, NextedgeError, UnavailableError
from ..engine.engine import Engine
from ..logs import log
from .access import Access, Headers, key_in_body, presented_key
from .bodies.parsing import REQUEST, bounded
from .bodies.reading import Bodies, UncheckedBodies
from .metrics import Metrics
from .replies import RefusalError, error_reply
from .route import DirectCall, Route

REQUESTS_PER_TURN = 512
_CROWDED_TURNS = 3  # in a row, so that the backlog of one pause is served and not refused
_REQUEST_ID = re.compile(rb"[\w.:-]{1,64}")
_METHODS = frozenset({"GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"})


class Gateway:
    def __init__(
        self, api: FastAPI, engine: Engine, access: Access, metrics: Metrics, routes: dict[str, list[Route]]
    ) -> None:
        """Adds `routes`, given by tag, to `api`."""
        self._app, self._engine, self._access, self._metrics = api, engine, access, metrics
        self._prefix, self._numbers = secrets.token_hex(4).encode(), itertools.count(1)
        self._bodies, self._unchecked_bodies = Bodies(), UncheckedBodies()
        self._guarded: dict[str, dict[str, tuple[Route, DirectCall | None]]] = {}  # by path and method
        for tag, tagged in routes.items():
            for route in tagged:
                direct = route.add_to(api, engine, tag)
                if route.right != "public" or route.path.startswith("/v1/"):
                    self._guarded.setdefault(route.path, {})[route.method] = route, direct
        self._this_turn = self._crowded_turns = 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        started, headers, status = time.perf_counter(), dict(scope["headers"]), 0
        request_id = headers.get(b"x-request-id", b"")
        if not _REQUEST_ID.fullmatch(request_id):
            request_id = b"%s-%x" % (self._prefix, next(self._numbers))

        async def stamped(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                message["headers"] += [(b"x-request-id", request_id), (b"x-content-type-options", b"nosniff")]
            await send(message)

        try:
            await self._route(scope, headers, receive, stamped)
        except Exception as error:
            if not isinstance(error, NextedgeError):
                log.exception("a request failed", extra={"fields": {"request_id": request_id.decode()}})
                error = RefusalError(500, "internal_error", f"see the server's log for request {request_id.decode()}")
            if not status:
                await error_reply(error)(scope, receive, stamped)
        self._record(scope, request_id, status, time.perf_counter() - started)

    async def _route(self, scope: Scope, headers: Headers, receive: Receive, send: Send) -> None:
        method, path = scope["method"], scope["path"]
        if self._access.keyless:
            self._access.check_local(method, headers)
        if not (versioned := path.startswith("/v1/")) and path not in self._guarded:
            return await self._app(scope, receive, send)  # public or unknown, and no body is read
        route, direct = self._find(method, path)
        scope["route"], scope["right"] = route, route.right
        unchecked = False
        if not self._access.keyless:
            if (key := presented_key(headers)) or not route.key_in_body:
                self._access.check_key(route.right, key)
            else:
                unchecked = True
        if versioned:
            self._admit()
            if b"%" in scope["query_string"]:
                _check_encoding(scope["query_string"])
        if unchecked:
            body = await self._unchecked_bodies.read(headers, receive)
            self._access.check_key(route.right, await key_in_body(body))
        else:
            body = b"" if method in ("GET", "HEAD") else await self._bodies.read(headers, receive)
        self._bodies.hold(len(body))
        try:
            if versioned:
                await self._engine.until_ready()
            if direct:
                await (await direct(scope["query_string"], body))(scope, receive, send)
            else:
                await self._dispatch(route, body, scope, receive, send)
        finally:
            self._bodies.release(len(body))

    def _find(self, method: str, path: str) -> tuple[Route, DirectCall | None]:
        """Before the key is looked at, so that a wrong address is never taken for a wrong key."""
        if not (methods := self._guarded.get(path)):
            raise RefusalError(404, "not_found", "there is no such route")
        if not (found := methods.get("GET" if method == "HEAD" else method)):
            allowed = ", ".join(methods)
            raise RefusalError(405, "method_not_allowed", f"this route takes {allowed}", {"Allow": allowed})
        return found

    async def _dispatch(self, route: Route, body: bytes, scope: Scope, receive: Receive, send: Send) -> None:
        if route.parses_json:  # FastAPI parses it in one go. Routes that take rows parse theirs in slices
            body = await bounded(body, REQUEST)

        async def replay() -> Message:
            return {"type": "http.request", "body": body}

        # Every body is JSON, whatever it is called: `curl -d` calls it a form, and a browser plain text.
        others = [header for header in scope["headers"] if header[0] != b"content-type"]
        scope["headers"] = [*others, (b"content-type", b"application/json")]
        await self._app(scope, replay if scope["method"] != "GET" else receive, send)

    def _admit(self) -> None:
        """Shed load: refuse the requests past `REQUESTS_PER_TURN` in a turn of the loop, so that waits stay short."""
        if not self._this_turn:
            asyncio.get_running_loop().call_soon(self._end_turn)
        self._this_turn += 1
        if self._this_turn > REQUESTS_PER_TURN and self._crowded_turns >= _CROWDED_TURNS:
            raise UnavailableError("the server is overloaded")

    def _end_turn(self) -> None:
        self._crowded_turns = self._crowded_turns + 1 if self._this_turn > REQUESTS_PER_TURN else 0
        self._this_turn = 0

    def _record(self, scope: Scope, request_id: bytes, status: int, seconds: float) -> None:
        route = getattr(scope.get("route"), "path", "other")
        method = scope["method"] if scope["method"] in _METHODS else "other"
        self._metrics.observe(method, route, status, seconds)
        notable = status >= 400 or (method != "GET" and scope.get("right") == "admin")
        level = logging.INFO if notable and status not in (429, 503) else logging.DEBUG
        if log.isEnabledFor(level):
            fields = {"request_id": request_id.decode(), "method": method, "route": route, "status": status}
            log.log(level, "request", extra={"fields": {**fields, "milliseconds": round(1e3 * seconds, 2)}})


def _check_encoding(query: bytes) -> None:
    """Otherwise IDs in another encoding would all be read as the same replacement character."""
    try:
        unquote_to_bytes(query).decode()
    except UnicodeDecodeError:
        raise InputError("query: must be percent-encoded UTF-8") from None
