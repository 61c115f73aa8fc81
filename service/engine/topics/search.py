"""Finding users and items by a part of their ID or title."""

import asyncio
from collections.abc import Callable
from functools import partial
from typing import TypedDict

import numpy as np
from pydantic import Field

from ....models.state.state import State
from ....storage import limits
from ....storage.compute.arrays import Ints
from ....storage.graph.adjacency import Adjacency
from ..requests.fields import Strict
from ..requests.lists import metadata_of
from .topic import Topic

SEARCHED = 100_000
_SLICE = 256  # rows read between two turns of the loop


class SearchQuery(Strict):
    text: str = Field(default="", max_length=limits.ID_LENGTH, description="Case is ignored. Without it, all match.")
    k: int = Field(default=10, ge=1, le=100)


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


class SearchTopic(Topic):
    async def search_users(self, asked: SearchQuery) -> FoundUsers:
        """The user with exactly this ID, then those of the 100,000 most active whose ID contains the text."""
        return {"users": await self._on_one_state(partial(_find_users, asked))}

    async def search_items(self, asked: SearchQuery) -> FoundItems:
        """The item with exactly this ID, then those of the 100,000 most active whose ID or title contains the text."""
        return {"items": await self._on_one_state(partial(_find_items, asked))}


async def _find_users(asked: SearchQuery, state: State) -> list[FoundUser]:
    graph, by_user, names = state.graph, state.signals.by_user, state.graph.users.names
    rows = await _search(asked, graph.find_user(asked.text), await most_active(by_user, SEARCHED), names.__getitem__)
    return [FoundUser(user=names[row], events=len(by_user.of(row))) for row in rows if row not in graph.gone]


async def _find_items(asked: SearchQuery, state: State) -> list[FoundItem]:
    graph, by_item = state.graph, state.signals.by_item

    def text_of(row: int) -> str:
        item = graph.catalogue.get(row)
        return f"{item.item}\n{item.title}" if item and item.title else graph.items.names[row]

    rows, exact = await most_active(by_item, SEARCHED, len(graph.items)), graph.items.find(asked.text)
    exact = exact if exact >= 0 and graph.catalogue.shown(exact) else -1
    found = await _search(asked, exact, rows[graph.catalogue.shown(rows)], text_of)
    return [found_item(state, row) for row in found if graph.catalogue.shown(row)]


async def most_active(adjacency: Adjacency, count: int, listed: int = 0) -> Ints:
    """The rows with most edges, most first. Rows with none come last if they are below `listed`, or else not at all."""
    lengths = adjacency.spans["length"]

    def rank() -> Ints:
        weights = lengths + (np.arange(len(lengths)) < listed)
        rows = np.flatnonzero(weights)
        if len(rows) > count:
            rows = rows[np.argpartition(-weights[rows], count)[:count]]
        return np.asarray(rows[np.argsort(-weights[rows], kind="stable")], np.int32)

    return await asyncio.to_thread(rank)


def found_item(state: State, row: int) -> FoundItem:
    metadata, events = metadata_of(state.graph, row), len(state.signals.by_item.of(row))
    category = next(iter(metadata["categories"]), None)
    return FoundItem(item=state.graph.items.names[row], title=metadata["title"], category=category, events=events)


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
