"""Following the log from a position, a page of records at a time. Servers, trainers and recovery all read it so."""

import asyncio
from collections.abc import AsyncIterator, Iterator

from .records import Record, decode
from .store import Position, Store

Page = Iterator[tuple[Position, Record]]
"""Each record is decoded when it is reached, and a damaged one raises then."""


def follow(store: Store, after: Position, until: int | None = None) -> Iterator[Page]:
    """The next page, if any, and more until offset `until` or else the log's present end is reached or passed.

    Raises `DivergedError` if the log no longer holds the entry at `after`.
    """
    until = store.last().offset if until is None else until
    while entries := store.read(*after):
        yield ((position, decode(payload, position.offset)) for position, payload in entries)
        if (after := entries[-1].position).offset >= until:
            return


async def follow_on_a_thread(store: Store, after: Position, until: int | None = None) -> AsyncIterator[Page]:
    """The same, for an event loop."""
    pages = follow(store, after, until)
    while page := await asyncio.to_thread(next, pages, None):
        yield page
