"""JSON replies, and the one shape that every error has."""

from collections.abc import Iterable, Mapping
from typing import Any, NotRequired, TypedDict

import msgspec
from starlette.responses import Response

from ...storage.errors import (
    BusyError,
    ConflictError,
    FormatError,
    InputError,
    NextedgeError,
    NotFoundError,
    UnavailableError,
)
from ..engine.requests.problems import Problem, ProblemsError

_STATUSES = {
    NotFoundError: 404,
    ConflictError: 409,
    InputError: 422,
    BusyError: 429,
    UnavailableError: 503,
    FormatError: 503,
}
_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 429: {"Retry-After": "1"}, 503: {"Retry-After": "1"}}


class ErrorReply(TypedDict):
    code: str
    message: str
    errors: NotRequired[list[Problem]]


class Json(Response):
    media_type = "application/json"

    def render(self, content: Any) -> bytes:
        return msgspec.json.encode(content)


class RefusalError(NextedgeError):
    def __init__(self, status: int, code: str, message: str, headers: Mapping[str, str] | None = None) -> None:
        super().__init__(message)
        self.status, self.code, self.headers = status, code, headers


def problems_in(errors: Iterable[Mapping[str, Any]], row: int | None = None) -> list[Problem]:
    """From pydantic's errors. The input is never echoed: it may be huge, private, or not valid JSON."""
    problems = []
    for error in errors:
        path = list(error["loc"])
        number = path.pop(0) if path and isinstance(path[0], int) and error["type"] != "json_invalid" else row
        field = ".".join(map(str, path)) if path and error["type"] != "json_invalid" else "body"
        field, message = (text[:200].encode(errors="replace").decode() for text in (field, error["msg"]))
        problems.append(Problem(row=number, field=field, message=message.removeprefix("Value error, ")))
    return problems


def error_reply(error: NextedgeError) -> Json:
    body = ErrorReply(code=error.code, message=str(error).encode(errors="replace").decode())
    if isinstance(error, ProblemsError):
        body["errors"] = error.problems
    if isinstance(error, RefusalError):
        return Json(body, error.status, error.headers or _HEADERS.get(error.status))
    status = next((status for kind, status in _STATUSES.items() if isinstance(error, kind)), 500)
    return Json(body, status, _HEADERS.get(status))
