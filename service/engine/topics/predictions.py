"""Predictions for one user or many, the next n items in order, and trending items."""

import asyncio
from typing import NotRequired, TypedDict

import numpy as np

from ....models.ranking.explanations import explain
from ....models.ranking.pipeline import Ranker
from ....models.ranking.query import Query
from ....models.ranking.retrieval import RetrievalSource
from ....models.ranking.scorer import TRENDING, Scorer
from ....models.ranking.sequences import Method, predict_sequence
from ....storage.errors import InputError
from ..requests.lists import Scored, metadata_of
from ..requests.predictions import (
    BatchBody,
    Filters,
    PredictBody,
    PredictQuery,
    RankingOptions,
    SequenceBody,
    TrendingQuery,
    Warnings,
)
from .topic import Topic

BATCH_RESULTS = 100_000
_SOURCES = [source.name.lower() for source in RetrievalSource]


class ItemExplanation(TypedDict):
    signals: dict[str, float]
    past_items: list[str]


class SourcedItem(Scored):
    source: str


class Predicted(SourcedItem):
    explanation: NotRequired[ItemExplanation]


class PredictionReply(Warnings):
    items: list[Predicted]
    model: str | None
    offset: int


class UserItems(TypedDict):
    user: str
    items: list[Predicted]


class BatchReply(Warnings):
    results: list[UserItems]
    model: str | None
    offset: int


class SequenceReply(Warnings):
    items: list[SourcedItem]
    method: Method
    model: str | None
    offset: int


class PredictionTopic(Topic):
    async def predict(self, asked: PredictQuery | PredictBody) -> PredictionReply:
        await self._live.reach(asked.min_offset)
        state = (ranker := self._live.ranker_of(asked.model)).state
        items = ranked_items(ranker, asked.query(state), asked)
        return {"items": items, "model": state.model, "offset": self._live.offset, **asked.warnings(state.graph)}

    async def predict_for_many(self, asked: BatchBody) -> BatchReply:
        if len(asked.users) * (asked.k + asked.skip) > BATCH_RESULTS:
            raise InputError(f"users: their number times k + skip may be at most {BATCH_RESULTS:,}")
        await (live := self._live).reach(asked.min_offset)
        results, offset = [], live.offset
        for user in asked.users:
            items = ranked_items(live.ranker_of(asked.model), asked.query_for(live.state.graph, user), asked)
            results.append(UserItems(user=user, items=items))
            if len(results) % 4 == 0:
                await asyncio.sleep(0)
        model = asked.model or live.state.model
        return {"results": results, "model": model, "offset": offset, **asked.warnings(live.state.graph)}

    async def predict_in_order(self, asked: SequenceBody) -> SequenceReply:
        """The next n items, in order. Each score is a probability, given the items before it. Nothing is stored."""
        await self._live.reach(asked.min_offset)
        ranker = self._live.ranker_of(asked.model)
        state, graph, offset, items = ranker.state, ranker.state.graph, self._live.offset, []
        sequence = predict_sequence(ranker, asked.query(state), asked.n, asked.method, asked.distinct)
        for row, score, source in zip(*(column.tolist() for column in sequence), strict=True):
            items.append(SourcedItem(item=graph.items.names[row], score=score, source=_SOURCES[source]))
            if asked.metadata:
                items[-1]["metadata"] = metadata_of(graph, row)
        return {"items": items, "method": asked.method, "model": state.model, "offset": offset, **asked.warnings(graph)}

    async def trending(self, asked: TrendingQuery) -> PredictionReply:
        """The items that most people have liked lately. A person's weight halves every 1,400 events."""
        await self._live.reach(asked.min_offset)
        state = (ranker := self._live.ranker_of(asked.model)).state
        items = ranked_items(ranker, asked.query(state), asked, TRENDING)
        return {"items": items, "model": state.model, "offset": self._live.offset}


def ranked_items(ranker: Ranker, query: Query, asked: RankingOptions, scorer: Scorer | None = None) -> list[Predicted]:
    """The page of the ranking that `asked` describes. It needs no server and no event loop."""
    graph, count = ranker.state.graph, asked.skip + asked.k
    if asked.temperature:
        ranking = ranker.explore(query, count, asked.temperature, np.random.default_rng(asked.seed), scorer)
    else:
        ranking = ranker.rank(query, count, scorer)
    rows, names = ranking.items.tolist(), graph.items.names
    items: list[Predicted] = [
        {"item": names[row], "score": score, "source": _SOURCES[source]}
        for row, score, source in zip(rows, ranking.scores.tolist(), ranking.sources.tolist(), strict=True)
    ]
    if isinstance(asked, Filters) and asked.candidates and query.selection is None:
        unknown = (item for item in dict.fromkeys(asked.candidates) if graph.items.find(item) < 0)
        excluded = set(asked.exclude)
        items += [{"item": item, "score": 0.0, "source": "request"} for item in unknown if item not in excluded]
    items = items[asked.skip : count]
    for item in items if asked.metadata else ():
        item["metadata"] = metadata_of(graph, graph.items.find(item["item"]))
    if asked.explain:
        for item, why in zip(items, explain(ranker, query, ranking.items[asked.skip :]), strict=False):
            past = [names[row] for row in why.past_items if graph.catalogue.shown(row)]
            item["explanation"] = ItemExplanation(signals=why.signals, past_items=past)
    return items
