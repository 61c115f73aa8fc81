"""Finding users and items by a part of their ID or title."""

import asyncio
from collections.abc import Callable
from typing import Annotated

import numpy as np
from fastapi import APIRouter, Query
from pydantic import Field
from typing_extensions import TypedDict

from ....storage import limits
from ....storage.compute.arrays import Ints
from ....storage.graph.adjacency import Adjacency
from ....storage.graph.graph import Graph
from ..context import Live
from ..fields import Strict
from ..listing import metadata_of
from ..replies import Json

router = APIRouter(tags=["exploring"])

SEARCHED = 100_000
_SLICE = 256  # rows read between two turns of the loop


class SearchQuery(Strict):
    text: str = Field("", max_length=limits.ID_LENGTH, description="Case is ignored. Without it, all match.")
    k: int = Field(10, ge=1, le=100)


class FoundUser(TypedDict):
    user: str
    events: int


class FoundItem(TypedDict):
    item: str
    title: str | None
    category: str | None
    events: int


class FoundUsers(TypedDict):
    users: list[FoundUser]


class FoundItems(TypedDict):
    items: list[FoundItem]


@router.get("/v1/users/search", response_model=FoundUsers)
async def search_users(engine: Live, asked: Annotated[SearchQuery, Query()]) -> Json:
    """The user with exactly this ID, then those of the 100,000 most active whose ID contains the text."""
    graph, by_user = engine.state.graph, engine.state.signals.by_user
    names = graph.users.names
    rows = await _search(asked, graph.find_user(asked.text), await busiest(by_user, SEARCHED), names.__getitem__)
    rows = [row for row in rows if row not in graph.gone]
    return Json({"users": [FoundUser(user=names[row], events=len(by_user.of(row))) for row in rows]})


@router.get("/v1/items/search", response_model=FoundItems)
async def search_items(engine: Live, asked: Annotated[SearchQuery, Query()]) -> Json:
    """The item with exactly this ID, then those of the 100,000 most active whose ID or title contains the text."""
    graph, by_item = engine.state.graph, engine.state.signals.by_item

    def text_of(row: int) -> str:
        item = graph.catalogue.get(row)
        return f"{item.item}\n{item.title}" if item and item.title else graph.items.names[row]

    rows, exact = await busiest(by_item, SEARCHED, len(graph.items)), graph.items.find(asked.text)
    exact = exact if exact >= 0 and graph.catalogue.shown(exact) else -1
    found = await _search(asked, exact, rows[graph.catalogue.shown(rows)], text_of)
    return Json({"items": [described(graph, by_item, row) for row in found if graph.catalogue.shown(row)]})


async def busiest(adjacency: Adjacency, count: int, listed: int = 0) -> Ints:
    """The rows with most edges, most first. Rows with none come last if they are below `listed`, or else not at all."""
    lengths = adjacency.spans["length"]

    def rank() -> Ints:
        weights = lengths + (np.arange(len(lengths)) < listed)
        rows = np.flatnonzero(weights)
        if len(rows) > count:
            rows = rows[np.argpartition(-weights[rows], count)[:count]]
        return rows[np.argsort(-weights[rows], kind="stable")].astype(np.int32)

    return await asyncio.to_thread(rank)


def described(graph: Graph, by_item: Adjacency, row: int) -> FoundItem:
    metadata = metadata_of(graph, row)
    category = next(iter(metadata["categories"]), None)
    return FoundItem(
        item=graph.items.names[row], title=metadata["title"], category=category, events=len(by_item.of(row))
    )


async def _search(asked: SearchQuery, exact: int, rows: Ints, text_of: Callable[[int], str]) -> list[int]:
    """Other requests are served meanwhile, so what is found may have been removed by the end."""
    found, text = [exact] if exact >= 0 else [], asked.text.casefold()
    for start in range(0, len(rows), _SLICE):
        if len(found) >= asked.k:
            break
        found += [
            row for row in rows[start : start + _SLICE].tolist() if row != exact and text in text_of(row).casefold()
        ]
        await asyncio.sleep(0)
    return found[: asked.k]
