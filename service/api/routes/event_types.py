"""What event types mean: their roles, and which ratings are negative."""

from typing import Annotated

from fastapi import APIRouter, Body
from pydantic import Field
from typing_extensions import TypedDict

from ....storage import limits
from ....storage.feedback import NEVER, Role
from ....storage.log import records
from ..context import Live
from ..fields import EventType, Number, Strict, one_error
from ..replies import Json, Written

router = APIRouter(tags=["events"])


class EventTypes(TypedDict):
    types: dict[str, Role]
    negative_below: dict[str, float]


class Declaration(Strict):
    role: Role = "target"
    negative_below: Number | None = Field(None, description="A lower value makes an event negative. Null: none does.")


_Declared = Annotated[
    Role | Declaration,
    one_error("must be target, context, negative, ignored or impression, or else {role, negative_below}"),
]


@router.get("/v1/event-types", response_model=EventTypes)
async def get_event_types(engine: Live) -> Json:
    """The types that have been declared or have occurred."""
    graph = engine.state.graph
    meanings = {name: graph.meanings.of(name) for name in (*graph.types.names, *graph.meanings.roles)}
    types = {name: each.role for name, each in meanings.items() if name or name in graph.meanings.roles}
    below = {name: each.negative_below for name, each in meanings.items() if each.negative_below != NEVER}
    return Json({"types": types, "negative_below": below})


@router.put("/v1/event-types", response_model=Written)
async def set_event_types(
    engine: Live, types: Annotated[dict[EventType, _Declared], Body(embed=True, max_length=limits.EVENT_TYPES)]
) -> Json:
    """Declare these types, for past events too. A `negative_below` that is left out stays as it was."""
    roles = {name: each.role if isinstance(each, Declaration) else each for name, each in types.items()}
    below = {
        name: NEVER if each.negative_below is None else each.negative_below
        for name, each in types.items()
        if isinstance(each, Declaration) and "negative_below" in each.model_fields_set
    }
    meanings = engine.state.graph.meanings
    if not engine.state.ledger.stale and meanings.updated(roles, below) == meanings:
        return Json({"offset": engine.offset})  # apps say this at each start, and a rebuild replays the whole log
    return Json({"offset": await engine.rebuild_with(records.Schema(roles=roles, negative_below=below))})
