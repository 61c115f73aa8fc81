"""Sending events in the background, so that a page never waits for the server."""

import atexit
import logging
import threading
from collections import deque
from collections.abc import Callable
from typing import Self, Unpack

from .client import Client, stamped
from .connection import NextedgeError, as_json
from .shapes import Event

OnError = Callable[[Exception, list[Event]], None]

log = logging.getLogger("nextedge_client")


def _log_loss(error: Exception, events: list[Event]) -> None:
    log.error("%d events may not have been stored: %s", len(events), error)


class Batcher:
    """Sends what `track` has queued every `interval` seconds, and sooner when a batch is full.

    Events that are refused, fail all retries or find the queue full go to `on_error`. They have ids, and so are
    safe to send again. Make it after any fork: its thread does not follow into the child.
    """

    def __init__(
        self, client: Client, *, interval: float = 0.25, capacity: int = 100_000, on_error: OnError = _log_loss
    ) -> None:
        self._client, self._interval, self._capacity, self._on_error = client, interval, capacity, on_error
        self._queue: deque[Event] = deque()
        self._closed, self._due = False, threading.Event()
        self._queueing, self._sending = threading.Lock(), threading.RLock()
        self._thread = threading.Thread(target=self._run, name="nextedge-batcher", daemon=True)
        self._thread.start()
        atexit.register(self.close)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def track(self, **event: Unpack[Event]) -> None:
        """Returns at once."""
        event = stamped(event)
        as_json(event)  # a value that is not JSON must fail here, not later with its whole batch
        with self._queueing:
            if self._closed:
                raise RuntimeError("the batcher is closed")
            if room := len(self._queue) < self._capacity:
                self._queue.append(event)
        if not room:
            self._report(NextedgeError("the queue is full", "queue_full"), [event])
        elif len(self._queue) >= self._client.batch_size:
            self._due.set()

    def flush(self) -> None:
        """Returns when every event tracked so far is stored, or has gone to `on_error`."""
        with self._sending:
            waiting = len(self._queue)
            while size := min(waiting, len(self._queue), self._client.batch_size):
                self._send([self._queue.popleft() for _ in range(size)])
                waiting -= size

    def close(self) -> None:
        """Flush and stop. The client stays open."""
        atexit.unregister(self.close)
        with self._queueing:
            self._closed = True
        self._due.set()
        self._thread.join()
        self.flush()

    def _run(self) -> None:
        while not self._closed:
            self._due.wait(self._interval)
            self._due.clear()
            self.flush()

    def _send(self, batch: list[Event]) -> None:
        try:
            rejected = self._client.send(batch, skip_bad=True)["rejected"]
        except Exception as error:
            return self._report(error, batch)
        for problem in rejected:
            refusal = NextedgeError(f"{problem['field']}: {problem['message']}", "invalid_input", 422, [problem])
            self._report(refusal, [batch[problem["row"] or 0]])

    def _report(self, error: Exception, events: list[Event]) -> None:
        try:
            self._on_error(error, events)
        except Exception:
            log.exception("on_error failed")
