"""Twice the load that a server can hold, and then half of it: `python -m benchmarks.overload`."""

import json
from collections import Counter
from itertools import cycle, islice
from tempfile import TemporaryDirectory

import numpy as np
import uvloop

from nextedge.service.demo.shop import CUSTOMERS, touches

from .load import Server, wrk
from .timetable import UNSENT, steadily

SECONDS = 8


def _rows(server: Server, work: str, requests: list[tuple[str, str]], connections: int) -> None:
    """Each request is a path, and a body that is empty for a GET."""
    capacity = wrk(server.url, [f"{path}\t{body}".strip() for path, body in requests], connections, 3).rate
    raw = cycle([(f"{'POST' if body else 'GET'} {path}".encode(), body.encode()) for path, body in requests])
    for load in (2, 0.5):
        due, seconds, statuses = np.array(uvloop.run(steadily(server.port, load * capacity, SECONDS, raw))).T
        served, elapsed = seconds[statuses == 200], (due + seconds).max() - due.min()
        counts = Counter("unsent" if status == UNSENT else int(status) for status in statuses[statuses != 200])
        refused = ", ".join(f"{status}: {count / len(statuses):.0%}" for status, count in counts.items())
        p50, p99 = 1e3 * np.percentile(served, [50, 99])
        rates = f"{load * capacity:,.0f} | {len(served) / elapsed:,.0f}"
        print(f"| {work} at {load}× | {rates} | {refused or 'none'} | {p50:,.1f} / {p99:,.1f} |", flush=True)


if __name__ == "__main__":
    events = [touch._asdict() for touch in islice(touches(0), 10_000)]
    with TemporaryDirectory() as folder, Server(folder, max_edges=200_000_000) as running:  # so no compaction is due
        running.post("/v1/events", events)
        running.train()
        print("| Load | Offered a second | Served a second | Refused | p50 / p99 of those served, ms |")
        print("|---|--:|--:|--:|--:|")
        # With explanations, since one core of Python cannot send plain predictions twice as fast as they are served.
        asking = [(f"/v1/predict?user=customer-{number}&explain=true", "") for number in range(1, CUSTOMERS)]
        _rows(running, "Explained predictions", asking, 32)
        _rows(running, "Batches of 1,000", [("/v1/events", json.dumps(events[:1_000]))], 4)
