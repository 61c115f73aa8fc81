"""Health checks, metrics, and the last five minutes of traffic for whoever has no Prometheus."""

import asyncio
import time
from collections import deque
from typing import TypedDict

import numpy as np
from fastapi import Request, Response
from prometheus_client import CONTENT_TYPE_LATEST

from ....storage.compute.arrays import Doubles
from ...engine.engine import Engine
from ..metrics import BUCKETS, Metrics
from .segment import SEGMENT_PATHS

_INTERVAL_SECONDS, KEPT = 2.0, 150
_INGEST, _PREDICT = {"/v1/events", *SEGMENT_PATHS}, {"/v1/predict"}


class Health(TypedDict):
    status: str


class Load(TypedDict):
    requests_per_second: float
    p50_seconds: float | None
    p99_seconds: float | None


class TrafficSample(TypedDict):
    timestamp: float
    events_per_second: float
    ingest: Load
    predict: Load
    mrr: float | None
    trending_mrr: float | None


class Traffic(TypedDict):
    samples: list[TrafficSample]


async def healthz() -> Health:
    """The process is up."""
    return {"status": "ok"}


async def readyz(engine: Engine) -> Health:
    """The kernels are compiled and the state has caught up with the log."""
    await engine.until_ready(0)
    return {"status": "ready"}


async def metrics(engine: Engine, request: Request) -> Response:
    text = request.app.state.metrics.render(await engine.gauges(), engine.events_applied)
    return Response(text, media_type=CONTENT_TYPE_LATEST)


async def traffic(request: Request) -> Traffic:
    """A sample every two seconds, oldest first. Latencies are null where no request came."""
    return {"samples": list(request.app.state.traffic)}


def load_of(cumulative: Doubles, seconds: float) -> Load:
    """`cumulative` counts the requests within each of `BUCKETS`, and then all. Percentiles are interpolated."""

    def percentile(share: float) -> float | None:
        if not cumulative[-1]:
            return None
        bucket = int(cumulative.searchsorted(share * cumulative[-1]))
        counts, bounds = [0, *cumulative], [0, *BUCKETS, BUCKETS[-1]]
        return float(np.interp(share * cumulative[-1], counts[bucket : bucket + 2], bounds[bucket : bucket + 2]))

    rate = float(cumulative[-1]) / seconds
    return Load(requests_per_second=rate, p50_seconds=percentile(0.5), p99_seconds=percentile(0.99))


async def keep_sampling(engine: Engine, metrics: Metrics, samples: deque[TrafficSample]) -> None:
    def look() -> tuple[float, int, Doubles]:
        return time.monotonic(), engine.events_applied, metrics.requests_within(_INGEST, _PREDICT)

    before = look()
    while True:
        await asyncio.sleep(_INTERVAL_SECONDS)
        now, accuracy = look(), engine.accuracy()
        seconds, events, (ingest, predict) = now[0] - before[0], now[1] - before[1], now[2] - before[2]
        samples.append(
            TrafficSample(
                timestamp=time.time(),
                events_per_second=events / seconds,
                ingest=load_of(ingest, seconds),
                predict=load_of(predict, seconds),
                mrr=accuracy["mrr"],
                trending_mrr=accuracy["trending_mrr"],
            )
        )
        before = now
