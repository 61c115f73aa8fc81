"""Segment's tracking calls, so that an app which has its libraries only changes the host."""

from contextlib import suppress
from typing import Any, Literal

from fastapi import APIRouter, Request
from pydantic import ValidationError

from ....storage import limits
from ....storage.errors import ConflictError, InputError
from ...engine.engine import Engine
from ...logs import log
from ..access import SEGMENT_CALLS
from ..context import Live
from ..replies import Json, Problem, ProblemsError, problems_in
from ..rows import by_row, parse_json
from .events import Event, Ingested, ingest
from .segment_messages import Link, Message, understand
from .users import merge

router = APIRouter(tags=["segment"])


class Taken(Ingested):
    success: Literal[True]
    merged: int
    ignored: int


def _problem(error: Exception, row: int | None) -> Problem:
    if isinstance(error, ValidationError):
        return problems_in(error.errors()[:1], row)[0]
    field, _, message = str(error).partition(": ")
    return Problem(row=row, field=field, message=message)


async def _take(engine: Engine, calls: list[tuple[Any, Any]]) -> Taken:
    """Each call is its type and its message. A bad one is listed in `rejected`, and does not stop the others."""
    events: list[Event] = []
    origins: list[int] = []
    links, problems, ignored = {}, [], 0
    for row, (call, given) in enumerate(calls):
        try:
            meaning = understand(engine.state.graph, call, given)
        except (ValidationError, InputError) as error:
            problems.append(_problem(error, row))
            continue
        if isinstance(meaning, Link):
            links[row] = meaning
        else:
            events += meaning
            origins += [row] * len(meaning)
            ignored += not meaning
        if len(events) > limits.BATCH:
            raise InputError(f"batch: it names over {limits.BATCH:,} products, the limit in a request")
    reply = await ingest(engine, events, [], skip=True)
    refused = {origins[each["row"] or 0]: each["message"] for each in reply["rejected"]}
    problems += [Problem(row=row, field="event", message=message) for row, message in refused.items()]
    merged = 0
    for row, link in links.items():
        try:
            reply["offset"] = await merge(engine, *link)
            merged += 1
        except (InputError, ConflictError) as error:
            problem, visitor = _problem(error, row), "previousId" if calls[row][0] == "alias" else "anonymousId"
            problems.append({**problem, "field": visitor if problem["field"] == "visitor" else "userId"})
    reply["rejected"] = by_row(problems)
    return Taken(**reply, success=True, merged=merged, ignored=ignored)


async def _body(request: Request) -> dict[str, Any]:
    """Where the gateway found no key in the headers, this checks the body's before anything else is said or done."""
    content, body = await request.body(), None
    if request.scope.get("unchecked"):
        with suppress(InputError):
            body = parse_json(content)
        key = body.get("writeKey") if isinstance(body, dict) else None
        request.app.state.access.check_key("ingest", key.encode(errors="replace") if isinstance(key, str) else b"")
    body = body or parse_json(content)
    if not isinstance(body, dict):
        raise InputError("body: must be a JSON object")
    return body


def _takes(required: list[str], **properties: Any) -> dict[str, Any]:
    schema = {"type": "object", "required": required, "properties": {"writeKey": {"type": "string"}, **properties}}
    return {"requestBody": {"required": True, "content": {"application/json": {"schema": schema}}}}


_FIELDS: dict[str, Any] = {name: {"type": "string"} for name in Message.model_fields} | {
    "properties": {"type": "object", "properties": {"product_id": {"type": "string"}, "products": {"type": "array"}}}
}
_TYPED = {"type": "object", "required": ["type"], "properties": {"type": {"enum": list(SEGMENT_CALLS)}, **_FIELDS}}


@router.post(
    "/v1/batch", response_model=Taken, openapi_extra=_takes(["batch"], batch={"type": "array", "items": _TYPED})
)
async def batch(engine: Live, request: Request) -> Json:
    """Segment's libraries drop a whole batch that gets an error, so bad messages are listed in a 200."""
    messages = (await _body(request)).get("batch")
    if not isinstance(messages, list) or len(messages) > limits.BATCH:
        raise InputError(f"batch: must be an array of up to {limits.BATCH:,} messages")
    reply = await _take(engine, [(each.get("type") if isinstance(each, dict) else None, each) for each in messages])
    if rejected := reply["rejected"]:  # nor do they read the reply
        log.warning("Segment messages were rejected", extra={"fields": {"count": len(rejected), "first": rejected[0]}})
    return Json(reply)


async def single(engine: Live, request: Request) -> Json:
    """`track` stores an event for each product; `alias`, and `identify` with both IDs, merge; the rest do nothing."""
    reply = await _take(engine, [(request.scope["path"].removeprefix("/v1/"), await _body(request))])
    if reply["rejected"]:
        raise ProblemsError([{**problem, "row": None} for problem in reply["rejected"]])
    return Json(reply)


for _call in SEGMENT_CALLS:
    router.post(f"/v1/{_call}", name=_call, response_model=Taken, openapi_extra=_takes([], **_FIELDS))(single)
