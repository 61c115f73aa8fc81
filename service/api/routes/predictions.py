"""Predictions, for one user or many, and trending items."""

import asyncio
from typing import Annotated, Any, NotRequired
from urllib.parse import parse_qsl

import numpy as np
from fastapi import APIRouter
from fastapi import Query as InQuery
from pydantic import Field, ValidationError
from typing_extensions import TypedDict

from ....models.ranking.columns import Source
from ....models.ranking.explanations import explain
from ....models.ranking.exploration import explore
from ....models.ranking.network import Network, trending_network
from ....models.ranking.ranker import Query, Ranker
from ....storage import limits
from ....storage.errors import InputError
from ...engine.live import LiveState
from ..context import Live, query_of_only
from ..fields import Id
from ..listing import Scored, metadata_of
from ..queries import Filters, Options, PredictBody, PredictQuery, TrendingQuery, Warned
from ..replies import Json, ProblemsError, problems_in

router = APIRouter(tags=["predictions"])

BATCH_RESULTS = 100_000
_SOURCES = [source.name.lower() for source in Source]
_LISTS = {"exclude", "category", "attribute"}
_TRENDING = trending_network()


class Why(TypedDict):
    signals: dict[str, float]
    past_items: list[str]


class Predicted(Scored):
    source: str
    explanation: NotRequired[Why]


class Prediction(Warned):
    items: list[Predicted]
    model: str | None
    offset: int


class UserItems(TypedDict):
    user: str
    items: list[Predicted]


class Predictions(Warned):
    results: list[UserItems]
    model: str | None
    offset: int


class BatchBody(Filters):
    users: Annotated[list[Id], Field(max_length=limits.RESULTS)]


@router.get("/v1/predict", response_model=Prediction)
async def predict(engine: Live, asked: Annotated[PredictQuery, InQuery()]) -> Json:
    """What a user will touch next. An unknown user gets trending items."""
    return await _answer(engine, asked)


async def shortcut(engine: LiveState, query: bytes, body: bytes) -> Json:
    given: dict[str, Any] = {}
    for name, value in parse_qsl(query.decode("latin-1"), keep_blank_values=True):
        if name in _LISTS:
            given.setdefault(name, []).append(value)
        else:
            given[name] = value
    try:
        return await _answer(engine, PredictQuery.model_validate(given))
    except ValidationError as error:
        raise ProblemsError(problems_in(error.errors())) from None


@router.post("/v1/predict", response_model=Prediction, dependencies=query_of_only())
async def predict_with_filters(engine: Live, asked: PredictBody) -> Json:
    """The same, with richer filters, a list of candidates, or an anonymous history."""
    return await _answer(engine, asked)


@router.post("/v1/predict/batch", response_model=Predictions, dependencies=query_of_only())
async def predict_for_many(engine: Live, asked: BatchBody) -> Json:
    if len(asked.users) * (asked.k + asked.skip) > BATCH_RESULTS:
        raise InputError(f"users: their number times k + skip may be at most {BATCH_RESULTS:,}")
    await engine.reach(asked.min_offset)
    results, offset = [], engine.offset
    for user in asked.users:
        results.append(
            {"user": user, "items": items_for(engine.ranker, asked.query_for(engine.state.graph, user), asked)}
        )
        if len(results) % 4 == 0:
            await asyncio.sleep(0)
    return Json(
        {"results": results, "model": engine.state.model, "offset": offset, **asked.warnings(engine.state.graph)}
    )


@router.get("/v1/trending", response_model=Prediction)
async def trending(engine: Live, asked: Annotated[TrendingQuery, InQuery()]) -> Json:
    """The items that most people have liked lately. A person's weight halves every 1,400 events."""
    await engine.reach(asked.min_offset)
    items = items_for(engine.ranker, asked.query(engine.state), asked, _TRENDING)
    return Json({"items": items, "model": engine.state.model, "offset": engine.offset})


async def _answer(engine: LiveState, asked: PredictQuery | PredictBody) -> Json:
    await engine.reach(asked.min_offset)
    items = items_for(engine.ranker, asked.query(engine.state), asked)
    return Json(
        {"items": items, "model": engine.state.model, "offset": engine.offset, **asked.warnings(engine.state.graph)}
    )


def items_for(ranker: Ranker, query: Query, asked: Options, network: Network | None = None) -> list[Predicted]:
    graph, count = ranker.state.graph, asked.skip + asked.k
    if asked.temperature:
        ranking = explore(ranker, query, count, asked.temperature, np.random.default_rng(asked.seed), network)
    else:
        ranking = ranker.rank(query, count, network)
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
            item["explanation"] = Why(signals=why.signals, past_items=past)
    return items
