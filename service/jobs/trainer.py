"""A process that runs a store's training and compaction, and serves nothing."""

import asyncio
import signal
from contextlib import suppress

from ...storage.errors import FormatError, UnavailableError
from ...storage.ledger.ledger import Ledger
from ...storage.log import records
from ...storage.log.store import DivergedError, Entry, Store
from ..logs import log
from ..settings import Settings
from .scheduler import JobStatus, Scheduler

_REST = 0.2  # seconds between two looks at a log that has been read to its end


class Lookout:
    """Follows the log for its backlog. Its ledger takes in merges and erasures, but no events or items."""

    def __init__(self, store: Store) -> None:
        self._store, self._ledger = store, Ledger()
        self._caught_up = False

    def outlook(self) -> JobStatus | None:
        return JobStatus(self._ledger.backlog, self._ledger.position.offset) if self._caught_up else None

    async def catch_up(self) -> None:
        try:
            last = await asyncio.to_thread(self._store.last)
            while self._ledger.position != last:
                page = await asyncio.to_thread(self._store.read, *self._ledger.position)
                for entry in page:
                    self._note(entry)
                if not page or self._ledger.position.offset >= last.offset:
                    break
            self._caught_up = True
        except DivergedError as error:
            log.warning("%s; reading it from its start", error)
            self._ledger, self._caught_up = Ledger(), False
        except (UnavailableError, FormatError) as error:
            log.error("%s", error)
            self._caught_up = False
            await asyncio.sleep(1)

    def _note(self, entry: Entry) -> None:
        ledger, record = self._ledger, records.decode(entry.payload, entry.position.offset)
        ledger.position = entry.position
        ledger.backlog.note(entry.position.offset, record)
        match record:
            case records.Merge() | records.Erase():
                ledger.enter(record)
            case records.Events():
                ledger.screen(record)


async def run_trainer(store: Store, settings: Settings) -> None:
    """Until SIGINT or SIGTERM. A job in progress ends with it, and the next trainer starts that job again."""
    lookout, stop = Lookout(store), asyncio.Event()
    for number in signal.SIGINT, signal.SIGTERM:
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    log.info("the trainer is following the log")
    async with asyncio.TaskGroup() as tasks:
        scheduling = tasks.create_task(Scheduler(store, settings, lookout.outlook).run())
        while not stop.is_set():
            await lookout.catch_up()
            with suppress(TimeoutError):
                await asyncio.wait_for(stop.wait(), _REST)
        scheduling.cancel()
