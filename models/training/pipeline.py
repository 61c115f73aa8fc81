"""One training run, in which each stage learns from events that the stages before it have not seen.

    |-- embeddings --|- ranker -|
    |-- embeddings, going on ---|- ranker -|
    |-- embeddings, going on --------------|- gate -|

The ranker's examples come in up to three stretches, each featurized with embeddings fitted up to its start. A long
stream needs only one. A run that can go on from the live version keeps its ranker, and does only the last line.
"""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import torch

from ...storage.errors import ConflictError
from ...storage.feedback import canonical
from ...storage.graph.graph import Graph
from ...storage.ledger.ledger import Ledger
from ..content.term_vectors import fit_term_vectors
from ..evaluation.queries import likes_in
from ..graphnets.history.kinds import NO_NETWORKS, TrainingConfiguration
from ..progress import Progress, silent
from ..ranking.scorer import HAND_SET
from ..signals.signals import Signals
from ..state.shared import SharedState
from ..state.state import State
from ..state.version import RankerWeights, Version
from ..static_embeddings import rows_of
from . import gate, lineage, listwise
from .embeddings import Embedder
from .networks import NetworkFitter

FEWEST_EVENTS = 100
WINDOW = 3_000_000  # the latest events
_RANKER_SHARE, _STRETCH_SHARE, _GATE_SHARE = 0.6, 0.2, 0.04
_SHORTEST_STRETCH = 2_000


class TooFewEventsError(ConflictError):
    code = "too_few_events"


class _Run(NamedTuple):
    shared: SharedState
    embedder: Embedder
    fitter: NetworkFitter
    cuts: list[int]  # the edges at which each of the ranker's stretches starts, and then the gate's
    seed: int
    progress: Progress


def train(
    ledger: Ledger,
    stop: int,
    live: Version | None,
    *,
    embeddings: bool = True,
    afresh: bool = False,
    networks: TrainingConfiguration = NO_NETWORKS,
    seed: int = 0,
    progress: Progress = silent,
) -> gate.Verdict:
    """Train on the first `stop` edges of a graph in time order. Without `embeddings`, only the ranker is fitted."""
    summary = lineage.LogSummary(ledger, stop, networks)
    parent = live if live and not afresh and summary.allows_going_on_from(live) else None
    if stop > WINDOW:
        ledger, stop = Ledger(replace(ledger.graph, size=stop).in_time_order(WINDOW)), WINDOW
    graph, cuts = ledger.graph, _cuts(ledger.graph, stop)
    # The matrices are small, so torch's threads gain little, and they spin when a server has one of the cores.
    torch.set_num_threads(1)
    embedder = Embedder(graph, stop, networks.device, seed, parent)
    fitter = NetworkFitter(graph, networks, seed, progress, parent)
    run = _Run(SharedState(ledger, Signals(embedder.types)), embedder, fitter, cuts, seed, progress)
    version = _go_on(run, parent) if parent else _start_afresh(run, embeddings)
    shared = run.shared
    del run, embedder
    verdict = gate.judge(State(shared, version, cuts[-1]), live, cuts[-1], stop, progress)
    reason = f"{verdict.reason}; it goes on from the live one" if parent else verdict.reason
    return verdict._replace(version=summary.stamped(verdict.version, parent), reason=reason)


def _go_on(run: _Run, parent: Version) -> Version:
    version = _finished(run, run.embedder.fit(run.cuts[-1], run.progress, last=True))
    until = max(version.until, parent.until)
    version = replace(version, ranker=parent.ranker, goals=parent.goals, spares=parent.spares, until=until)
    return version if parent.ranks_by_embeddings else gate.with_spares(version, version.conduct.places)


def _start_afresh(run: _Run, embeddings: bool) -> Version:
    (shared, embedder, fitter, cuts, seed, progress), graph = run, run.shared.ledger.graph
    version = embedder.fit(cuts[0], progress) if embeddings else Version(types=embedder.types)
    goals, examples = listwise.goal_types(graph, cuts[0], cuts[-1]), []
    with ThreadPoolExecutor(1) as beside:
        for start, end in pairwise(cuts):
            state = State(shared, _with_terms(fitter.with_encoder(version, start), shared), start)
            refreshing = beside.submit(embedder.fit, end, silent, end == cuts[-1]) if embeddings else None
            share, within = 1 / (len(cuts) - 1), _within(progress, cuts, start, end)
            examples.append(listwise.collect(state, start, end, goals, share, seed, within))
            del state
            if end == cuts[-1]:
                full, plain = listwise.fit(examples, seed, progress)
            version = refreshing.result() if refreshing else version
    ranker, until = full.pop(-1, HAND_SET), float(graph.edges.time[cuts[-1] - 1])
    spares = _by_name(plain, graph) if embeddings and -1 in plain else {}
    return replace(_finished(run, version), ranker=ranker, goals=_by_name(full, graph), spares=spares, until=until)


def _finished(run: _Run, version: Version) -> Version:
    fitter, stop = run.fitter, run.cuts[-1]
    return _with_terms(fitter.with_sequencer(fitter.with_encoder(version, stop), stop), run.shared)


def _by_name(rankers: listwise.Rankers, graph: Graph) -> dict[str, RankerWeights]:
    return {canonical(graph.types.names[row]) if row >= 0 else "": weights for row, weights in rankers.items()}


def _with_terms(version: Version, shared: SharedState) -> Version:
    openings, digests = shared.content.openings, shared.ledger.graph.items.digests
    rows = rows_of(version.statics.item_digests, digests[: len(openings)])
    if not len(trained := np.flatnonzero(rows)):
        return version
    return replace(version, terms=fit_term_vectors(openings[trained], version.statics.tuned[rows[trained]]))


def _cuts(graph: Graph, stop: int) -> list[int]:
    targets = likes_in(graph, 0, stop, stop)
    if len(targets) < FEWEST_EVENTS:
        raise TooFewEventsError(f"training needs {FEWEST_EVENTS} events of a target type, and there are {len(targets)}")
    gate_start = len(targets) - min(int(len(targets) * _GATE_SHARE), gate.EVENTS)
    for_ranker = min(int(len(targets) * _RANKER_SHARE), listwise.EVENTS)
    stretches = max(1, round(for_ranker / max(len(targets) * _STRETCH_SHARE, _SHORTEST_STRETCH)))
    return targets[np.linspace(gate_start - for_ranker, gate_start, stretches + 1).astype(int)].tolist()


def _within(progress: Progress, cuts: list[int], start: int, end: int) -> Progress:
    """Reports one stretch as its part of them all."""
    return lambda stage, done: progress(stage, (start - cuts[0] + done * (end - start)) / (cuts[-1] - cuts[0]))
