"""Servers on Redis against the embedded store: `python -m benchmarks.replicas`. It needs redis-server on the PATH.

The events are those of the demo's shop, with a model trained on them.
"""

import asyncio
import json
import time
from collections.abc import Iterator
from contextlib import ExitStack
from itertools import cycle, islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from harness import Server, run
from redises import RedisServer
from streams import shop_events, write_csv

from .rows import Row, medians, print_table
from .timetable import Connections

ROUND_SECONDS = 1.0
LAG_RATE, LAG_BATCH, LAG_SECONDS = 10_000, 100, 10


async def call(connections: Connections, request: bytes, body: bytes = b"") -> Any:
    status, reply = await connections.call(request, body)
    if status != 200:
        raise RuntimeError(reply)
    return json.loads(reply)


def bodies(batch: int) -> Iterator[bytes]:
    events = [{"user": event["user"], "item": event["item"]} for event in shop_events(20_000, seed=1)]
    return cycle([json.dumps(events[start : start + batch]).encode() for start in range(0, len(events), batch)])


async def ingest(server: Server, stream: Iterator[bytes], connections: int) -> float:
    """Events a second."""
    started = time.perf_counter()

    async def send() -> int:
        connection, accepted = Connections(server.port), 0
        while time.perf_counter() - started < ROUND_SECONDS:
            accepted += (await call(connection, b"POST /v1/events", next(stream)))["accepted"]
        return accepted

    return sum(await asyncio.gather(*(send() for _ in range(connections)))) / (time.perf_counter() - started)


async def lags(first: Server, second: Server) -> tuple[np.ndarray, float]:
    """Milliseconds to a prediction on `second` that includes a write to `first`, and the rate of events.

    Column 0 counts from the write's acknowledgement, and column 1 from when it was sent. Writes keep to a timetable,
    whether or not earlier ones have been answered.
    """
    writer, reader = Connections(first.port), Connections(second.port)

    async def write_then_read(body: bytes) -> tuple[float, float]:
        sent = time.perf_counter()
        offset = (await call(writer, b"POST /v1/events", body))["offset"]
        acknowledged = time.perf_counter()
        await call(reader, b"GET /v1/predict?user=%s&min_offset=%d" % (user, offset))
        return time.perf_counter() - acknowledged, time.perf_counter() - sent

    batches = list(islice(bodies(LAG_BATCH), LAG_SECONDS * LAG_RATE // LAG_BATCH))
    user, started, tasks = json.loads(batches[0])[0]["user"].encode(), time.perf_counter(), []
    for number, body in enumerate(batches):
        await asyncio.sleep(started + number * LAG_BATCH / LAG_RATE - time.perf_counter())
        tasks.append(asyncio.create_task(write_then_read(body)))
    seconds = np.array(await asyncio.gather(*tasks))
    return 1e3 * seconds, len(batches) * LAG_BATCH / (time.perf_counter() - started)


def ingest_row(work: str, embedded: Server, shared: Server, batch: int, connections: int) -> Row:
    stream = bodies(batch)
    baseline, figure = medians(*(lambda s=s: asyncio.run(ingest(s, stream, connections)) for s in (embedded, shared)))
    return Row(work, f"{figure:,.0f} events/s", f"embedded, {baseline:,.0f}", figure / baseline, "≥ 0.7×")


def lag_rows(first: Server, second: Server) -> Iterator[Row]:
    milliseconds, rate = asyncio.run(lags(first, second))
    for column, (start, goal) in enumerate([("acknowledgement", "p99 < 20 ms"), ("sending", "report")]):
        p50, p99 = np.percentile(milliseconds[:, column], [50, 99])
        work = f"From a write's {start} to a read on another replica, at {rate:,.0f} events/s"
        yield Row(work, f"p50 {p50:.1f} ms, p99 {p99:.1f} ms", "", None, goal)


def bytes_row(redis: RedisServer, server: Server, batch: int, ids: bool = False) -> Row:
    def used() -> int:
        return sum(redis.client.memory_usage(f"{{nextedge}}:{key}", samples=0) for key in ("log", "payloads"))

    before, count = used(), min(50_000, 2_000 * batch)
    for number, body in enumerate(islice(bodies(batch), count // batch)):
        events = [event | ({"id": f"{number}-{row}"} if ids else {}) for row, event in enumerate(json.loads(body))]
        server.post("/v1/events", events)
    work = f"Redis memory, {batch:,} to a log entry" + (", with event ids" if ids else "")
    return Row(work, f"{(used() - before) / count:.0f} bytes an event", "", None, "report")


def measure() -> list[Row]:
    with TemporaryDirectory() as scratch, ExitStack() as stack:
        folder = Path(scratch)
        redis = stack.enter_context(RedisServer(folder / "redis"))
        run("import", write_csv(folder / "shop.csv", shop_events(6_000)), store=folder / "store")
        run("train", store=folder / "store")
        run("backup", folder / "backup", store=folder / "store")
        run("restore", folder / "backup", store=redis.url)
        first = stack.enter_context(Server(redis.url, run_jobs="false"))
        sizes = [bytes_row(redis, first, *case) for case in ((1,), (100,), (1_000,), (1_000, True))]
        with Server(redis.url, run_jobs="false") as second:
            lag = list(lag_rows(first, second))
        embedded = stack.enter_context(Server(folder / "store", run_jobs="false"))
        return [
            ingest_row("Ingest through Redis, batches of 1,000, 4 connections", embedded, first, 1_000, 4),
            ingest_row("Ingest through Redis, one event a request, 32 connections", embedded, first, 1, 32),
            *lag,
            *sizes,
        ]


if __name__ == "__main__":
    print_table(measure())
