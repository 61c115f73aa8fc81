"""Segment's tracking calls, so that an app which has its libraries only changes the host."""

import time
from collections.abc import AsyncIterator
from functools import partial
from typing import Any, Literal, NamedTuple

from fastapi import APIRouter, Request
from pydantic import ValidationError

from ....storage import limits
from ....storage.errors import ConflictError, InputError
from ...engine.live import LiveState
from ...logs import log
from ..access import SEGMENT_CALLS, SEGMENT_PATHS
from ..context import Live
from ..pacing import paced
from ..parsing import REQUEST, Slice, bounded, find_field, parse_json, slices
from ..replies import Json, Problem, ProblemsError, problems_in
from ..rows import by_row
from .events import Event, Ingested, ingest
from .segment_messages import Delivery, Envelope, Link, Message, understand
from .users import merge

router = APIRouter(tags=["segment"])

_MESSAGE = REQUEST._replace(fields=REQUEST.values)  # an unknown field is ignored here, so it costs no more than a value


class _Call(NamedTuple):
    row: int
    type: Any
    message: Any


class Taken(Ingested):
    success: Literal[True]
    merged: int
    ignored: int


def _problem(error: Exception, row: int | None) -> Problem:
    if isinstance(error, ValidationError):
        return problems_in(error.errors(include_input=False, include_url=False)[:1], row)[0]
    field, _, message = str(error).partition(": ")
    return Problem(row=row, field=field, message=message)


async def _take(engine: LiveState, calls: AsyncIterator[_Call | Problem], sent: float | None = None) -> Taken:
    """A bad call is listed in `rejected`, and does not stop the others."""
    events: list[Event] = []
    origins: list[int] = []
    links, problems, ignored, delivery = [], [], 0, Delivery(time.time(), sent)
    async for call in calls:
        if not isinstance(call, _Call):
            problems.append(call)
            continue
        try:
            meaning = understand(engine.state.graph, call.type, call.message, delivery)
        except (ValidationError, InputError) as error:
            problems.append(_problem(error, call.row))
            continue
        if isinstance(meaning, Link):
            links.append((call.row, "previousId" if call.type == "alias" else "anonymousId", meaning))
        else:
            events += meaning
            origins += [call.row] * len(meaning)
            ignored += not meaning
        if len(events) > limits.BATCH:
            raise InputError(f"batch: it names over {limits.BATCH:,} products, the limit in a request")
    reply = await ingest(engine, events, [], skip=True)
    refused = {origins[each["row"] or 0]: each["message"] for each in reply["rejected"]}
    problems += [Problem(row=row, field="event", message=message) for row, message in refused.items()]
    merged = 0
    async for row, visitor, link in paced(links):
        try:
            reply["offset"] = await merge(engine, *link)
            merged += 1
        except (InputError, ConflictError) as error:
            problem = _problem(error, row)
            problems.append({**problem, "field": visitor if problem["field"] == "visitor" else "userId"})
    reply["rejected"] = by_row(problems)
    return Taken(**reply, success=True, merged=merged, ignored=ignored)


async def _object(body: bytes) -> dict[str, Any]:
    if not isinstance(given := parse_json(await bounded(body, _MESSAGE)), dict):
        raise InputError("body: must be a JSON object")
    return given


async def _calls_in(body: bytes, start: int, stop: int) -> AsyncIterator[_Call | Problem]:
    async for part in slices(body, start, stop, _MESSAGE, "batch"):
        if isinstance(part, Slice):
            async for row, message in paced(zip(part.rows, part.parse(), strict=True)):
                yield _Call(row, message.get("type") if isinstance(message, dict) else None, message)
        else:
            yield part


def _takes(required: list[str], **properties: Any) -> dict[str, Any]:
    schema = {"type": "object", "required": required, "properties": {"writeKey": {"type": "string"}, **properties}}
    return {"requestBody": {"required": True, "content": {"application/json": {"schema": schema}}}}


_FIELDS: dict[str, Any] = {name: {"type": "string"} for name in Message.model_fields} | {
    "properties": {"type": "object", "properties": {"product_id": {"type": "string"}, "products": {"type": "array"}}}
}
_TYPED = {"type": "object", "required": ["type"], "properties": {"type": {"enum": list(SEGMENT_CALLS)}, **_FIELDS}}


async def _batch(engine: LiveState, query: bytes, body: bytes) -> Json:
    """Segment's libraries drop a whole batch that gets an error, so bad messages are listed in a 200."""
    if not (span := await find_field(body, "batch")) or not body.startswith(b"[", span[0]):
        await _object(body)
        raise InputError(f"batch: must be an array of up to {limits.BATCH:,} messages")
    envelope = await _object(b"%s[]%s" % (body[: span[0]], body[span[1] :]))
    reply = await _take(engine, _calls_in(body, *span), Envelope.model_validate(envelope).sentAt)
    if rejected := reply["rejected"]:  # nor do they read the reply
        log.warning("Segment messages were rejected", extra={"fields": {"count": len(rejected), "first": rejected[0]}})
    return Json(reply)


async def _single(call: str, engine: LiveState, query: bytes, body: bytes) -> Json:
    reply = await _take(engine, paced([_Call(0, call, await _object(body))]))
    if reply["rejected"]:
        raise ProblemsError([{**problem, "row": None} for problem in reply["rejected"]])
    return Json(reply)


SHORTCUTS = {path: _batch if call == "batch" else partial(_single, call) for path, call in SEGMENT_PATHS.items()}


async def take_call(engine: Live, request: Request) -> Json:
    """`track` stores an event for each product; `alias`, and `identify` with both IDs, merge; the rest do nothing.

    `batch` takes any of these, and lists the bad ones in `rejected`.
    """
    return await SHORTCUTS[request.scope["path"]](engine, b"", await request.body())


_BATCH = _takes(["batch"], batch={"type": "array", "items": _TYPED}, sentAt={"type": "string"})
for _path, _call in SEGMENT_PATHS.items():
    router.post(
        _path,
        name=_call,
        response_model=Taken,
        openapi_extra=_BATCH if _call == "batch" else _takes([], **_FIELDS),
        include_in_schema=_path == f"/v1/{_call}",
    )(take_call)
