"""The last five minutes of this server's traffic, for whoever has no Prometheus to ask."""

import asyncio
import time
from collections import deque

import numpy as np
from fastapi import APIRouter, Request
from typing_extensions import TypedDict

from ....storage.compute.arrays import Doubles
from ...engine.live import LiveState
from ..access import SEGMENT_PATHS
from ..metrics import BUCKETS, Metrics
from ..replies import Json

router = APIRouter(tags=["operations"])

_INTERVAL_SECONDS, KEPT = 2.0, 150
_INGEST, _PREDICT = {"/v1/events", *SEGMENT_PATHS}, {"/v1/predict"}


class Load(TypedDict):
    requests_per_second: float
    p50_seconds: float | None
    p99_seconds: float | None


class Sample(TypedDict):
    timestamp: float
    events_per_second: float
    ingest: Load
    predict: Load
    mrr: float | None
    trending_mrr: float | None


class Traffic(TypedDict):
    samples: list[Sample]


def load_of(cumulative: Doubles, seconds: float) -> Load:
    """From the requests that took at most each of `BUCKETS`, and then all. Percentiles are interpolated in a bucket."""

    def percentile(share: float) -> float | None:
        if not cumulative[-1]:
            return None
        bucket = int(cumulative.searchsorted(share * cumulative[-1]))
        counts, bounds = [0, *cumulative], [0, *BUCKETS, BUCKETS[-1]]
        return float(np.interp(share * cumulative[-1], counts[bucket : bucket + 2], bounds[bucket : bucket + 2]))

    rate = float(cumulative[-1]) / seconds
    return Load(requests_per_second=rate, p50_seconds=percentile(0.5), p99_seconds=percentile(0.99))


async def keep_sampling(engine: LiveState, metrics: Metrics, samples: deque[Sample]) -> None:
    def look() -> tuple[float, int, Doubles]:
        return time.monotonic(), engine.events_applied, metrics.requests_within(_INGEST, _PREDICT)

    before = look()
    while True:
        await asyncio.sleep(_INTERVAL_SECONDS)
        now, accuracy = look(), engine.accuracy.report()
        seconds, events, (ingest, predict) = now[0] - before[0], now[1] - before[1], now[2] - before[2]
        samples.append(
            Sample(
                timestamp=time.time(),
                events_per_second=events / seconds,
                ingest=load_of(ingest, seconds),
                predict=load_of(predict, seconds),
                mrr=accuracy["mrr"],
                trending_mrr=accuracy["trending_mrr"],
            )
        )
        before = now


@router.get("/v1/traffic", response_model=Traffic)
async def traffic(request: Request) -> Json:
    """A sample every two seconds, oldest first. Latencies are null where no request came."""
    return Json({"samples": list(request.app.state.traffic)})
