"""Answering a person's request for all that is held about them."""

import asyncio
from contextlib import suppress
from functools import partial
from operator import itemgetter
from typing import Any, NotRequired, TypedDict

import numpy as np

from ....models.ranking.query import NO_ITEMS
from ....models.state.state import State
from ....storage.compute.arrays import Ints
from ....storage.errors import NotFoundError
from ....storage.graph.graph import Graph
from ....storage.ledger.ledger import Ledger
from ....storage.ledger.replay import Replay
from ....storage.log.store import PATIENCE, Store
from ..pacing import paced
from ..requests.fields import Id
from ..requests.nodes import Node
from .classes import ClassTopic, Member
from .neighbors import Edge, named_edges
from .risk import RiskQuery, RiskTopic
from .vectors import EmbeddingsQuery, EmbeddingsReply, VectorTopic

_BLOCK = 2_048  # events between two turns of the loop


class HeldEvent(Edge):
    features: NotRequired[list[float]]


class HeldLabel(TypedDict):
    timestamp: float
    label: int


class HeldScores(TypedDict):
    state_change: float | None
    churn: float | None
    classified_as: Member | None
    embeddings: EmbeddingsReply


class UserExport(TypedDict):
    user: str
    visitors: list[str]
    events: list[HeldEvent]
    labels: list[HeldLabel]
    scores: HeldScores | None


class AccessRequestTopic(RiskTopic, ClassTopic, VectorTopic):
    async def export_user(self, user: Id) -> UserExport:
        """A user's events, oldest first, their labels, the visitors merged into them, and the models' scores."""
        await self._live.until_current()
        held = await self._on_one_state(partial(self._held, user))
        with suppress(NotFoundError):  # none of their events is in memory
            node, member = Node(user=user), None
            with suppress(NotFoundError):
                member = await self.class_of(node)
            risk = await self.get_risk(RiskQuery(user=user))
            embeddings = await self.embeddings(EmbeddingsQuery(user=user))
            held["scores"] = HeldScores(
                state_change=risk["state_change"], churn=risk["churn"], classified_as=member, embeddings=embeddings
            )
        return held

    async def _held(self, user: str, state: State) -> UserExport:
        graph, row = state.graph, state.graph.find_user(user)
        if graph.left_out:  # the log has more than memory does
            graph, events = await asyncio.to_thread(_read_from_log, self._live.store, set(graph.names_of(user)))
            row = graph.find_user(user)
        else:
            numbers, events = state.signals.by_user.of(row).copy() if row >= 0 else NO_ITEMS, []
            async for start in paced(range(0, len(numbers), _BLOCK)):
                events += _events(graph, numbers[start : start + _BLOCK])
        if row < 0:
            raise NotFoundError("user: nothing is held about such a user")
        name, *visitors = graph.names_of(user)
        labels = [
            HeldLabel(timestamp=at, label=label)
            for owner, at, label in graph.labels
            if graph.merged_into.owner(owner) == row
        ]
        return {"user": name, "visitors": visitors, "events": events, "labels": labels, "scores": None}


def _events(graph: Graph, numbers: Ints) -> list[HeldEvent]:
    events: list[Any] = named_edges(graph, numbers)
    for event, row in zip(events, graph.edges.feature_row[numbers].tolist(), strict=True):
        if row:
            event["features"] = graph.edges.features[row].tolist()
    return events


def _read_from_log(store: Store, names: set[str]) -> tuple[Graph, list[HeldEvent]]:
    """A graph with IDs and labels but no edges, and the events of the person who has these IDs."""
    ledger, found = Ledger(), list[tuple[int, HeldEvent]]()
    graph = ledger.graph
    with store.lease("history", PATIENCE):
        for _ in Replay(store).into(ledger):
            numbers = np.flatnonzero(
                np.isin(graph.edges.user[: graph.size], list(map(graph.users.find, names)))
            ).astype(np.int32)
            found += zip(graph.edges.user[numbers].tolist(), _events(graph, numbers), strict=True)
            graph.drop_edges()
    return graph, sorted((event for row, event in found if row not in graph.gone), key=itemgetter("timestamp"))
