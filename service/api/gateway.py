"""What happens to every request before its route: access, limits, a request id, and afterwards metrics and a log line.

The hottest routes are called from here directly, since FastAPI's dispatch would cost more than their work.
"""

import asyncio
import itertools
import logging
import re
import secrets
import time
from collections.abc import Awaitable, Callable
from urllib.parse import unquote_to_bytes

from fastapi.routing import APIRoute
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from ...storage.errors import InputError, NextedgeError, UnavailableError
from ..engine.live import LiveState
from ..logs import log
from .access import SEGMENT_PATHS, Access, Headers, key_in_body, presented_key, right_needed
from .bodies import Bodies, UncheckedBodies
from .metrics import Metrics
from .parsing import REQUEST, bounded
from .replies import RefusalError, error_reply
from .routes import ROUTERS

Shortcut = Callable[[LiveState, bytes, bytes], Awaitable[Response]]
"""Takes the query string and the body."""

REQUESTS_PER_TURN = 512
_CROWDED_TURNS = 3  # in a row, so that the backlog of one pause is served and not refused
_REQUEST_ID = re.compile(rb"[\w.:-]{1,64}")
_METHODS = frozenset({"GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"})


class Gateway:
    def __init__(
        self,
        app: ASGIApp,
        engine: LiveState,
        access: Access,
        metrics: Metrics,
        shortcuts: dict[tuple[str, str], Shortcut],
    ) -> None:
        self._app, self._engine, self._access, self._metrics, self._shortcuts = app, engine, access, metrics, shortcuts
        self._prefix, self._numbers = secrets.token_hex(4).encode(), itertools.count(1)
        self._bodies, self._unchecked_bodies = Bodies(), UncheckedBodies()
        self._routes: dict[str, dict[str, APIRoute]] = {}
        for route in (route for router in ROUTERS for route in router.routes if isinstance(route, APIRoute)):
            self._routes.setdefault(route.path, {}).update(dict.fromkeys(route.methods or (), route))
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
        scope["right"] = right = right_needed(method, path)
        if right == "public":
            return await self._app(scope, receive, send)  # none of these reads a body
        scope["route"] = route = self._find(method, path)
        unchecked = False
        if not self._access.keyless:
            if (key := presented_key(headers)) or path not in SEGMENT_PATHS:
                self._access.check_key(right, key)
            else:
                unchecked = True  # Segment's libraries may put the key in the body
        if path.startswith("/v1/"):
            self._admit()
            if b"%" in scope["query_string"]:
                _check_encoding(scope["query_string"])
        if unchecked:
            body = await self._unchecked_bodies.read(headers, receive)
            self._access.check_key(right, await key_in_body(body))
        else:
            body = b"" if method in ("GET", "HEAD") else await self._bodies.read(headers, receive)
        self._bodies.hold(len(body))
        try:
            if not self._engine.ready and path.startswith("/v1/"):
                await self._engine.until_ready()
            if shortcut := self._shortcuts.get((method, path)):
                await (await shortcut(self._engine, scope["query_string"], body))(scope, receive, send)
            else:
                await self._dispatch(route, body, scope, receive, send)
        finally:
            self._bodies.release(len(body))

    def _find(self, method: str, path: str) -> APIRoute:
        """Before the key is looked at, so that a wrong address is never taken for a wrong key."""
        if not (methods := self._routes.get(path)):
            raise RefusalError(404, "not_found", "there is no such route")
        if not (route := methods.get("GET" if method == "HEAD" else method)):
            allowed = ", ".join(methods)
            raise RefusalError(405, "method_not_allowed", f"this route takes {allowed}", {"Allow": allowed})
        return route

    async def _dispatch(self, route: APIRoute, body: bytes, scope: Scope, receive: Receive, send: Send) -> None:
        if route.body_field:  # FastAPI parses it in one go. Routes that take rows parse theirs in slices
            body = await bounded(body, REQUEST)

        async def replay() -> Message:
            return {"type": "http.request", "body": body}

        # Every body is JSON, whatever it is called: `curl -d` calls it a form, and a browser plain text.
        others = [header for header in scope["headers"] if header[0] != b"content-type"]
        scope["headers"] = [*others, (b"content-type", b"application/json")]
        await self._app(scope, replay if scope["method"] != "GET" else receive, send)

    def _admit(self) -> None:
        """All that arrived since the loop's last turn waits in this one. Past a limit, refusing keeps waits short."""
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
