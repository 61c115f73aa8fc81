"""Requests, with retries."""

import json
import random
from collections.abc import Mapping
from datetime import datetime
from decimal import Decimal
from time import sleep
from typing import Any
from uuid import UUID

import httpx

from .shapes import Problem

_TRANSIENT = frozenset({408, 429, 502, 503, 504})
_FIRST_PAUSE, _LONGEST_PAUSE, _LONGEST_RETRY_AFTER = 0.25, 8.0, 60.0  # seconds


class NextedgeError(Exception):
    """A refusal, or no answer after all retries: then `status` is None and `code` is "unreachable"."""

    def __init__(self, message: str, code: str = "", status: int | None = None, errors: list[Problem] | None = None):
        super().__init__(message)
        self.code, self.status, self.errors = code, status, errors or []


class Connection:
    def __init__(self, url: str, key: str | None, timeout: float, retries: int) -> None:
        headers = {"Content-Type": "application/json"} | ({"Authorization": f"Bearer {key}"} if key else {})
        self._http, self._retries = httpx.Client(base_url=url, headers=headers, timeout=timeout), retries

    def request(self, method: str, path: str, body: object = None, query: Mapping[str, Any] | None = None) -> Any:
        """The reply's JSON. The request may arrive more than once, so it must be safe to repeat."""
        content = None if body is None else as_json(body)
        given = {name: value for name, value in (query or {}).items() if value is not None}
        params = {name: _plain(value) if isinstance(value, datetime) else value for name, value in given.items()}
        attempt = 0
        while True:
            try:
                reply = self._http.request(method, path, content=content, params=params)
            except (httpx.TimeoutException, httpx.NetworkError, httpx.RemoteProtocolError) as failure:
                if attempt >= self._retries:
                    raise NextedgeError(f"no answer to {method} {path}: {failure!r}", "unreachable") from failure
                asked = ""
            else:
                if reply.is_success:
                    return reply.json()
                if attempt >= self._retries or reply.status_code not in _TRANSIENT:
                    raise _refusal(reply)
                asked = reply.headers.get("Retry-After", "")
            sleep(_pause(attempt, asked))
            attempt += 1

    def close(self) -> None:
        self._http.close()


def _pause(attempt: int, retry_after: str) -> float:
    """What the server asked for, plus a random back-off, so that refused clients do not all return together."""
    asked = min(float(retry_after), _LONGEST_RETRY_AFTER) if retry_after.isdecimal() else 0.0
    return asked + min(_FIRST_PAUSE * 2.0 ** min(attempt, 16), _LONGEST_PAUSE) * random.uniform(0.5, 1)


def _refusal(reply: httpx.Response) -> NextedgeError:
    try:
        body = reply.json()
        return NextedgeError(body["message"], body["code"], reply.status_code, body.get("errors"))
    except ValueError, KeyError, TypeError:  # a proxy's own page
        return NextedgeError(f"HTTP {reply.status_code} {reply.reason_phrase}", "http_error", reply.status_code)


def as_json(body: object) -> str:
    """NaN is let through, so that the server refuses it by row and field."""
    return json.dumps(body, default=_plain, separators=(",", ":"))


def _plain(value: Any) -> Any:
    if isinstance(value, datetime):
        return value.isoformat()
    if isinstance(value, UUID):
        return str(value)
    if isinstance(value, Decimal):
        return float(value)
    if hasattr(value, "tolist"):  # numpy's numbers and arrays
        return value.tolist()
    raise TypeError(f"{type(value).__name__} cannot be sent as JSON")
