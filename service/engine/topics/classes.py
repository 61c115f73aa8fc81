"""The classes that `nextedge classify --store` has inferred for items or users."""

from functools import cached_property
from typing import NotRequired, TypedDict

import msgspec
from pydantic import Field

from ....models.graphnets.nodes.assignments import Kind
from ....storage.errors import NotFoundError
from ..class_assignments import AssignmentCache, ClassAssignments
from ..requests.fields import Count, Name, Offset, Strict
from ..requests.nodes import Node
from .topic import Topic


class Member(TypedDict):
    item: NotRequired[str]
    user: NotRequired[str]
    label: str
    confidence: float
    given: bool


class MembersReply(TypedDict):
    members: list[Member]
    total: int


class HeldOutCheck(TypedDict):
    labels: int
    accuracy: float
    majority: float


class LabelsReply(TypedDict):
    labels: list[str]
    created: float
    offset: int
    check: HeldOutCheck | None


class LabelsQuery(Strict):
    kind: Kind = "item"


class MembersQuery(LabelsQuery):
    label: Name
    given: bool | None = Field(default=None, description="False lists only inferred members, and true only known ones.")
    k: Count = 100
    skip: Offset = 0
    min_offset: Offset = 0


class ClassTopic(Topic):
    @cached_property
    def _assignments(self) -> AssignmentCache:
        return AssignmentCache(self._live)

    async def class_of(self, asked: Node) -> Member:
        """The class of one item or user."""
        await self._live.reach(asked.min_offset)
        assigned = await self._assignments.current("item" if asked.user is None else "user")
        if (entry := assigned.entry_of(asked.row(self._live.state.graph))) < 0:
            raise NotFoundError(f"{assigned.kind}: it had no events when the {assigned.kind}s were last classified")
        return _member(assigned, entry, asked.item or asked.user or "")

    async def members_of(self, asked: MembersQuery) -> MembersReply:
        """The items or users of one class, surest first."""
        await self._live.reach(asked.min_offset)
        assigned, graph = await self._assignments.current(asked.kind), self._live.state.graph
        if asked.label not in assigned.facts.labels:
            raise NotFoundError(f"label: the {asked.kind}s have no such class")
        entries = assigned.listed(graph, assigned.facts.labels.index(asked.label))
        if asked.given is not None:
            entries = entries[assigned.members.given[entries] == asked.given]
        names, page = (graph.items if asked.kind == "item" else graph.users).names, entries[asked.skip :][: asked.k]
        members = [_member(assigned, entry, names[assigned.rows[entry]]) for entry in page.tolist()]
        return {"members": members, "total": len(entries)}

    async def labels_of(self, asked: LabelsQuery) -> LabelsReply:
        """The classes of the latest run, the offset that it read up to, and how it did on held-out labels."""
        facts = (await self._assignments.current(asked.kind)).facts
        return msgspec.convert(msgspec.to_builtins(facts), LabelsReply)


def _member(assigned: ClassAssignments, entry: int, name: str) -> Member:
    members = assigned.members
    label, confidence = assigned.facts.labels[members.labels[entry]], round(float(members.confidence[entry]), 4)
    if assigned.kind == "item":
        return Member(item=name, label=label, confidence=confidence, given=bool(members.given[entry]))
    return Member(user=name, label=label, confidence=confidence, given=bool(members.given[entry]))
