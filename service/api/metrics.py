"""Prometheus metrics."""

import time
from collections.abc import Iterator

import numpy as np
from prometheus_client import CollectorRegistry, Histogram, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from ...storage.compute.arrays import Doubles
from ..engine.live import LiveState

BUCKETS = [round(step * 10.0**power, 5) for power in range(-4, 1) for step in (1, 2.5, 5)]


class Metrics:
    def __init__(self, engine: LiveState) -> None:
        self._engine, self._registry = engine, CollectorRegistry()
        labels = "method", "route", "status"
        self._seconds = Histogram(
            "nextedge_request_seconds", "Time to answer a request", labels, registry=self._registry, buckets=BUCKETS
        )
        self._series: dict[tuple[str, str, int], Histogram] = {}
        self._last_offset, self._model_created = 0, 0.0
        self._registry.register(self)
        ProcessCollector(registry=self._registry)

    def observe(self, method: str, route: str, status: int, seconds: float) -> None:
        key = method, route, status
        if key not in self._series:
            self._series[key] = self._seconds.labels(*key)
        self._series[key].observe(seconds)

    def requests_within(self, *groups: set[str]) -> Doubles:
        """For each group of routes, how many requests have taken at most each of `BUCKETS`, and how many in all."""
        counts = np.zeros((len(groups), len(BUCKETS) + 1))
        for (_, route, _), series in self._series.items():
            if rows := [row for row, routes in enumerate(groups) if route in routes]:
                (metric,) = series.collect()
                counts[rows] += [sample.value for sample in metric.samples if sample.name.endswith("_bucket")]
        return counts

    def render(self, last_offset: int, model_created: float) -> bytes:
        self._last_offset, self._model_created = last_offset, model_created
        return generate_latest(self._registry)

    def collect(self) -> Iterator[Metric]:
        engine, state, accuracy = self._engine, self._engine.state, self._engine.accuracy.report()
        yield CounterMetricFamily("nextedge_events_applied", "Events applied since start", engine.events_applied)
        gauges = {
            "ready": ("1 once the state is built", engine.ready),
            "events": ("Events in the store", state.events),
            "users": ("Users in the store", state.graph.user_count),
            "items": ("Items in the store", state.graph.item_count),
            "offset": ("The last entry of the log that is applied", engine.offset),
            "lag_entries": ("Entries of the log not yet applied", max(0, self._last_offset - engine.offset)),
            "lag_seconds": ("Time since the log was last read to its end", time.monotonic() - engine.followed_at),
            "queued_events": ("Events waiting to be committed", engine.writes.rows),
            "untrained_events": ("Events since the live version was trained", state.ledger.untrained),
            "model_age_seconds": ("Age of the live version", self._model_created and time.time() - self._model_created),
            "live_mrr": ("MRR on a sample of incoming events", accuracy["mrr"]),
            "live_trending_mrr": ("MRR of trending items on the same sample", accuracy["trending_mrr"]),
        }
        for name, (description, value) in gauges.items():
            yield GaugeMetricFamily(f"nextedge_{name}", description, float("nan") if value is None else value)
