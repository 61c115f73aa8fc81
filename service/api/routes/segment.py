"""Segment's tracking calls, so that an app which has its libraries only changes the host."""

import time
from collections.abc import AsyncIterator, Callable, Iterator
from typing import Any, Literal, NamedTuple

from pydantic import ValidationError

from ....storage import limits
from ....storage.errors import ConflictError, InputError
from ...engine.engine import Engine
from ...engine.pacing import paced
from ...engine.requests.problems import Problem, ProblemsError, by_row
from ...engine.topics.events import Event, Ingested
from ...logs import log
from ..bodies.parsing import REQUEST, Slice, bounded, find_field, parse_json, slices
from ..bodies.rows import body_options
from ..replies import problems_in
from .segment_messages import SEGMENT_CALLS, Delivery, Envelope, Message, VisitorLink, translate

SEGMENT_PATHS = {
    **{f"/v1/{name}": call for call in ("batch", *SEGMENT_CALLS) for name in (call, call[0])},
    "/v1/import": "batch",
    "/v1/import/": "batch",
}
"""The call at each path. The browser and mobile libraries use its first letter; Ruby's and Java's use `import`."""

_MESSAGE = REQUEST._replace(fields=REQUEST.values)  # an unknown field is ignored here, so it costs no more than a value


class _Call(NamedTuple):
    row: int
    type: Any
    message: Any


class SegmentReply(Ingested):
    success: Literal[True]
    merged: int
    ignored: int


def _problem(error: Exception, row: int | None) -> Problem:
    if isinstance(error, ValidationError):
        return problems_in(error.errors(include_input=False, include_url=False)[:1], row)[0]
    field, _, message = str(error).partition(": ")
    return Problem(row=row, field=field, message=message)


async def _store(engine: Engine, calls: AsyncIterator[_Call | Problem], sent: float | None = None) -> SegmentReply:
    """A bad call is listed in `rejected`, and does not stop the others."""
    events: list[Event] = []
    origins: list[int] = []
    links, problems, ignored, delivery = [], [], 0, Delivery(time.time(), sent)
    async for call in calls:
        if not isinstance(call, _Call):
            problems.append(call)
            continue
        try:
            meaning = translate(engine, call.type, call.message, delivery)
        except (ValidationError, InputError) as error:
            problems.append(_problem(error, call.row))
            continue
        if isinstance(meaning, VisitorLink):
            links.append((call.row, "previousId" if call.type == "alias" else "anonymousId", meaning))
        else:
            events += meaning
            origins += [call.row] * len(meaning)
            ignored += not meaning
        if len(events) > limits.BATCH:
            raise InputError(f"batch: it names over {limits.BATCH:,} products, the limit in a request")
    reply = await engine.ingest(events, [], skip=True)
    refused = {origins[each["row"] or 0]: each["message"] for each in reply["rejected"]}
    problems += [Problem(row=row, field="event", message=message) for row, message in refused.items()]
    merged = 0
    async for row, visitor, link in paced(links):
        try:
            reply["offset"] = await engine.merge(*link)
            merged += 1
        except (InputError, ConflictError) as error:
            problem = _problem(error, row)
            problems.append({**problem, "field": visitor if problem["field"] == "visitor" else "userId"})
    reply["rejected"] = by_row(problems)
    return SegmentReply(**reply, success=True, merged=merged, ignored=ignored)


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


_FIELDS: dict[str, Any] = {name: {"type": "string"} for name in Message.model_fields} | {
    "properties": {"type": "object", "properties": {"product_id": {"type": "string"}, "products": {"type": "array"}}}
}
_TYPED = {"type": "object", "required": ["type"], "properties": {"type": {"enum": list(SEGMENT_CALLS)}, **_FIELDS}}


async def _batch(engine: Engine, body: bytes) -> SegmentReply:
    """Takes any of the other calls. Bad ones are listed in `rejected`, since a library drops a batch on an error."""
    if not (span := await find_field(body, "batch")) or not body.startswith(b"[", span[0]):
        await _object(body)
        raise InputError(f"batch: must be an array of up to {limits.BATCH:,} messages")
    envelope = await _object(b"%s[]%s" % (body[: span[0]], body[span[1] :]))
    reply = await _store(engine, _calls_in(body, *span), Envelope.model_validate(envelope).sentAt)
    if rejected := reply["rejected"]:  # the libraries do not read the reply
        log.warning("Segment messages were rejected", extra={"fields": {"count": len(rejected), "first": rejected[0]}})
    return reply


def _single(call: str) -> Callable[..., Any]:
    async def handle(engine: Engine, body: bytes) -> SegmentReply:
        """`track` stores an event for each product; `alias`, and `identify` with both IDs, merge; others do nothing."""
        reply = await _store(engine, paced([_Call(0, call, await _object(body))]))
        if reply["rejected"]:
            raise ProblemsError([{**problem, "row": None} for problem in reply["rejected"]])
        return reply

    return handle


def endpoints() -> Iterator[tuple[str, Callable[..., Any], dict[str, Any]]]:
    """Each path, with its handler and its route's options. Only a call's full name is in the API reference."""
    for path, call in SEGMENT_PATHS.items():
        batch = call == "batch"
        fields = {"batch": {"type": "array", "items": _TYPED}, "sentAt": {"type": "string"}} if batch else _FIELDS
        properties = {"writeKey": {"type": "string"}, **fields}
        options = body_options({"type": "object", "required": ["batch"] if batch else [], "properties": properties})
        options |= {"name": call, "include_in_schema": path == f"/v1/{call}"}
        yield path, _batch if batch else _single(call), options
