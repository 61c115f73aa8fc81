"""Ingest, predictions, retraining and compaction together: `python -m benchmarks.mixed [MINUTES]`.

Half of the events come from visitors who never return, and retention is three minutes, so memory must level off.
"""

import asyncio
import json
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterator
from itertools import count, islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np
import uvloop

from nextedge.service.demo.shop import CUSTOMERS, touches

from .load import Server, gigabytes
from .timetable import Connections, Sample, steadily

PREDICTIONS, BATCHES, BATCH = 500, 20, 100  # the first two a second
RETENTION_SECONDS = 180


class Moment(NamedTuple):
    time: float
    phase: str
    memory: float
    model: str | None


async def _watch(server: Server, seconds: float) -> list[Moment]:
    connections, moments, end = Connections(server.port), [], time.perf_counter() + seconds
    while time.perf_counter() < end:
        status = json.loads((await connections.call(b"GET /v1/status"))[1])
        children = Path(f"/proc/{server.process.pid}/task/{server.process.pid}/children").read_text()
        phase = "training" if status["training"]["state"] == "running" else "starting a job, or compacting"
        phase = "rebuilding, snapshot and swap" if status["rebuilding"] else phase if children else "quiet"
        moments.append(Moment(time.perf_counter(), phase, gigabytes(server.process.pid, "VmRSS"), status["model"]))
        await asyncio.sleep(0.1)
    return moments


def _batches() -> Iterator[tuple[bytes, bytes]]:
    stream, visitors = touches(0), count()
    while True:
        events = [touch._asdict() for touch in islice(stream, BATCH)]
        for event in events[::2]:
            event["user"] = f"visitor-{next(visitors)}"
        yield b"POST /v1/events", json.dumps(events).encode()


async def _mix(server: Server, seconds: float) -> tuple[list[Sample], list[Sample], list[Moment]]:
    asking = ((b"GET /v1/predict?user=customer-%d" % (1 + number % CUSTOMERS), b"") for number in count())
    reads = steadily(server.port, PREDICTIONS, seconds, asking)
    writes = steadily(server.port, BATCHES, seconds, _batches())
    return await asyncio.gather(reads, writes, _watch(server, seconds))


def _report(reads: list[Sample], writes: list[Sample], moments: list[Moment]) -> None:
    times, phases = np.array([m.time for m in moments]), np.array([m.phase for m in moments])

    def cell(samples: list[Sample], chosen: Callable[[np.ndarray], np.ndarray]) -> str:
        due, seconds, _ = np.array(samples).T
        p50, p99 = 1e3 * np.percentile(
            seconds[chosen(phases[times.searchsorted(due).clip(max=len(times) - 1)])], [50, 99]
        )
        return f"{p50:.1f} / {p99:.1f}"

    print("| While | Share of the time | Predict p50 / p99, ms | Ingest p50 / p99, ms |\n|---|--:|--:|--:|")
    for name in ["all", *sorted(set(phases))]:
        chosen = (lambda each: each != "") if name == "all" else (lambda each, name=name: each == name)
        print(f"| {name} | {chosen(phases).mean():.0%} | {cell(reads, chosen)} | {cell(writes, chosen)} |")
    peaks = [f"{max(part):.2f}" for part in np.array_split([m.memory for m in moments], 6)]
    print(f"\nStatuses: {dict(Counter(s.status for s in reads + writes))}. Last version: {moments[-1].model}.")
    print(f"The server's peak memory in each sixth of the run, GB: {', '.join(peaks)}.")


if __name__ == "__main__":
    settings = {"auto_train": "true", "retention_days": RETENTION_SECONDS / 86_400}
    with TemporaryDirectory() as folder, Server(folder, **settings) as running:
        _report(*uvloop.run(_mix(running, 60 * float(sys.argv[1] if len(sys.argv) > 1 else 30))))
