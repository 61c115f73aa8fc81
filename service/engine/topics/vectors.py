"""A user's or an item's vectors, and the nearest of its kind."""

from typing import NotRequired, TypedDict

import numpy as np
from pydantic import Field

from ....models.ranking.query import Query
from ....models.recommending.lists import FIRST_PAGE, Recommender, Rules
from ....models.recommending.proposals import Slot
from ....models.recommending.similar_users import similar_users
from ....storage.errors import InputError
from ..requests.fields import Timestamp
from ..requests.lists import ListQuery, Scored, metadata_of
from ..requests.nodes import Node
from .topic import Topic


class EmbeddingsQuery(Node):
    at: Timestamp | None = Field(default=None, description="Project a user's dynamic vector to this time.")


class EmbeddingsReply(TypedDict):
    dynamic: list[float]
    static: list[float]
    model: str | None


class SimilarQuery(Node, ListQuery):
    pass


class ScoredUser(TypedDict):
    user: str
    score: float


class Similar(TypedDict):
    items: NotRequired[list[Scored]]
    users: NotRequired[list[ScoredUser]]
    model: str | None


class VectorTopic(Topic):
    async def embeddings(self, asked: EmbeddingsQuery) -> EmbeddingsReply:
        """JODIE's dynamic vector and CTDNE's static one, which is all zeros for a node that training has not seen."""
        await self._live.reach(asked.min_offset)
        state = self._live.state
        row, vectors, statics = asked.row(state.graph), state.jodie.vectors, state.version.statics
        if asked.user is None:
            dynamic, static = vectors.items[row], statics.items[vectors.item_rows[row]]
        else:
            dynamic, static = state.user_vector(row)[0], statics.users[vectors.user_rows[row]]
            if asked.at is not None:
                dynamic = state.projected_user(row, asked.at)
        return {"dynamic": dynamic.tolist(), "static": static.tolist(), "model": state.model}

    async def similar(self, asked: SimilarQuery) -> Similar:
        """Alternatives to an item, as the scenario `similar` has them with no rules, or the users most like a user."""
        await self._live.reach(asked.min_offset)
        return most_similar(self._live.recommender_of(None), asked)


def most_similar(recommender: Recommender, asked: SimilarQuery) -> Similar:
    state, graph, items = recommender.ranker.state, recommender.ranker.state.graph, []
    if asked.user is not None:
        if asked.category or asked.attribute:
            raise InputError("category, attribute: filters apply to items, not to users")
        rows, scores = similar_users(state, asked.row(graph), asked.k)
        found = zip(rows.tolist(), scores.tolist(), strict=True)
        users = [ScoredUser(user=graph.users.names[row], score=score) for row, score in found]
        return {"users": users, "model": state.model}
    slot = Slot(Query(selection=asked.selection(graph)), np.array([asked.row(graph)], np.int32), asked.k)
    for row, score, *_ in recommender.fill(slot, Rules("similar"), FIRST_PAGE):
        items.append(Scored(item=graph.items.names[row], score=score))
        if asked.metadata:
            items[-1]["metadata"] = metadata_of(graph, row)
    return {"items": items, "model": state.model}
