"""Concurrent writers that record what was acknowledged, and the audit that holds servers to it."""

import itertools
import random
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

import httpx
from harness import eventually

_USERS = [f"writer-{number}" for number in range(6)]
_WRITERS = 4
_BURST_SECONDS = 0.5  # of writing flat out, within which most faults strike


class Writers:
    """Each event's `value` is a serial number of its own.

    Half the writers send event ids and retry until acknowledged. The others send none and never retry, so that
    nothing but the store stands between them and a doubled event.
    """

    def __init__(self, servers, seed):
        self._servers, self._random, self._serials = servers, random.Random(seed), itertools.count(1)
        self.acknowledged, self.unanswered, self.offset = set(), set(), 0
        self._writing, self._since = False, 0.0

    @contextmanager
    def writing(self):
        """Each writer has been acknowledged before the block starts, and is again after it ends."""
        self._writing, self._since, self._successes = True, time.monotonic(), [0] * _WRITERS
        with ThreadPoolExecutor(_WRITERS) as pool:
            self._running = [pool.submit(self._write, number) for number in range(_WRITERS)]
            try:
                self.wait_for_all()
                yield
                self.wait_for_all()
            finally:
                self._writing = False
        for writer in self._running:
            writer.result()

    def wait_for_all(self):
        before = list(self._successes)

        def all_have_written():
            for writer in self._running:
                assert not writer.done(), writer.exception()
            return all(now > then for now, then in zip(self._successes, before, strict=True))

        eventually(all_have_written, 90)

    def _write(self, number):
        retries = number % 2 == 0
        while self._writing:
            events = [self._event(retries) for _ in range(self._random.randint(1, 4))]
            serials = {event["value"] for event in events}
            self.unanswered |= serials
            while (offset := self._send(events)) is None and retries and self._writing:
                time.sleep(0.1)
            if offset is not None:
                self.acknowledged |= serials
                self.unanswered -= serials
                self.offset = max(self.offset, offset)
                self._successes[number] += 1
            time.sleep(0.002 if time.monotonic() - self._since < _BURST_SECONDS else 0.2)

    def _event(self, with_id):
        serial = next(self._serials)
        event = {"user": self._random.choice(_USERS), "item": f"thing-{self._random.randrange(30)}", "value": serial}
        return event | ({"id": f"event-{serial}"} if with_id else {})

    def _send(self, events):
        with suppress(httpx.TransportError):
            reply = self._random.choice(self._servers).http.post("/v1/events", json=events)
            assert reply.status_code in (200, 503), reply.text
            return reply.json().get("offset")

    def audit(self):
        """No acknowledged event is lost, none is doubled, and all servers answer alike. Returns what they answer."""
        first, *others = eventually(self._views, 120)
        stored = Counter(edge["value"] for edge in first["edges"])
        assert not self.acknowledged - stored.keys(), "acknowledged events were lost"
        assert max(stored.values()) == 1, "events were doubled"
        assert stored.keys() <= self.acknowledged | self.unanswered, "events came from nowhere"
        for other in others:
            assert other == first, f"the replicas disagree on {[name for name in first if first[name] != other[name]]}"
        return first

    def _views(self):
        """What each server answers at one and the same offset, or None if the log has not come to rest."""
        before = self._standing()
        if len(set(before)) > 1 or before[0] is None:
            return None
        views = [view_of(server, self.offset) for server in self._servers]
        return views if self._standing() == before else None

    def _standing(self):
        statuses = [server.get("/v1/status") for server in self._servers]
        return [None if status["rebuilding"] else status["offset"] for status in statuses]


def view_of(server, offset):
    edges = [edge for user in _USERS for edge in edges_of(server, user, offset)]
    status = server.get("/v1/status")
    return {
        **{name: status[name] for name in ("events", "users", "items", "model", "clock")},
        "edges": edges,
        "predictions": [server.get("/v1/predict", user=user)["items"] for user in (*_USERS, "stranger")],
    }


def edges_of(server, user, offset=0):
    edges, more = [], {}
    while True:
        page = server.get("/v1/neighbors", user=user, limit=1_000, min_offset=offset, **more)
        edges, more = edges + page["edges"], {"cursor": page["cursor"]}
        if not page["cursor"]:
            return edges
