"""The writes that wait for their turn at the log. Events that wait together are committed as one record."""

import asyncio
from collections import deque
from collections.abc import Iterator
from typing import NamedTuple

from ...storage import limits
from ...storage.errors import BusyError
from ...storage.ledger.ledger import Admitted, Change
from ...storage.log.records import Events, Items, Record, joined

QUEUED_ROWS = 200_000
QUEUED_WRITES = 4_096


class Receipt(NamedTuple):
    offset: int
    change: Change


class _Write(NamedTuple):
    record: Record
    rows: int
    done: asyncio.Future[Receipt]


class Group(NamedTuple):
    """One write, or several of events."""

    writes: list[_Write]

    def record(self) -> Record:
        parts = [write.record for write in self.writes if isinstance(write.record, Events)]
        return joined(parts) if parts else self.writes[0].record

    def succeed(self, receipt: Receipt) -> None:
        """Tell each writer of their own rows."""
        for write, start in self._waiting():
            change = receipt.change
            own = Admitted(change.rows[start : start + write.rows]) if isinstance(change, Admitted) else change
            write.done.set_result(Receipt(receipt.offset, own))

    def fail(self, error: Exception) -> None:
        for write, _ in self._waiting():
            write.done.set_exception(error)

    def _waiting(self) -> Iterator[tuple[_Write, int]]:
        """Those whose callers have not gone away, each with its first row."""
        start = 0
        for write in self.writes:
            if not write.done.done():
                yield write, start
            start += write.rows


class Writes:
    def __init__(self) -> None:
        self.rows, self.waiting = 0, asyncio.Event()
        self._queue: deque[_Write] = deque()

    def check_room(self) -> None:
        """Callers may ask before they parse a request, so that refusing it costs next to nothing."""
        if self.rows >= QUEUED_ROWS or len(self._queue) >= QUEUED_WRITES:
            raise BusyError("too many writes are waiting; nothing was stored")

    def add(self, record: Record) -> asyncio.Future[Receipt]:
        self.check_room()
        rows = len(record.items) if isinstance(record, Events | Items) else 1
        self._queue.append(write := _Write(record, rows, asyncio.get_running_loop().create_future()))
        self.rows += rows
        self.waiting.set()
        return write.done

    def take(self) -> Group:
        queue = self._queue
        writes = [queue.popleft()]
        rows = writes[0].rows
        while queue and rows < limits.BATCH and type(queue[0].record) is type(writes[0].record) is Events:
            writes.append(queue.popleft())
            rows += writes[-1].rows
        self.rows -= rows
        if not queue:
            self.waiting.clear()
        return Group(writes)
