"""A user's or an item's vectors, and the nearest of its kind."""

from typing import Annotated, NotRequired

from fastapi import APIRouter, Query
from pydantic import Field
from typing_extensions import TypedDict

from ....models.ranking.similarity import similar_items, similar_users
from ....storage.errors import InputError
from ..context import Live
from ..fields import Timestamp
from ..listing import ListQuery, Scored, metadata_of
from ..nodes import Node
from ..replies import Json

router = APIRouter(tags=["graph"])


class EmbeddingsQuery(Node):
    at: Timestamp | None = Field(None, description="Project a user's dynamic vector to this time.")


class Embeddings(TypedDict):
    dynamic: list[float]
    static: list[float]
    model: str | None


@router.get("/v1/embeddings", response_model=Embeddings)
async def embeddings(engine: Live, asked: Annotated[EmbeddingsQuery, Query()]) -> Json:
    """JODIE's dynamic vector and CTDNE's static one, which is all zeros for a node that training has not seen."""
    await engine.reach(asked.min_offset)
    state = engine.state
    row, vectors, statics = asked.row(state.graph), state.jodie.vectors, state.version.statics
    if asked.user is None:
        dynamic, static = vectors.items[row], statics.items[vectors.item_rows[row]]
    else:
        dynamic, static = vectors.users[row], statics.users[vectors.user_rows[row]]
        if asked.at is not None:
            dynamic = state.jodie.projected(state.version.jodie, row, asked.at)
    return Json({"dynamic": dynamic.tolist(), "static": static.tolist(), "model": state.model})


class SimilarQuery(Node, ListQuery):
    pass


class ScoredUser(TypedDict):
    user: str
    score: float


class Similar(TypedDict):
    items: NotRequired[list[Scored]]
    users: NotRequired[list[ScoredUser]]
    model: str | None


@router.get("/v1/similar", response_model=Similar)
async def similar(engine: Live, asked: Annotated[SimilarQuery, Query()]) -> Json:
    """The items most like an item, or the users most like a user."""
    await engine.reach(asked.min_offset)
    state, graph = engine.state, engine.state.graph
    if asked.user is not None:
        if asked.category or asked.attribute:
            raise InputError("category, attribute: filters apply to items, not to users")
        rows, scores = (column.tolist() for column in similar_users(state, asked.row(graph), asked.k))
        users = [{"user": graph.users.names[row], "score": score} for row, score in zip(rows, scores, strict=True)]
        return Json({"users": users, "model": state.model})
    items = []
    rows, scores = (
        column.tolist() for column in similar_items(state, asked.row(graph), asked.k, asked.selection(graph))
    )
    for row, score in zip(rows, scores, strict=True):
        items.append(Scored(item=graph.items.names[row], score=score))
        if asked.metadata:
            items[-1]["metadata"] = metadata_of(graph, row)
    return Json({"items": items, "model": state.model})
