"""Taking in events."""

import time
from array import array
from typing import Annotated, Any, Literal, NotRequired
from urllib.parse import parse_qs

import numpy as np
from fastapi import APIRouter, Request
from pydantic import AfterValidator, ConfigDict, Field, with_config
from typing_extensions import TypedDict

from ....storage import limits
from ....storage.compute.arrays import Floats
from ....storage.errors import InputError
from ....storage.ids import digests
from ....storage.ledger.ledger import Admitted
from ....storage.log.records import Events
from ...engine.live import LiveState
from ..context import Live
from ..fields import EventType, Id, Label, Number, Timestamp
from ..pacing import paced
from ..replies import Json, Problem, ProblemsError
from ..rows import RowReader, by_row, numbered

router = APIRouter(tags=["events"])

_BLOCK = 256  # rows
_Features = Annotated[
    list[Number],
    Field(max_length=limits.FEATURES, fail_fast=True),
    AfterValidator(lambda numbers: array("f", numbers)),  # an eighth of a list's memory
]


@with_config(ConfigDict(extra="forbid"))
class Event(TypedDict):
    user: Id
    item: Id
    timestamp: NotRequired[Timestamp | None]
    id: NotRequired[Id | None]
    type: NotRequired[EventType | None]
    value: NotRequired[Number | None]
    label: NotRequired[Label | None]
    order: NotRequired[Id | None]
    features: NotRequired[_Features | None]


class Ingested(TypedDict):
    accepted: int
    duplicates: int
    clamped: int
    offset: int
    rejected: NotRequired[list[Problem]]


reader = RowReader(Event)


@router.post("/v1/events", response_model=Ingested, openapi_extra=reader.openapi)
async def post_events(engine: Live, request: Request, on_error: Literal["reject", "skip"] = "reject") -> Json:
    """Store one event or an array of them. The reply comes once they are on disk and visible."""
    return await shortcut(engine, request.scope["query_string"], await request.body())


async def shortcut(engine: LiveState, query: bytes, body: bytes) -> Json:
    on_error = parse_qs(query.decode("latin-1")).get("on_error", ["reject"])[-1] if query else "reject"
    if on_error not in ("reject", "skip"):
        raise InputError("on_error: must be reject or skip")
    engine.writes.check_room()
    rows, problems = await reader.read(body, skip := on_error == "skip")
    return Json(await ingest(engine, rows, problems, skip))


async def ingest(engine: LiveState, rows: list[Event], problems: list[Problem], skip: bool) -> Ingested:
    """`rows` are those of a request that have no entry in `problems`."""
    graph, given = engine.state.graph, set().union(*rows)
    if "features" in given:
        rows, problems = _fitting(graph.feature_length, rows, problems)
    if problems and not skip:
        raise ProblemsError(problems)
    events, now = await _columns(rows, given, graph.feature_length), time.time()
    ahead = events.times > now + limits.FUTURE_SECONDS
    events.times[ahead | np.isnan(events.times)] = now
    events = engine.state.ledger.without_removed(events)
    # Even if no row is left, since a duplicate is safe only once the store has acknowledged something after it.
    offset, change = await engine.write(events) if rows else (engine.offset, None)
    accepted = int(np.count_nonzero(change.rows)) if isinstance(change, Admitted) else 0
    clamped = int(np.count_nonzero(ahead))
    reply = Ingested(accepted=accepted, duplicates=len(rows) - accepted, clamped=clamped, offset=offset)
    if skip:
        reply["rejected"] = problems
    return reply


def _fitting(length: int, rows: list[Event], problems: list[Problem]) -> tuple[list[Event], list[Problem]]:
    """Move to the problems the rows whose features are not of this store's length."""
    good = []
    for number, row in numbered(rows, problems):
        if (features := row.get("features")) is not None and len(features) != length:
            message = (
                f"has {len(features)} numbers, and this store takes {length}; NEXTEDGE_FEATURES or an import sets that"
            )
            problems.append(Problem(row=number, field="features", message=message))
        else:
            good.append(row)
    return good, by_row(problems)


async def _columns(rows: list[Any], given: set[str], feature_length: int) -> Events:
    """An absent timestamp is NaN."""
    columns: dict[str, Any] = {}
    if "id" in given:
        ids = [row.get("id") or "" for row in rows]
        columns["keys"] = digests(ids) * np.fromiter(map(bool, ids), np.bool_, len(ids))
    for name in given & {"type", "order"}:
        columns[f"{name}s"] = [row.get(name) or "" for row in rows]
    if "value" in given:
        columns["values"] = np.array([row.get("value") for row in rows], np.float32)
    if "label" in given:
        columns["labels"] = np.array([-1 if (label := row.get("label")) is None else label for row in rows], np.int8)
    if "features" in given and feature_length:
        features = [row.get("features") for row in rows]
        columns["features"] = await _stacked([*filter(None, features)], feature_length)
        columns["featured"] = np.fromiter(map(bool, features), np.bool_, len(rows))
    times = np.array([row.get("timestamp") for row in rows], np.float64)
    return Events([row["user"] for row in rows], [row["item"] for row in rows], times, **columns)


async def _stacked(rows: list[Any], length: int) -> Floats:
    stacked = np.empty((len(rows), length), np.float32)
    async for start in paced(range(0, len(rows), _BLOCK)):
        stacked[start : start + _BLOCK] = rows[start : start + _BLOCK]
    return stacked
