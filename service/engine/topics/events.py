"""Taking in events."""

import time
from array import array
from typing import Annotated, Any, NotRequired, TypedDict

import numpy as np
from pydantic import AfterValidator, ConfigDict, Field, with_config

from ....storage import limits
from ....storage.compute.arrays import Floats
from ....storage.ids import digests
from ....storage.ledger.ledger import Admitted
from ....storage.log.records import Events
from ..pacing import paced
from ..requests.fields import EventType, Id, Label, Number, Timestamp
from ..requests.problems import Problem, ProblemsError, by_row, numbered
from .topic import Topic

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


class EventTopic(Topic):
    def check_room(self) -> None:
        """Raises `BusyError` if a write would be refused. Asking before parsing makes a refusal cheap."""
        self._live.writes.check_room()

    async def ingest(self, rows: list[Event], problems: list[Problem], skip: bool) -> Ingested:
        """Store a request's valid `rows`. The `problems` of its other rows are an error, or with `skip` are listed."""
        length, given = self._live.state.graph.feature_length, set().union(*rows)
        if "features" in given:
            rows, problems = _check_features(length, rows, problems)
        if problems and not skip:
            raise ProblemsError(problems)
        events, now = await _columns(rows, given, length), time.time()
        ahead = events.times > now + limits.FUTURE_SECONDS
        events.times[ahead | np.isnan(events.times)] = now
        events = self._live.state.ledger.without_removed(events)
        # Written even if empty: a duplicate is durable only once the store has acknowledged a later record.
        offset, change = await self._live.write(events) if rows else (self._live.offset, None)
        accepted = int(np.count_nonzero(change.rows)) if isinstance(change, Admitted) else 0
        clamped = int(np.count_nonzero(ahead))
        reply = Ingested(accepted=accepted, duplicates=len(rows) - accepted, clamped=clamped, offset=offset)
        if skip:
            reply["rejected"] = problems
        return reply


def _check_features(length: int, rows: list[Event], problems: list[Problem]) -> tuple[list[Event], list[Problem]]:
    """A row whose features are not of this store's length becomes a problem."""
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
    """The rows as one record, with a column for each field in `given`. An absent timestamp is NaN."""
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
