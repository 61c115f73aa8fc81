"""Sending requests at a fixed rate, whether or not the server keeps up. wrk would wait for it."""

import asyncio
import time
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

CONNECTIONS = 4_096
UNSENT = 0  # the status of a request that found them all busy


class Sample(NamedTuple):
    due: float
    seconds: float
    status: int


class Connections:
    """Opens as many as it takes to keep to the timetable, up to a limit."""

    def __init__(self, port: int) -> None:
        self._port, self._idle, self._opened = port, [], 0

    async def call(self, request: bytes, body: bytes = b"") -> tuple[int, bytes]:
        if not self._idle:
            if self._opened == CONNECTIONS:
                return UNSENT, b""
            self._opened += 1
        pair = self._idle.pop(0) if self._idle else await asyncio.open_connection("127.0.0.1", self._port)
        pair[1].write(b"%s HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n%s" % (request, len(body), body))
        head = await pair[0].readuntil(b"\r\n\r\n")
        reply = await pair[0].readexactly(int(head.partition(b"content-length:")[2].split()[0]))
        self._idle.append(pair)
        return int(head[9:12]), reply


async def steadily(port: int, rate: float, seconds: float, requests: Iterator[tuple[bytes, bytes]]) -> list[Sample]:
    """Time counts from when a request was due, so that a stall is charged to every request that it holds up."""
    connections, samples, started = Connections(port), [], time.perf_counter()

    async def one(due: float, request: tuple[bytes, bytes]) -> None:
        status, _ = await connections.call(*request)
        samples.append(Sample(due, time.perf_counter() - due, status))

    async with asyncio.TaskGroup() as group:
        for number, request in enumerate(islice(requests, int(rate * seconds))):
            if (wait := (due := started + number / rate) - time.perf_counter()) > 0 or number % 32 == 0:
                await asyncio.sleep(wait)
            group.create_task(one(min(due, time.perf_counter()), request))
    return samples
