"""Prometheus metrics."""

import numpy as np
from prometheus_client import CollectorRegistry, Histogram, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from ...storage.compute.arrays import Doubles

BUCKETS = [round(step * 10.0**power, 5) for power in range(-4, 1) for step in (1, 2.5, 5)]


class Metrics:
    def __init__(self) -> None:
        self._registry = CollectorRegistry()
        labels = "method", "route", "status"
        self._seconds = Histogram(
            "nextedge_request_seconds", "Time to answer a request", labels, registry=self._registry, buckets=BUCKETS
        )
        self._series: dict[tuple[str, str, int], Histogram] = {}
        self._figures: list[Metric] = []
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

    def render(self, gauges: dict[str, tuple[str, float | None]], events_applied: int) -> bytes:
        """The text that Prometheus scrapes. `gauges` has each one's description and value."""
        self._figures = [CounterMetricFamily("nextedge_events_applied", "Events applied since start", events_applied)]
        for name, (description, value) in gauges.items():
            self._figures.append(GaugeMetricFamily(f"nextedge_{name}", description, np.nan if value is None else value))
        return generate_latest(self._registry)

    def collect(self) -> list[Metric]:
        return self._figures
