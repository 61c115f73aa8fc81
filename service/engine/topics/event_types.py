"""What event types mean: their roles, and which ratings are negative."""

from typing import Annotated, TypedDict

from pydantic import Field

from ....storage.feedback import NEVER, Meaning, Role
from ....storage.log import records
from ..requests.fields import EventType, Number, Strict, one_error
from .topic import Topic, Written


class EventTypes(TypedDict):
    types: dict[str, Role]
    negative_below: dict[str, float]


class Declaration(Strict):
    role: Role = "target"
    negative_below: Number | None = Field(
        default=None, description="A lower value makes an event negative. Null: none does."
    )


_Declared = Annotated[
    Role | Declaration,
    one_error("must be target, context, negative, ignored or impression, or else {role, negative_below}"),
]
Declarations = dict[EventType, _Declared]


class EventTypeTopic(Topic):
    def meaning_of(self, event_type: str) -> Meaning:
        return self._live.state.graph.meanings.of(event_type)

    async def get_event_types(self) -> EventTypes:
        """The types that have been declared or have occurred."""
        graph = self._live.state.graph
        meanings = {name: graph.meanings.of(name) for name in (*graph.types.names, *graph.meanings.roles)}
        types = {name: each.role for name, each in meanings.items() if name or name in graph.meanings.roles}
        below = {name: each.negative_below for name, each in meanings.items() if each.negative_below != NEVER}
        return {"types": types, "negative_below": below}

    async def set_event_types(self, types: Declarations) -> Written:
        roles = {name: each.role if isinstance(each, Declaration) else each for name, each in types.items()}
        below = {
            name: NEVER if each.negative_below is None else each.negative_below
            for name, each in types.items()
            if isinstance(each, Declaration) and "negative_below" in each.model_fields_set
        }
        meanings = self._live.state.graph.meanings
        if not self._live.state.ledger.stale and meanings.updated(roles, below) == meanings:
            return {"offset": self._live.offset}  # apps say this at each start, and a rebuild replays the whole log
        return {"offset": await self._live.rebuild_with(records.Schema(roles=roles, negative_below=below))}
