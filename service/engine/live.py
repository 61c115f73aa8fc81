"""The live state of one server, kept equal to the log.

The event loop owns the state, so reads take no lock. Only the store's calls and rebuilds run on other threads.
"""

import asyncio
import gc
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager
from pathlib import Path

from ...models.ranking.pipeline import Ranker
from ...models.recommending.lists import Recommender
from ...models.state.footprint import bytes_to_apply
from ...models.state.shared import slices_of
from ...models.state.state import State
from ...storage.errors import FormatError, MemoryFullError, NotFoundError, UnavailableError
from ...storage.ledger.ledger import Change
from ...storage.log import records
from ...storage.log.follower import follow_on_a_thread
from ...storage.log.records import Record
from ...storage.log.store import DivergedError, Position, Store
from ...storage.system.memory import return_freed_memory
from ..logs import log
from . import recovery
from .accuracy import LiveAccuracy
from .reload import announce
from .room import STATE_SHARE, VERSION_SHARE, Room, has_room_for
from .warmup import compile_kernels
from .writes import Receipt, Writes

_SLICE = 128  # events applied between two turns of the loop, while reads are arriving
_QUIET_SLICE = 4_096
_CATCH_UPS = 2  # on another thread, so that little is left for the one that writes must wait for
_EXPECTED = UnavailableError, FormatError, MemoryError


class LiveState:
    def __init__(self, store: Store, snapshots: Path | None) -> None:
        self.store, self.writes, self.accuracy = store, Writes(), LiveAccuracy()
        self._serve([State()])
        self.ready = False  # state is served only while this holds
        self.fault: FormatError | MemoryFullError | None = None  # why the last attempt to build state failed
        self.offset = 0  # all up to here is visible, except what a rebuild has yet to bring
        self.in_effect = 0  # all up to here is, rebuild records and activations too
        self.followed_at = time.monotonic()  # when the state was last known to have all of the log
        self.events_applied = 0
        self._read_at = 0.0
        self._snapshots, self._saved = snapshots, Position()
        self.merging = asyncio.Lock()  # held from checking a merge until it is applied
        self._room = Room()
        self._turn = asyncio.Lock()  # held from reading or appending an entry until it is applied
        self._outdated, self._moved = asyncio.Event(), asyncio.Event()

    def _serve(self, states: list[State]) -> None:
        self._states, self.state = states, states[0]  # one for each live version, and the default one's
        self._recommenders = {state.model: Recommender(Ranker(state)) for state in states}

    @property
    def ranker(self) -> Ranker:
        return self.ranker_of(None)

    def ranker_of(self, model: str | None) -> Ranker:
        return self.recommender_of(model).ranker

    def recommender_of(self, model: str | None) -> Recommender:
        """That of a live version, or with None of the default one."""
        if not self.ready:
            raise UnavailableError("the server is reading the log again")
        if (recommender := self._recommenders.get(model or self.state.model)) is None:
            raise NotFoundError(f"model: {model!r} is not live; see `alongside` in POST /v1/models/activate")
        self._read_at = time.monotonic()
        return recommender

    @property
    def models(self) -> list[str]:
        """The names of the versions that answer."""
        return [state.model for state in self._states if state.model]

    @property
    def outdated(self) -> bool:
        """Whether a rebuild record or an activation has yet to take effect."""
        return self.state.ledger.stale or self.state.ledger.backlog.activation_offset > self.in_effect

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
        """Write a rebuild record or an activation, and return its offset once it is in effect.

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
            return self.ready and self.in_effect >= offset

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
        self._room.take(bytes_to_apply(self._states, record, len(payload)))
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
        if self.ready:
            try:
                async for page in follow_on_a_thread(self.store, self.state.ledger.position, until):
                    with self._dropping_state_on_failure():
                        changes = {position: await self._apply(position, record) for position, record in page}
                self.followed_at = time.monotonic()
            except DivergedError:
                log.warning("the log no longer holds what this server has applied; rebuilding")
                self.ready = False
                self._outdated.set()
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
        self.ready = False
        self._serve([State()])
        self._outdated.set()

    async def _apply(self, position: Position, record: Record) -> Change:
        shared, start = self.state.shared, self.state.graph.size
        *earlier, record = slices_of(record)
        for part in earlier:
            shared.apply(position, part)
            self._advance()
            await asyncio.sleep(0)
        change, stop = shared.apply(position, record), self.state.graph.size
        sampled = self.accuracy.sample(start, stop)
        step = _SLICE if time.monotonic() - self._read_at < 1 else _QUIET_SLICE
        pause_at = 0.0
        for edge in sorted({*sampled, *range(start + step, stop, step)}):
            self._advance(edge)
            if edge in sampled:
                self.accuracy.score(self._recommenders[self.state.model].ranker, edge)
            if (paused := time.monotonic()) >= pause_at:
                await asyncio.sleep(0)
                # Go on for as long as the others took, or a flood of requests would leave applying no time at all.
                pause_at = 2 * time.monotonic() - paused
        self._advance()
        self.offset, self.events_applied = position.offset, self.events_applied + stop - start
        if self.outdated:
            self._outdated.set()
        self._notify()
        return change

    def _advance(self, stop: int | None = None) -> None:
        for state in self._states:
            state.advance(stop)

    async def _rebuild(self) -> None:
        """Reads and writes go on against the old state until the new one has caught up, if there is memory for both."""
        await self._outdated.wait()
        try:
            if not await self._activate():
                await self._build_afresh()
            return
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

    async def _activate(self) -> bool:
        """Put an activation into effect on the shared state that is serving. False if that takes a rebuild."""
        ledger, held = self.state.ledger, self._states
        if not self.ready or ledger.stale or not has_room_for(VERSION_SHARE):
            return False
        offset = ledger.backlog.activation_offset
        if not (states := await asyncio.to_thread(recovery.live_states, self.store, ledger.live, held)):
            return False
        new = [state for state in states if not any(state is each for each in held)]
        for state in new * _CATCH_UPS:
            await asyncio.to_thread(state.advance_jodie, state.signals.applied)
        async with self._turn:
            if self.ready:
                for state in new:
                    state.advance()
                self._swap(states, offset)
        del held
        await self._announce("a version is activated")
        return True

    async def _build_afresh(self) -> None:
        if self.ready and not has_room_for(STATE_SHARE):
            await self._make_room()
        if not self.ready and (self.offset or self.fault):
            gc.collect()  # the exception that ended a state holds it in a cycle
            return_freed_memory()
        states = await asyncio.to_thread(self._build)
        offset = states[0].ledger.backlog.activation_offset
        for _ in range(_CATCH_UPS):
            await asyncio.to_thread(recovery.catch_up, self.store, states)
        async with self._turn:
            await asyncio.to_thread(recovery.catch_up, self.store, states)
            self._swap(states, offset)
        await self._announce("state is built")

    def _build(self) -> list[State]:
        compile_kernels()
        state = None if self.state.ledger.position.offset else recovery.restore(self.store, self._snapshots)
        if state is None:
            state = recovery.replay(self.store)
            self._saved = state.ledger.position
            recovery.save(state, self._snapshots)
        return recovery.live_states(self.store, state.ledger.live, [state]) or [state]

    def _swap(self, states: list[State], activation: int) -> None:
        """`states` have caught up with the log, and are of the versions that were live at the offset `activation`."""
        self._serve(states)
        ledger = self.state.ledger
        self.in_effect = ledger.rebuilt_at if ledger.stale else max(ledger.rebuilt_at, activation)
        self.ready, self.fault, self.offset, self.followed_at = True, None, ledger.position.offset, time.monotonic()
        if not self.outdated:
            self._outdated.clear()
        self._notify()

    async def _announce(self, message: str) -> None:
        announce(self.store, self.in_effect)
        await asyncio.to_thread(return_freed_memory)
        log.info(message, extra={"fields": {"events": self.state.events, "model": self.state.model}})


async def _repeat(job: Callable[[], Awaitable[None]]) -> None:
    """A failing store is an outage to sit out, not a reason to stop."""
    while True:
        try:
            await job()
        except Exception as error:
            log.error("%s", error, exc_info=not isinstance(error, _EXPECTED))
            await asyncio.sleep(0.5)
