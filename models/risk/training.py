"""Fitting both heads under a version whose embeddings are already trained."""

from typing import Any

import numpy as np

from ...storage.compute.arrays import Floats, Ints
from ...storage.graph.adjacency import Adjacency
from ...storage.graph.graph import Graph
from ..jodie.online import Rates
from ..jodie.state import JodieState, Trained
from ..state.version import Version
from .examples import Examples, NotEnoughError, labels_of, silences, state_changes
from .features import Histories, Moments
from .fitting import WeightedSample, figures, fit_head
from .forecast import KINDS, Forecast, Kind

REPLAYED = 1_500_000  # edges


def fit_forecast(
    graph: Graph, version: Version, stop: int, horizon: float, seed: int = 0
) -> tuple[Forecast, dict[str, Any]]:
    """From the first `stop` edges of a graph in time order. Also gives each kind's held-out figures, or reason."""
    histories, random = histories_of(graph, stop), np.random.default_rng(seed)
    marks = labels_of(histories, graph.labels, stop)
    forecast, drawn = Forecast(horizon=horizon, labels=count_labels(graph, stop)), dict[Kind, Examples]()
    for kind in KINDS:
        try:
            churn = kind == "churn"
            drawn[kind] = silences(histories, stop, horizon, random) if churn else state_changes(graph, marks, random)
        except NotEnoughError as error:
            forecast.reasons[kind] = str(error)
    metrics: dict[str, Any] = {kind: {"reason": reason} for kind, reason in forecast.reasons.items()}
    features = past_features(graph, version, histories, [examples.moments for examples in drawn.values()])
    for (kind, examples), rows in zip(drawn.items(), features, strict=True):
        earlier, later = (
            WeightedSample(rows[part], examples.outcomes[part], examples.weights[part])
            for part in (examples.earlier, examples.later)
        )
        forecast.heads[kind] = head = fit_head(earlier, later)
        metrics[kind] = figures(head.probabilities(later.features), later.outcomes, later.weights)
    return forecast, metrics


def count_labels(graph: Graph, stop: int) -> int:
    return int(np.count_nonzero(graph.edges.label[:stop] == 1)) + len(graph.labels)


def histories_of(graph: Graph, stop: int) -> Histories:
    edges, by_user, by_item = graph.edges, Adjacency(), Adjacency()
    for lists, nodes, count in ((by_user, edges.user, len(graph.users)), (by_item, edges.item, len(graph.items))):
        lists.reserve(count)
        lists.add(nodes, edges.time, 0, stop)
    return Histories(edges, by_user, by_item)


def past_features(graph: Graph, version: Version, histories: Histories, groups: list[Moments]) -> list[Floats]:
    """For each group, the features that a server would have had at its moments. One replay serves them all."""
    if not groups:
        return []
    wanted = np.unique(np.concatenate([moments.latest for moments in groups]))
    dynamics = JodieState.starting_at(version.jodie)
    frozen = version.conduct._replace(rates=Rates())  # this replay may skip edges, so it must not learn
    trained = version.trained._replace(conduct=frozen)
    dynamics.reserve(graph, trained)
    states = _states_after(dynamics, trained, histories, wanted)
    return [histories.features(m, states[wanted.searchsorted(m.latest)], dynamics.vectors, version) for m in groups]


def _states_after(dynamics: JodieState, trained: Trained, histories: Histories, wanted: Ints) -> Floats:
    """The user's dynamic vector just after each of these edges, which are sorted."""
    edges, states = histories.edges, np.empty((len(wanted), trained.weights.width), np.float32)
    if wanted[-1] >= REPLAYED:
        kept = _leading_up_to(histories, wanted, REPLAYED // len(wanted))
        edges, wanted = edges.take(kept), kept.searchsorted(wanted).astype(np.int32)
    for row, edge in enumerate(wanted.tolist()):
        dynamics.advance(trained, 0, edges, edge + 1)
        states[row] = dynamics.kept(edges.user[edge])
    return states


def _leading_up_to(histories: Histories, wanted: Ints, depth: int) -> Ints:
    """Each wanted edge with its user's previous ones, `depth` in all. The recurrence forgets what is older."""
    tails = []
    for edge, user in zip(wanted, histories.edges.user[wanted].tolist(), strict=True):
        history = histories.by_user.of(user)
        tails.append(history[: history.searchsorted(edge) + 1][-depth:])
    return np.unique(np.concatenate(tails))
