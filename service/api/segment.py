"""Segment's tracking calls, so that an app which has its libraries only changes the host."""

from contextlib import suppress
from typing import Annotated, Any, Literal, NamedTuple

from fastapi import APIRouter, Request
from pydantic import AliasChoices, BaseModel, BeforeValidator, Field, ValidationError, WrapValidator

from ...storage import limits
from ...storage.errors import ConflictError, InputError
from ...storage.graph import Graph
from ..engine.engine import Engine
from ..logs import log
from .access import SEGMENT_CALLS
from .context import Live
from .events import Event, Ingested, ingest
from .fields import EventType, Id, Timestamp
from .replies import Json, Problem, ProblemsError, problems_in
from .rows import parse_json
from .users import merge

router = APIRouter(tags=["segment"])

# These name products that the user did not choose just then. As targets they would teach the wrong thing.
_NOT_CHOICES = {
    *("product list viewed", "product list filtered", "products searched", "promotion viewed"),
    *("cart viewed", "cart shared", "checkout started", "order updated", "order refunded", "order cancelled"),
    *("product removed", "product removed from wishlist"),
}
_ITEM_NAMES = AliasChoices("product_id", "productId", "sku", "item_id", "itemId", "item", "content_id", "asset_id")


def _or_none(given: Any, validate: Any) -> Any:
    """A price such as "$5" is no reason to lose the event."""
    with suppress(ValidationError):
        return validate(given)


_MaybeId = Annotated[Id | None, BeforeValidator(lambda given: None if given == "" else given)]
_Amount = Annotated[Annotated[float, Field(ge=-1e15, le=1e15)] | None, WrapValidator(_or_none)]


class Product(BaseModel):
    item: _MaybeId = Field(default=None, validation_alias=_ITEM_NAMES)
    value: _Amount = Field(default=None, validation_alias=AliasChoices("value", "rating"))
    price: _Amount = None
    quantity: _Amount = None

    @property
    def worth(self) -> float | None:
        if self.value is not None or self.price is None:
            return self.value
        return self.price * (1 if self.quantity is None else self.quantity)


class Properties(Product):
    products: Annotated[list[Product], Field(max_length=limits.BATCH, fail_fast=True)] | None = None


class Message(BaseModel):
    userId: _MaybeId = None
    anonymousId: _MaybeId = None
    previousId: _MaybeId = None
    messageId: _MaybeId = None
    timestamp: Timestamp | None = Field(None, validation_alias=AliasChoices("timestamp", "originalTimestamp"))
    event: EventType | None = None
    properties: Properties | None = None


class Taken(Ingested):
    success: Literal[True]
    merged: int
    ignored: int


class _Link(NamedTuple):
    visitor: str
    user: str
    at: float | None


def _understand(graph: Graph, call: Any, given: Any) -> list[Event] | _Link:
    if call not in SEGMENT_CALLS:
        raise InputError(f"type: must be one of {', '.join(SEGMENT_CALLS)}")
    if call not in ("track", "identify", "alias"):
        return []
    message = Message.model_validate(given if call == "track" else {**given, "properties": None})
    if call == "track":
        return _events(graph, message)
    visitor = message.previousId if call == "alias" else message.anonymousId
    if visitor and message.userId:
        return _Link(visitor, message.userId, message.timestamp)
    if call == "alias":
        raise InputError(f"{'userId' if visitor else 'previousId'}: is required")
    return []


def _events(graph: Graph, message: Message) -> list[Event]:
    user, name, properties = message.userId or message.anonymousId, message.event, message.properties or Properties()
    if not user:
        raise InputError("userId: give it or anonymousId")
    if not name:
        raise InputError("event: is required")
    if name.lower() in _NOT_CHOICES and name not in graph.roles:
        return []
    return [
        Event(
            user=user,
            item=product.item,
            timestamp=message.timestamp,
            id=message.messageId and f"segment:{place}:{message.messageId}",
            type=name,
            value=product.worth,
        )
        for place, product in enumerate(properties.products or [properties])
        if product.item
    ]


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
            meaning = _understand(engine.state.graph, call, given)
        except (ValidationError, InputError) as error:
            problems.append(_problem(error, row))
            continue
        if isinstance(meaning, _Link):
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
    reply["rejected"] = sorted(problems, key=lambda problem: problem["row"] or 0)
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
