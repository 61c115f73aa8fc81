"""The classes that `nextedge classify --store` has inferred for items or users."""

from typing import Annotated, Any, NotRequired

import msgspec
from fastapi import APIRouter, Query
from pydantic import Field
from typing_extensions import TypedDict

from ....models.graphnets.nodes.assignments import Kind
from ....storage.errors import NotFoundError
from ...engine.classes import Roll
from ..context import Live, LiveRolls
from ..fields import Count, Name, Offset, Strict
from ..nodes import Node
from ..replies import Json

router = APIRouter(tags=["classes"])


class Member(TypedDict):
    item: NotRequired[str]
    user: NotRequired[str]
    label: str
    confidence: float
    given: bool


class Members(TypedDict):
    members: list[Member]
    total: int


class Check(TypedDict):
    labels: int
    accuracy: float
    majority: float


class Labels(TypedDict):
    labels: list[str]
    created: float
    offset: int
    check: Check | None


class LabelsQuery(Strict):
    kind: Kind = "item"


class MembersQuery(LabelsQuery):
    label: Name
    given: bool | None = Field(None, description="False lists only inferred members, and true only known ones.")
    k: Count = 100
    skip: Offset = 0
    min_offset: Offset = 0


@router.get("/v1/classes", response_model=Member)
async def class_of(engine: Live, rolls: LiveRolls, asked: Annotated[Node, Query()]) -> Json:
    """The class of one item or user."""
    await engine.reach(asked.min_offset)
    roll = await rolls.current("item" if asked.user is None else "user")
    if (entry := roll.entry_of(asked.row(engine.state.graph))) < 0:
        raise NotFoundError(f"{roll.kind}: it had no events when the {roll.kind}s were last classified")
    return Json(_member(roll, entry, asked.item or asked.user or ""))


@router.get("/v1/classes/members", response_model=Members)
async def members_of(engine: Live, rolls: LiveRolls, asked: Annotated[MembersQuery, Query()]) -> Json:
    """The items or users of one class, surest first."""
    await engine.reach(asked.min_offset)
    roll, graph = await rolls.current(asked.kind), engine.state.graph
    if asked.label not in roll.facts.labels:
        raise NotFoundError(f"label: the {asked.kind}s have no such class")
    entries = roll.listed(graph, roll.facts.labels.index(asked.label))
    if asked.given is not None:
        entries = entries[roll.members.given[entries] == asked.given]
    names, page = (graph.items if asked.kind == "item" else graph.users).names, entries[asked.skip :][: asked.k]
    members = [_member(roll, entry, names[roll.rows[entry]]) for entry in page.tolist()]
    return Json({"members": members, "total": len(entries)})


@router.get("/v1/classes/labels", response_model=Labels)
async def labels_of(rolls: LiveRolls, asked: Annotated[LabelsQuery, Query()]) -> Json:
    """The classes of the latest run, the offset that it read up to, and how it did on held-out labels."""
    facts = msgspec.structs.asdict((await rolls.current(asked.kind)).facts)
    return Json({name: facts[name] for name in Labels.__annotations__})


def _member(roll: Roll, entry: int, name: str) -> dict[str, Any]:
    members = roll.members
    return {
        roll.kind: name,
        "label": roll.facts.labels[members.labels[entry]],
        "confidence": round(float(members.confidence[entry]), 4),
        "given": bool(members.given[entry]),
    }
