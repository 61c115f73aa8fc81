"""The early-warning step of a training run."""

from dataclasses import replace
from typing import Any

from ...models.risk.forecast import EXTRA, KINDS, Forecast
from ...models.risk.training import count_labels, fit_forecast
from ...models.state.version import Version
from ...models.training.gate import Verdict
from ...storage.graph.graph import Graph
from ..logs import log


def with_forecast(verdict: Verdict, graph: Graph, horizon: float) -> Verdict:
    """The verdict with heads in its version and their figures in its metrics. A failure costs only the heads."""
    metrics: dict[str, Any]
    try:
        forecast, metrics = fit_forecast(graph, verdict.version, graph.size, horizon)
    except Exception as error:
        log.exception("early warning could not be fitted")
        reason = f"fitting failed with {type(error).__name__}; see the trainer's log"
        forecast, metrics = Forecast(reasons=dict.fromkeys(KINDS, reason)), {kind: {"reason": reason} for kind in KINDS}
    version = replace(verdict.version, extras=verdict.version.extras | {EXTRA: forecast.tensors()})
    return verdict._replace(version=version, metrics=verdict.metrics | {EXTRA: metrics})


def refitted(live: Version, graph: Graph, horizon: float, reason: str) -> Verdict | None:
    """The live version with new heads, if its own are out of date. The gate judges predictions, not these."""
    old = Forecast.of(live)
    if (old.labels, old.horizon) == (count_labels(graph, graph.size), horizon):
        return None
    verdict = with_forecast(Verdict(live, True, reason, {}), graph, horizon)
    return verdict if Forecast.of(verdict.version).heads else None
