"""Ten times the events, users and items: `python -m benchmarks.scale`. It takes about five minutes."""

import os
import subprocess
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import closing
from itertools import cycle
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np
import polars as pl
from msgspec.structs import replace

from nextedge.service.engine import recovery
from nextedge.service.engine.warmup import compile_kernels
from nextedge.storage.artifacts.registry import Registry
from nextedge.storage.log.locations import open_store
from nextedge.storage.log.store import Store

from .load import NEXTEDGE, Server, environment, gigabytes, posts, predictions, run, timed, wrk
from .rows import Row, medians, print_table

_LIVE = 400_000


def skewed(events: int, users: int, items: int) -> pl.DataFrame:
    """Visits of five events on average, 200 at once. Users and items are long-tailed, and a visit's items are near."""
    random = np.random.default_rng(0)
    visit = np.cumsum(random.random(events) < 0.2)
    visitors = (users * random.random(visit[-1] + 1) ** 1.5).astype(np.int64)
    centres = (items * random.random(visit[-1] + 1) ** 3).astype(np.int64)
    item = (centres[visit] + random.geometric(0.15, events) - 1) % items
    times = 1.7e9 + visit + 40.0 * (np.arange(events) - np.searchsorted(visit, visit))
    frame = pl.DataFrame({"user": visitors[visit], "item": item, "timestamp": times}).sort("timestamp")
    return frame.with_columns(pl.format("user-{}", "user").alias("user"), pl.format("item-{}", "item").alias("item"))


def peak_of(*arguments: object, store: Path) -> float:
    """Run a command, and return its peak memory in GB."""
    process = subprocess.Popen([NEXTEDGE, *map(str, arguments)], env=environment(store=store), stdout=sys.stderr)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise RuntimeError(f"{arguments} failed")
    return usage.ru_maxrss * 1024 / 1e9


class Costs(NamedTuple):
    trainer: float  # GB
    server: float
    activating: float  # the peak, and what the server held just before
    resting: float
    activation: float  # seconds
    quiet_p99: float  # ms
    activating_p99: float
    ingest: float  # seconds for one
    predict: float
    replay: float  # seconds in all
    restore: float
    cold_start: float
    warm_start: float


def _activations(server: Server, store: Store, asking: list[str], capacity: float) -> tuple[float, ...]:
    """The fields of `Costs` about activation. Two equal versions take turns, and predictions come at half load."""
    registry = Registry(store)
    registry.publish(replace(registry.describe()[0], version="v2"), registry.load("v1"))
    versions, pid, pause = cycle(["v2", "v1"]), server.process.pid, 1e3 * 16 / (capacity / 2) - 0.5

    def activate() -> float:
        return timed(lambda: server.post("/v1/models/activate", {"version": next(versions)}))

    with ThreadPoolExecutor(1) as beside:
        resting = peak = gigabytes(pid, "VmRSS")
        first = beside.submit(activate)
        while not wait([first], 0.005).done:
            peak = max(peak, gigabytes(pid, "VmRSS"))

        def p99(activating: bool) -> float:
            load = beside.submit(wrk, server.url, asking, 16, 3, pause)
            while activating and not load.done():
                activate()
            return load.result().p99

        return peak, resting, *medians(activate, lambda: p99(False), lambda: p99(True))


def _costs(events: int, folder: Path) -> Costs:
    stream, store = skewed(events + _LIVE, events // 10, events // 100), folder / str(events)
    stream.head(events).write_parquet(folder / "events.parquet")
    asking, sending = predictions(stream), posts(stream.tail(_LIVE), 1_000)
    del stream
    run("import", folder / "events.parquet", store=store)
    trainer = peak_of("train", store=store)
    with closing(open_store(str(store))) as opened:
        replay = timed(lambda: recovery.replay(opened))
        with Server(store) as server:
            server.stop()
            restore = timed(lambda: recovery.restore(opened, store))
            warm_start = timed(server.start)
            server.stop()
            (store / recovery.SNAPSHOT).unlink()
            cold_start = timed(server.start)
            predict, ingest = wrk(server.url, asking, 32, 3).rate, 1_000 * wrk(server.url, sending, 4, 2).rate
            memory = gigabytes(server.process.pid)
            activations = _activations(server, opened, asking, predict)
    return Costs(trainer, memory, *activations, 1 / ingest, 1 / predict, replay, restore, cold_start, warm_start)


def _lists_row(store: Path, predict: float) -> Row:
    seconds = timed(lambda: run("recommend", "--out", store / "lists.parquet", store=store))
    users = pl.read_parquet(store / "lists.parquet")["user"].n_unique()
    figures = f"{users / seconds:,.0f} lists/s", f"predict under load: {1 / predict:,.0f}", users / seconds * predict
    return Row(f"The whole `nextedge recommend`, {users:,} users", *figures, "≥ 2×")


def measure(data: Path | None = None) -> Iterator[Row]:
    compile_kernels()
    with TemporaryDirectory() as folder:
        small = _costs(1_000_000, Path(folder))
        yield _lists_row(Path(folder, "1000000"), small.predict)
        large = _costs(10_000_000, Path(folder))
    for work, field in (("server", "server"), ("trainer", "trainer")):
        figure, baseline = getattr(large, field), getattr(small, field)
        yield Row(
            f"10M events: peak memory of the {work}", f"{figure:.2f} GB", f"1M: {baseline:.2f} GB", None, "≤ 3 GB"
        )
    memory = f"{large.activating:.2f} GB", f"before it: {large.resting:.2f} GB", large.activating / large.resting
    yield Row("10M events: peak memory during an activation", *memory, "≤ 1.3×")
    seconds = f"{large.activation:.2f} s", f"1M: {small.activation:.2f} s", large.activation / small.activation
    yield Row("10M events: time of an activation", *seconds, "≤ 2×")
    p99 = f"{large.activating_p99:.1f} ms", f"quiet: {large.quiet_p99:.1f} ms", large.activating_p99 / large.quiet_p99
    yield Row("10M events: predict p99 at half load, during activations", *p99, "≤ 3×")
    for work, field in (("an ingested event", "ingest"), ("a prediction", "predict")):
        figure, baseline = 1e6 * getattr(large, field), 1e6 * getattr(small, field)
        yield Row(
            f"10M events: cost of {work}", f"{figure:.1f} µs", f"1M: {baseline:.1f} µs", figure / baseline, "≤ 1.5×"
        )
    for work, figure, baseline in (
        ("state from a snapshot", large.restore, large.replay),
        ("whole restart from a snapshot", large.warm_start, large.cold_start),
    ):
        yield Row(
            f"10M events: {work}", f"{figure:.2f} s", f"by replay: {baseline:.1f} s", figure / baseline, "≤ 0.10×"
        )


if __name__ == "__main__":
    print_table(measure())
