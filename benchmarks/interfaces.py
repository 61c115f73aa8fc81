"""Every route, client call and command, on a small and a large store: `python -m benchmarks.interfaces DATA`.

Calls are made one at a time, so a write's time is mostly the disk's. Each is set beside a plain prediction.
"""

import http.client
import json
import os
import shutil
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from itertools import count
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from urllib.parse import urlencode

import numpy as np
import polars as pl
from redises import RedisServer

from nextedge_client import Client

from .interactions import data_file
from .load import Server, run, timed
from .scale import peak_of

CALLS = 60
Calls = dict[str, Callable[[], object]]


class Caller:
    """A light HTTP client, so that the figures are the server's."""

    def __init__(self, server: Server) -> None:
        self._connection = http.client.HTTPConnection("127.0.0.1", server.port)

    def __call__(self, method: str, path: str, body: object = None, **query: object) -> bytes:
        content = body if body is None or isinstance(body, bytes) else json.dumps(body).encode()
        self._connection.request(method, f"{path}?{urlencode(query)}", content)
        reply = self._connection.getresponse()
        content = reply.read()
        if reply.status >= 300:
            raise RuntimeError(f"{path}: {content!r}")
        return content


def _calls(server: Server) -> Calls:
    call, random, numbers, client = Caller(server), np.random.default_rng(0), count(), Client(server.url)
    get, post = partial(call, "GET"), partial(call, "POST")
    trending = server.get("/v1/trending", k=100, metadata=True)["items"]
    items = [entry["item"] for entry in trending]
    users = [edge["user"] for each in items[:20] for edge in server.get("/v1/neighbors", item=each, limit=5)["edges"]]
    category = next((each for entry in trending for each in entry["metadata"]["categories"]), "none")

    def user() -> str:
        return users[random.integers(len(users))]

    def item() -> str:
        return items[random.integers(len(items))]

    def track() -> dict[str, object]:
        return {"userId": user(), "event": "Product Viewed", "properties": {"product_id": item()}}

    return {
        "predict": lambda: get("/v1/predict", user=user()),
        "predict, unknown user": lambda: get("/v1/predict", user="nobody"),
        "predict, k=1,000": lambda: get("/v1/predict", user=user(), k=1_000),
        "predict, exclude_seen": lambda: get("/v1/predict", user=user(), exclude_seen=True),
        "predict, category": lambda: get("/v1/predict", user=user(), category=category),
        "predict, 5 matching items": lambda: get("/v1/predict", user=user(), category="rare"),
        "predict, metadata": lambda: get("/v1/predict", user=user(), metadata=True),
        "predict, explain": lambda: get("/v1/predict", user=user(), explain=True),
        "predict, temperature": lambda: get("/v1/predict", user=user(), temperature=1),
        "predict, 100 candidates": lambda: post("/v1/predict", {"user": user(), "candidates": items}),
        "predict, history of 20": lambda: post("/v1/predict", {"history": items[:20]}),
        "predict/batch, 100 users": lambda: post("/v1/predict/batch", {"users": users}),
        "predict/sequence, n=5": lambda: post("/v1/predict/sequence", {"user": user(), "n": 5}),
        **{
            f"recommend, {kind}": lambda kind=kind: get("/v1/recommend", scenario=kind, user=user())
            for kind in ("for-you", "buy-again", "trending", "new")
        },
        "recommend, similar": lambda: get("/v1/recommend", scenario="similar", items=item(), user=user()),
        "recommend, together": lambda: get("/v1/recommend", scenario="together", items=item()),
        "recommend, together, cart of 16": lambda: post("/v1/recommend", {"scenario": "together", "items": items[:16]}),
        "recommend, k=1,000": lambda: get("/v1/recommend", user=user(), k=1_000),
        "recommend, new rules each time": lambda: post(
            "/v1/recommend", {"user": user(), "boost": [{"categories": [category], "by": 1 + random.random()}]}
        ),
        "audience of 100": lambda: get("/v1/audience", item=item(), k=100),
        "export a user": lambda: get("/v1/users/export", user=user()),
        "scenarios": lambda: get("/v1/scenarios"),
        "trending": lambda: get("/v1/trending"),
        "similar items": lambda: get("/v1/similar", item=item()),
        "similar users": lambda: get("/v1/similar", user=user()),
        "embeddings": lambda: get("/v1/embeddings", user=user()),
        "neighbors, 100 edges": lambda: get("/v1/neighbors", item=item()),
        "risk": lambda: get("/v1/risk", user=user()),
        "item": lambda: get("/v1/items", item=item()),
        "status": lambda: get("/v1/status"),
        "models": lambda: get("/v1/models"),
        "metrics": lambda: get("/metrics"),
        "client: predict": lambda: client.predict(user()),
        "client: recommend": lambda: client.recommend(user=user()),
        "write: scenario": lambda: call("PUT", "/v1/scenarios", {"name": "home", "max_per": {"category": 3}}),
        "write: event": lambda: post("/v1/events", {"user": user(), "item": item()}),
        "write: Segment track": lambda: post("/v1/track", track()),
        "write: label": lambda: post("/v1/labels", {"user": user(), "label": 0}),
        "write: upsert an item": lambda: post("/v1/items", {"item": item(), "title": "new"}),
        "write: patch an item": lambda: call("PATCH", "/v1/items", {"item": item(), "attributes": {"price": 5}}),
        "write: upsert, then filter": lambda: (
            post("/v1/items", {"item": item(), "available": True}),
            get("/v1/predict", user=user(), category=category),
        ),
        "write: delete an item": lambda: call("DELETE", "/v1/items", item=next(numbers)),
        "write: merge": lambda: post("/v1/users/merge", {"visitor": f"v{next(numbers)}", "user": user()}),
        "write: erase a user": lambda: call("DELETE", "/v1/users", user=next(numbers)),
        "client: track": lambda: client.track(user=user(), item=item()),
        "client: send 1,000": lambda: client.send([{"user": users[0], "item": each} for each in items * 10]),
    }


def _milliseconds(work: Callable[[], object]) -> float:
    return 1e3 * median(timed(work) for _ in range(CALLS))


def _routes(store: object) -> dict[str, float]:
    with Server(store, run_jobs="false") as server:
        _milliseconds(partial(server.get, "/v1/trending"))  # so that the first row is not charged for a cold start
        server.post("/v1/items", [{"item": f"rare-{number}", "categories": ["rare"]} for number in range(5)])
        return {name: _milliseconds(work) for name, work in _calls(server).items()}


def _commands(data: Path, name: str, folder: Path) -> dict[str, float]:
    store = folder / name
    commands = {
        "--help": ["--help"],
        "import": ["import", data_file(data, name)],
        "import, of rows already held": ["import", data_file(data, name)],
        "import --items": ["import", data_file(data, f"{name}.items"), "--items"],
        "train": ["train"],
        "export events": ["export", "events", "--out", folder / "events.parquet"],
        "export embeddings": ["export", "embeddings", "--out", folder / "vectors.parquet"],
        "recommend": ["recommend", "--out", folder / "lists.parquet"],
        "compact": ["compact"],
        "check": ["check"],
        "backup": ["backup", folder / f"{name}.backup"],
        "restore": ["restore", folder / f"{name}.backup", "--store", folder / f"{name}-restored"],
    }
    seconds = {command: timed(partial(run, *arguments, store=store)) for command, arguments in commands.items()}
    peak = peak_of(*commands["import"], store=(again := folder / f"{name}-again"))
    return seconds | _undoing(again, data_file(data, name)) | {"import, peak GB": peak}


def _undoing(store: Path, file: Path) -> dict[str, float]:
    """Each replays the log, on a server that is running."""
    with Server(store, run_jobs="false") as server, ThreadPoolExecutor(1) as beside:
        call, waits = Caller(server), []
        user = server.get("/v1/users/search", k=1)["users"][0]["user"]
        call("POST", "/v1/users/merge", {"visitor": user, "user": "other"})
        seconds = {
            "`DELETE /v1/users/merge`": timed(partial(call, "DELETE", "/v1/users/merge", visitor=user)),
            "`DELETE /v1/events`": timed(partial(call, "DELETE", "/v1/events", user=user)),
        }
        compacting = beside.submit(run, "compact", store=store)
        while not compacting.done():
            waits.append(timed(partial(call, "POST", "/v1/events", {"user": user, "item": "any"})))
            time.sleep(0.01)
        seconds["longest wait of a write, during compact"] = max(waits)
        return seconds | {"import --undo": timed(partial(run, "import", file, "--undo", store=store))}


def _table(first: str, columns: dict[str, dict[str, float]], beside: str | None = None) -> None:
    print(f"\n| {first} | {' | '.join(columns)} |\n|---|{'--:|' * len(columns)}")
    for row in next(iter(columns.values())):
        cells = (f"{c[row]:.2f}" + (f" ({c[row] / c[beside]:.1f}×)" if beside else "") for c in columns.values())
        print(f"| {row} | {' | '.join(cells)} |", flush=True)


def _extremes(folder: Path) -> Iterator[tuple[str, str]]:
    """Untrained stores of the shapes that break naive designs."""
    random, many = np.random.default_rng(0), 1_000_000
    shapes = {
        "an ordinary log": (random.integers(20_000, size=many), random.zipf(1.2, many) % 5_000),
        "a million items": (random.integers(20_000, size=many), random.permutation(many)),
        "one user with a million events": (np.zeros(many, int), random.zipf(1.2, many) % 50_000),
        "a million visitors of one item": (np.arange(many), np.zeros(many, int)),
        "172 features an event": (random.integers(20_000, size=many // 5), random.zipf(1.2, many // 5) % 5_000),
    }
    for shape, (users, items) in shapes.items():
        frame = pl.DataFrame({"user": users, "item": items, "timestamp": 1.7e9 + np.arange(len(users))})
        extra = {"features": random.normal(size=172).round(6).tolist()} if "features" in shape else {}
        if extra:
            frame = frame.with_columns(features=random.random((len(users), 172), np.float32))
        frame.write_parquet(folder / "shape.parquet")
        importing = timed(partial(run, "import", folder / "shape.parquet", store=folder / "shape"))
        listed = frame.select(pl.col("item").unique()).with_columns(category=pl.col("item") // 5, price=pl.col("item"))
        listed.write_parquet(folder / "items.parquet")
        run("import", folder / "items.parquet", "--items", store=folder / "shape")
        with Server(folder / "shape") as server:
            call, batch = Caller(server), [{"user": 0, "item": int(item), **extra} for item in items[:1_000]]
            predict = _milliseconds(partial(call, "GET", "/v1/predict", user=0, exclude_seen=True))
            categories = count()  # a new one each time, so that no answer is cached
            narrow = _milliseconds(lambda: call("GET", "/v1/predict", user=0, category=next(categories)))  # noqa: B023
            ingest = _milliseconds(partial(call, "POST", "/v1/events", json.dumps(batch).encode()))
        shutil.rmtree(folder / "shape")
        yield shape, f"{len(users) / importing:,.0f} | {predict:.2f} | {narrow:.2f} | {ingest:.1f}"


def _start_seconds(folder: Path) -> tuple[float, float]:
    os.environ["NUMBA_CACHE_DIR"] = str(folder / "kernels")
    with ExitStack() as servers:
        servers.callback(os.environ.pop, "NUMBA_CACHE_DIR")
        cold, warm = (timed(lambda n=n: servers.enter_context(Server(folder / n))) for n in ("cold", "warm"))
    return cold, warm


def main(data: Path) -> None:
    with TemporaryDirectory() as scratch:
        folder, names = Path(scratch), ("ml-100k", "completejourney")
        _table("Command, seconds", {name: _commands(data, name, folder) for name in names})
        columns = {name: _routes(folder / name) for name in names}
        with RedisServer(folder / "redis") as redis:
            run("restore", folder / "completejourney.backup", store=redis.url)
            columns["completejourney on Redis"] = _routes(redis.url)
        _table("Call, median ms", columns, beside="predict")
        print("\n| Store | Import, events/s | Predict, ms | With a new filter, ms | Post 1,000 events, ms |")
        print("|---|--:|--:|--:|--:|")
        for shape, figures in _extremes(folder):
            print(f"| {shape} | {figures} |", flush=True)
        print(
            "\nReady after {:.1f} s with an empty kernel cache, and {:.1f} s with it.".format(*_start_seconds(folder))
        )


if __name__ == "__main__":
    main(Path(sys.argv[1]))
