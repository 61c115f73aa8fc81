"""The live state of one server, kept equal to the log.

The event loop owns the state, so reads take no lock. Only the store's calls and rebuilds run on other threads.
"""

import asyncio
import gc
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager
from pathlib import Path

import msgspec

from ...models.ranking.ranker import Ranker
from ...models.state.footprint import bytes_to_apply
from ...models.state.state import State
from ...storage.errors import FormatError, MemoryFullError, UnavailableError
from ...storage.ledger.ledger import Change
from ...storage.log import records
from ...storage.log.records import Record
from ...storage.log.store import DivergedError, Position, Store
from ...storage.system.memory import return_freed_memory
from ..logs import log
from . import recovery
from .accuracy import LiveAccuracy
from .handover import announce
from .room import Room, has_room_for_two_states
from .warmup import compile_kernels
from .writes import Receipt, Writes

_SLICE = 128  # events applied between two turns of the loop, while reads are arriving
_QUIET_SLICE = 4_096
_ITEM_SLICE = 128
_EXPECTED = UnavailableError, FormatError, MemoryError


class LiveState:
    def __init__(self, store: Store, snapshots: Path | None) -> None:
        self.store, self.writes, self.accuracy = store, Writes(), LiveAccuracy()
        self.state = State()
        self.ready = False  # state is served only while this holds
        self.fault: FormatError | MemoryFullError | None = None  # why the last attempt to build state failed
        self.offset = 0  # all up to here is visible, except what a rebuild has yet to bring
        self.followed_at = time.monotonic()  # when the state was last known to have all of the log
        self.events_applied = 0
        self._ranker, self._read_at = Ranker(self.state), 0.0
        self._snapshots, self._saved = snapshots, Position()
        self.merging = asyncio.Lock()  # held from checking a merge until it is applied
        self._room = Room()
        self._turn = asyncio.Lock()  # held from reading or appending an entry until it is applied
        self._outdated, self._moved = asyncio.Event(), asyncio.Event()

    @property
    def ranker(self) -> Ranker:
        if not self.ready:
            raise UnavailableError("the server is reading the log again")
        self._read_at = time.monotonic()
        return self._ranker

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """Recover, commit and follow in the background, until the block ends."""
        self._outdated.set()
        jobs = self._commit, self._follow, self._rebuild
        tasks = [asyncio.create_task(_repeat(job)) for job in jobs]
        try:
            yield
        finally:
            async with self._turn:
                for task in tasks:
                    task.cancel()
            if self.ready and not self.fault and self.state.ledger.position != self._saved:
                recovery.save(self.state, self._snapshots)

    async def write(self, record: Record) -> Receipt:
        """Returns when the record is durable and applied."""
        return await self.writes.add(record)

    async def rebuild_with(self, record: Record) -> int:
        """Write a rebuild record, and return its offset once it is in effect.

        The caller must hold no part of the state meanwhile, or its memory could not go to the new one.
        """
        offset, _ = await self.write(record)
        await self._until_rebuilt(offset)
        return offset

    async def until_current(self) -> None:
        """Wait until every retraction that the log is known to hold is in effect."""
        await self._until_rebuilt(self.state.ledger.backlog.retraction_offset)

    async def _until_rebuilt(self, offset: int) -> None:
        def done() -> bool:
            return self.ready and self.state.ledger.rebuilt_at >= offset

        await self.until(lambda: done() or bool(self.fault), 600, "the rebuild has not finished yet")
        if self.fault and not done():
            raise type(self.fault)(*self.fault.args)

    async def until(self, condition: Callable[[], bool], seconds: float, otherwise: str) -> None:
        try:
            async with asyncio.timeout(seconds):
                while not condition():
                    await self._moved.wait()
        except TimeoutError:
            raise UnavailableError(otherwise) from None

    async def reach(self, offset: int) -> None:
        if not self.ready:
            await self.until_ready()
        if offset > self.offset:
            await self.until(lambda: self.ready and self.offset >= offset, 5, "min_offset: the log has not reached it")

    async def until_ready(self, seconds: float = 30) -> None:
        await self.until(lambda: self.ready or bool(self.fault), seconds, "the server is still reading the log")
        if self.fault and not self.ready:
            raise type(self.fault)(*self.fault.args)

    def _notify(self) -> None:
        self._moved.set()
        self._moved.clear()

    async def _commit(self) -> None:
        await self.writes.waiting.wait()
        async with self._turn:
            group = self.writes.take()
            try:
                group.succeed(await self._append(group.record()))
            except Exception as error:
                group.fail(error)

    async def _append(self, record: Record) -> Receipt:
        if not self.ready:
            raise UnavailableError("the server is reading the log again; nothing was stored")
        payload = records.encode(record)
        self._room.take(bytes_to_apply(self.state, record, len(payload)))
        previous, position = await asyncio.to_thread(self.store.append, payload)
        if self.ready and previous == self.state.ledger.position:
            with self._dropping_state_on_failure():
                change, self.followed_at = await self._apply(position, record), time.monotonic()
        elif position not in (changes := await self._read(position.offset)):
            raise UnavailableError("the log was rewound, so this write may or may not be in it; retry with event ids")
        else:
            change = changes[position]
        return Receipt(position.offset, change)

    async def _follow(self) -> None:
        while not self.ready:
            await self._moved.wait()
        offset = self.offset
        await asyncio.to_thread(self.store.wait, offset, 0.5)
        async with self._turn:
            if self.offset == offset:  # otherwise a write of our own has ended the wait, and has read up to itself
                await self._read(0)

    async def _read(self, until: int) -> dict[Position, Change]:
        """Apply the next page of the log, and more until offset `until` is reached."""
        changes: dict[Position, Change] = {}
        while self.ready:
            try:
                page = await asyncio.to_thread(self.store.read, *self.state.ledger.position)
            except DivergedError:
                log.warning("the log no longer holds what this server has applied; rebuilding")
                self.ready = False
                self._outdated.set()
                break
            with self._dropping_state_on_failure():
                changes = {at: await self._apply(at, records.decode(payload, at.offset)) for at, payload in page}
            if not page or self.offset >= until:
                self.followed_at = time.monotonic()
                break
        return changes

    @contextmanager
    def _dropping_state_on_failure(self) -> Iterator[None]:
        """A record that was applied in part, or not at all, leaves a state that is not that of the log."""
        try:
            yield
        except Exception as error:
            log.error("a record could not be applied: %r", error, exc_info=not isinstance(error, _EXPECTED))
            self._drop_state()
            raise UnavailableError("this write may or may not be stored; retry with event ids") from None

    def _drop_state(self) -> None:
        self.ready, self.state = False, State()
        self._ranker = Ranker(self.state)
        self._outdated.set()

    async def _apply(self, position: Position, record: Record) -> Change:
        state, start = self.state, self.state.graph.size
        if isinstance(record, records.Items) and not record.batch:
            *earlier, last = (record.items[n : n + _ITEM_SLICE] for n in range(0, len(record.items) or 1, _ITEM_SLICE))
            for items in earlier:
                state.apply(position, msgspec.structs.replace(record, items=items))
                state.advance()
                await asyncio.sleep(0)
            record = msgspec.structs.replace(record, items=last)
        change, stop = state.apply(position, record), state.graph.size
        sampled = self.accuracy.sample(start, stop)
        step = _SLICE if time.monotonic() - self._read_at < 1 else _QUIET_SLICE
        pause_at = 0.0
        for edge in sorted({*sampled, *range(start + step, stop, step)}):
            state.advance(edge)
            if edge in sampled:
                self.accuracy.score(self._ranker, edge)
            if (paused := time.monotonic()) >= pause_at:
                await asyncio.sleep(0)
                # Go on for as long as the others took, or a flood of requests would leave applying no time at all.
                pause_at = 2 * time.monotonic() - paused
        state.advance()
        self.offset, self.events_applied = position.offset, self.events_applied + stop - start
        if state.ledger.stale:
            self._outdated.set()
        self._notify()
        return change

    async def _rebuild(self) -> None:
        """Reads and writes go on against the old state until the new one has caught up, if there is memory for both."""
        await self._outdated.wait()
        if self.ready and not has_room_for_two_states():
            await self._make_room()
        if not self.ready and (self.offset or self.fault):
            gc.collect()  # the exception that ended a state holds it in a cycle
            return_freed_memory()
        try:
            return await self._swap()
        except FormatError as error:
            fault: FormatError | MemoryFullError = FormatError(str(error))
        except MemoryError:
            fault = MemoryFullError("the store does not fit in this server's memory")
        if self.ready and isinstance(fault, MemoryFullError):
            return await self._make_room()
        log.error("%s", fault)
        self.fault = fault
        self._notify()
        await asyncio.sleep(5)

    async def _make_room(self) -> None:
        log.warning("there is no memory for a second state, so requests wait while this one is built again")
        async with self._turn:
            self._drop_state()

    async def _swap(self) -> None:
        state = await asyncio.to_thread(self._build)
        for _ in range(2):
            await asyncio.to_thread(recovery.catch_up, state, self.store)
        async with self._turn:
            await asyncio.to_thread(recovery.catch_up, state, self.store)
            self.state, self._ranker, self.offset = state, Ranker(state), state.ledger.position.offset
            self.ready, self.fault, self.followed_at = True, None, time.monotonic()
            if not state.ledger.stale:
                self._outdated.clear()
            self._notify()
        announce(self.store, state.ledger.rebuilt_at)
        await asyncio.to_thread(return_freed_memory)
        log.info("state is built", extra={"fields": {"events": state.events, "model": state.model}})

    def _build(self) -> State:
        compile_kernels()
        state = None if self.state.ledger.position.offset else recovery.restore(self.store, self._snapshots)
        if state is None:
            state = recovery.replay(self.store)
            self._saved = state.ledger.position
            recovery.save(state, self._snapshots)
        return state


async def _repeat(job: Callable[[], Awaitable[None]]) -> None:
    """A failing store is an outage to sit out, not a reason to stop."""
    while True:
        try:
            await job()
        except Exception as error:
            log.error("%s", error, exc_info=not isinstance(error, _EXPECTED))
            await asyncio.sleep(0.5)
