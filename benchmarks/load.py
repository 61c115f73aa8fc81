"""Real servers on loopback, and wrk to load them."""

import json
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import NamedTuple
from urllib.parse import quote

import httpx
import polars as pl
from fastapi import FastAPI
from harness import NEXTEDGE, Server, environment, eventually, free_port, run

__all__ = ["NEXTEDGE", "Server", "environment", "eventually", "run"]

empty_app = FastAPI()


@empty_app.get("/")
async def _empty() -> None:
    return None


class Load(NamedTuple):
    rate: float  # successful requests a second
    p50: float  # milliseconds
    p99: float
    refused: int  # replies that were not a success
    broken: int  # connections that failed or timed out


def wrk(url: str, requests: Iterable[str], connections: int, seconds: int, pause: float = 0) -> Load:
    """Send `requests` round and round. Each connection waits about `pause` milliseconds between two."""
    with NamedTemporaryFile("w") as file:
        file.writelines(f"{request}\n" for request in requests)
        file.flush()
        options = [
            "-t1",
            f"-c{connections}",
            f"-d{seconds}s",
            "--timeout=30s",
            f"-s{Path(__file__).with_suffix('.lua')}",
        ]
        output = subprocess.check_output(["wrk", *options, url, "--", file.name, str(pause)], text=True)
    count, microseconds, p50, p99, refused, broken = map(int, output.splitlines()[-1].split())
    return Load(1e6 * (count - refused) / microseconds, p50 / 1e3, p99 / 1e3, refused, broken)


@contextmanager
def empty_server() -> Iterator[str]:
    port = free_port()
    command = ["-m", "uvicorn", "benchmarks.load:empty_app", f"--port={port}", "--no-access-log", "--log-level=error"]

    def answers() -> bool:
        with suppress(httpx.TransportError):
            return httpx.get(f"http://127.0.0.1:{port}/", trust_env=False).is_success
        return False

    with subprocess.Popen([sys.executable, *command]) as process:
        try:
            eventually(answers)
            yield f"http://127.0.0.1:{port}"
        finally:
            process.terminate()


def posts(events: pl.DataFrame, batch: int) -> list[str]:
    """Requests that post these events, with no timestamps, so that none is late however often it is sent."""
    rows = events.select("user", "item").to_dicts()
    groups = (rows[start : start + batch] for start in range(0, len(rows) - batch + 1, batch))
    return [f"/v1/events\t{json.dumps(group if batch > 1 else group[0])}" for group in groups]


def predictions(events: pl.DataFrame) -> list[str]:
    """Users are asked about as often as they have events, so that long histories weigh as they do in life."""
    return [f"/v1/predict?user={quote(user)}" for user in events["user"].sample(5_000, with_replacement=True, seed=0)]


def timed(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def gigabytes(pid: int, field: str = "VmHWM") -> float:
    """A process's peak resident memory, or with `VmRSS` its present one."""
    status = dict(line.split(":") for line in Path(f"/proc/{pid}/status").read_text().splitlines())
    return int(status[field].split()[0]) * 1024 / 1e9
