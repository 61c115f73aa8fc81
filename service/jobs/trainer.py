"""A process that runs a store's training and compaction, and serves nothing."""

import asyncio
import signal
from contextlib import suppress

from ...storage.errors import FormatError, UnavailableError
from ...storage.ledger.ledger import Ledger
from ...storage.log import records
from ...storage.log.follower import follow_on_a_thread
from ...storage.log.store import DivergedError, Position, Store
from ..logs import log
from ..settings import Settings
from .scheduler import JobStatus, Scheduler

_REST = 0.2  # seconds between two looks at a log that has been read to its end


class BacklogFollower:
    """Follows the log for its backlog. Its ledger takes in no events or items, so it needs little memory."""

    def __init__(self, store: Store) -> None:
        self._store, self._ledger = store, Ledger()
        self._caught_up = False

    def status(self) -> JobStatus | None:
        return JobStatus(self._ledger.backlog, self._ledger.position.offset) if self._caught_up else None

    async def catch_up(self) -> None:
        try:
            async for page in follow_on_a_thread(self._store, self._ledger.position):
                for position, record in page:
                    self._note(position, record)
            self._caught_up = True
        except DivergedError as error:
            log.warning("%s; reading it from its start", error)
            self._ledger, self._caught_up = Ledger(), False
        except (UnavailableError, FormatError) as error:
            log.error("%s", error)
            self._caught_up = False
            await asyncio.sleep(1)

    def _note(self, position: Position, record: records.Record) -> None:
        ledger = self._ledger
        ledger.position = position
        ledger.backlog.note(position.offset, record)
        match record:
            case records.Merge() | records.Erase():
                ledger.enter(record)
            case records.Events():
                ledger.screen(record)


async def run_trainer(store: Store, settings: Settings) -> None:
    """Until SIGINT or SIGTERM. A job in progress ends with it, and the next trainer starts that job again."""
    follower, stop = BacklogFollower(store), asyncio.Event()
    for number in signal.SIGINT, signal.SIGTERM:
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    log.info("the trainer is following the log")
    async with asyncio.TaskGroup() as tasks:
        scheduling = tasks.create_task(Scheduler(store, settings, follower.status).run())
        while not stop.is_set():
            await follower.catch_up()
            with suppress(TimeoutError):
                await asyncio.wait_for(stop.wait(), _REST)
        scheduling.cancel()
