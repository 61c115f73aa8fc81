"""Ingest and predictions over HTTP, and loading without it: `python -m benchmarks.serving DATA`."""

import json
import os
import shutil
import sqlite3
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from urllib.parse import unquote

import polars as pl

from nextedge.service.engine import recovery
from nextedge.service.engine.warmup import compile_kernels
from nextedge.storage.files.events import read_events, with_all_columns
from nextedge.storage.log.locations import open_store

from .interactions import data_file
from .load import Server, empty_server, posts, predictions, run, timed, wrk
from .rows import ROUNDS, Row, medians, print_table

SETS = {"wikipedia": "≥ 0.4×", "ml-100k": "≥ 0.4×", "ml-1m-half": "≥ 0.4×", "completejourney": "≥ 0.3×"}
SECONDS = 2


def sqlite_rate(events: pl.DataFrame, folder: Path) -> float:
    rows = events.select("user", "item", "timestamp").head(100_000).rows()
    with TemporaryDirectory(dir=folder) as scratch, closing(sqlite3.connect(f"{scratch}/bare")) as database:
        database.executescript("PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL; CREATE TABLE e (user, item, time)")
        started = time.perf_counter()
        for start in range(0, len(rows), 1_000):
            database.executemany("INSERT INTO e VALUES (?, ?, ?)", rows[start : start + 1_000])
            database.commit()
        return len(rows) / (time.perf_counter() - started)


def _rate(url: str, requests: list[str], connections: int) -> float:
    load = wrk(url, requests, connections, SECONDS)
    if load.refused or load.broken:
        raise RuntimeError(f"requests failed: {load}")
    return load.rate


def _p99_row(name: str, server: Server, events: pl.DataFrame, capacity: float, batch: int) -> Row:
    asking, pause = predictions(events), 1e3 * 16 / (capacity / 2) - 0.5
    sending = posts(events.tail(50_000), batch)

    def with_ingest() -> float:
        with ThreadPoolExecutor(1) as beside:
            beside.submit(wrk, server.url, sending, 4, SECONDS + 1, 4 * batch / 10 - 2 - batch / 250)
            return wrk(server.url, asking, 16, SECONDS + 1, pause).p99

    alone, busy = medians(lambda: wrk(server.url, asking, 16, SECONDS + 1, pause).p99, with_ingest)
    work = f"Predict p99 at half load, with 10,000 events/s in batches of {batch:,}, {name}"
    return Row(work, f"{busy:.1f} ms", f"no ingest: {alone:.1f} ms", busy / alone, "≤ 3×")


def _recommend_rows(name: str, server: Server, asking: list[str], empty: str) -> Iterator[Row]:
    """With a filter that leaves out the sixth commonest category, a boost of the third, and three items a category."""
    listed = server.get("/v1/trending", k=1_000, metadata=True)["items"]
    common = [
        name
        for name, _ in Counter(
            each["metadata"]["categories"][-1] for each in listed if each["metadata"]["categories"]
        ).most_common()
    ]
    rules = {
        "not": {"categories": common[5:6]},
        "boost": [{"categories": common[2:3], "by": 2}],
        "max_per": {"category": 3},
    }
    if name == "completejourney":  # whose first categories are a few large departments
        rules["max_per"] = {"manufacturer_id": 3}
    server.call("PUT", "/v1/scenarios", {"name": "home", **rules})
    stored = [path.replace("predict?", "recommend?scenario=home&") for path in asking]
    given = [f"/v1/recommend\t{json.dumps({'user': unquote(path.partition('=')[2]), **rules})}" for path in asking]
    bare, *rates = medians(
        lambda: _rate(empty, ["/"], 16), *(partial(_rate, server.url, each, 16) for each in (stored, given))
    )
    for where, rate in zip(("a scenario", "the request"), rates, strict=True):
        work = f"Recommend, with a filter, a boost and `max_per` in {where}, {name}"
        yield Row(work, f"{rate:,.0f}/s", f"empty FastAPI route: {bare:,.0f}", rate / bare, "≥ 0.4×")


def _training_row(seconds: float, data: Path) -> Row:
    """SASRec needs an environment of its own, whose interpreter PEERS_PYTHON names."""
    work, figure = "The whole `nextedge train`, ml-100k", f"{seconds:.1f} s"
    if "PEERS_PYTHON" not in os.environ:
        return Row(work, figure, "not run: PEERS_PYTHON is not set", None, "≥ 10×")
    command = [
        os.environ["PEERS_PYTHON"],
        "-m",
        "benchmarks.peers.transformers",
        data,
        "--sets",
        "ml-100k",
        "--time-only",
    ]
    short, long = (timed(partial(subprocess.check_output, [*command, "--epochs", str(epochs)])) for epochs in (1, 6))
    peer = short + 99 * (long - short) / 5
    return Row(work, figure, f"SASRec, 100 epochs, extrapolated from 1 and 6: {peer:.0f} s", peer / seconds, "≥ 10×")


def _retraining_row(name: str, events: pl.DataFrame, store: Path, first: float) -> Row:
    """The new events are the last 10,000 again, as if they had come later."""
    recent = events.select("user", "item", "timestamp", "type", "value").tail(10_000)
    later = recent.with_columns(pl.col("timestamp") + (recent["timestamp"][-1] - recent["timestamp"][0] + 1))
    later.write_csv(store.with_suffix(".csv"))
    run("import", store.with_suffix(".csv"), store=store)
    again = timed(lambda: run("train", store=store))
    shutil.rmtree(store)
    work = f"`nextedge train` after 10,000 more events, {name}"
    return Row(work, f"{again:.0f} s", f"the first run: {first:.0f} s", again / first, "")


def _rows(name: str, file: Path, folder: Path, empty: str) -> Iterator[Row]:
    events, store = with_all_columns(read_events(file).whole), folder / name
    run("import", file, store=store)
    if name != "wikipedia":
        run("import", data_file(file.parent, f"{name}.items"), "--items", store=store)
    training = timed(lambda: run("train", store=store))
    if name == "ml-100k":
        yield _training_row(training, file.parent)
    yield _retraining_row(name, events, shutil.copytree(store, folder / "retrained"), training)
    with Server(shutil.copytree(store, folder / "served")) as server:
        asking, singles, batches = (
            predictions(events),
            posts(events.tail(50_000), 1),
            posts(events.tail(400_000), 1_000),
        )
        bare, predict = medians(lambda: _rate(empty, ["/"], 32), lambda: _rate(server.url, asking, 32))
        items, baseline = server.get("/v1/status")["items"], f"empty FastAPI route: {bare:,.0f}"
        yield Row(
            f"Predict top 10, {name} ({items:,} items)", f"{predict:,.0f}/s", baseline, predict / bare, SETS[name]
        )
        if name in ("ml-100k", "completejourney"):
            yield from _recommend_rows(name, server, asking, empty)
        if name == "wikipedia":
            yield from (_p99_row(name, server, events, predict, batch) for batch in (100, 1_000))
        bare, single = medians(lambda: _rate(empty, ["/"], 32), lambda: _rate(server.url, singles, 32))
        baseline = f"empty FastAPI route: {bare:,.0f}"
        yield Row(f"Ingest, one event a request, {name}", f"{single:,.0f}/s", baseline, single / bare, "≥ 0.5×")
        bare, http = medians(lambda: sqlite_rate(events, folder), lambda: 1_000 * _rate(server.url, batches, 4))
        baseline = f"SQLite `executemany`: {bare:,.0f}"
        yield Row(f"Ingest, batches of 1,000, {name}", f"{http:,.0f} events/s", baseline, http / bare, "≥ 0.30×")
        bare, alone = medians(lambda: sqlite_rate(events, folder), lambda: 1_000 * _rate(server.url, batches, 1))
        work, baseline = f"Ingest, batches of 1,000 from one caller, {name}", f"SQLite `executemany`: {bare:,.0f}"
        yield Row(work, f"{alone:,.0f} events/s", baseline, alone / bare, "≥ 0.25×")
    shutil.rmtree(folder / "served")
    if len(events) > 1_000_000:  # on a smaller file, starting Python takes longer than the work
        yield from _loading_rows(name, file, store, len(events), http)


def _loading_rows(name: str, file: Path, store: Path, count: int, http: float) -> Iterator[Row]:
    compile_kernels()
    with closing(open_store(str(store))) as opened:
        replay = median(timed(lambda: recovery.replay(opened)) for _ in range(ROUNDS))
    command = median(timed(lambda n=n: run("import", file, store=store.with_name(f"again-{n}"))) for n in range(ROUNDS))
    for work, seconds in (("The whole `nextedge import`", command), ("Replay with no snapshot", replay)):
        rate = count / seconds
        yield Row(f"{work}, {name}", f"{rate:,.0f} events/s", f"ingest over HTTP: {http:,.0f}", rate / http, "≥ 1.5×")


def measure(data: Path, names: list[str] | None = None) -> Iterator[Row]:
    with TemporaryDirectory() as folder, empty_server() as empty:
        for name in names or SETS:
            yield from _rows(name, data_file(data, name), Path(folder), empty)


if __name__ == "__main__":
    print_table(measure(Path(sys.argv[1]), sys.argv[2:]))
