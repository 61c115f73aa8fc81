"""One training run. The stream is cut in three, so that each stage is judged on events that it has not seen.

|-------- embeddings --------|-- ranker --|- gate -|
|-------- embeddings again, going on -----|
"""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import torch

from ...storage.errors import ConflictError
from ...storage.ledger import Ledger
from ..graphnets.fitting import NetworkFitter
from ..graphnets.kinds import NO_NETWORKS, Wanted
from ..progress import Progress, silent
from ..questions import targets_in
from ..ranking.network import hand_set_network
from ..state import State
from ..version import Version
from . import gate, listwise
from .embeddings import Embedder

FEWEST_EVENTS = 100
_RANKER_SHARE, _GATE_SHARE = 0.3, 0.04
_REFRESH = 0.4  # of the effort of the first fit


class TooFewEventsError(ConflictError):
    code = "too_few_events"


def train(
    ledger: Ledger,
    stop: int,
    live: Version | None,
    *,
    embeddings: bool = True,
    networks: Wanted = NO_NETWORKS,
    seed: int = 0,
    progress: Progress = silent,
) -> gate.Verdict:
    """Train on the first `stop` edges of a graph in time order. Without `embeddings`, only the ranker is fitted."""
    graph = ledger.graph
    targets = targets_in(graph, 0, stop, stop)
    if len(targets) < FEWEST_EVENTS:
        raise TooFewEventsError(f"training needs {FEWEST_EVENTS} events of a target type, and there are {len(targets)}")
    for_gate = min(int(len(targets) * _GATE_SHARE), gate.EVENTS)
    for_ranker = min(int(len(targets) * _RANKER_SHARE), listwise.EVENTS)
    ranker_start, gate_start = int(targets[-for_gate - for_ranker]), int(targets[-for_gate])

    # The matrices are small, so torch's threads gain little, and they spin when a server has one of the cores.
    torch.set_num_threads(1)
    embedder, fitter = Embedder(graph, stop, seed), NetworkFitter(graph, networks, seed, progress)
    version = embedder.fit(ranker_start, 1.0, progress) if embeddings else Version(types=embedder.types)
    state = State(ledger, fitter.with_encoder(version, ranker_start))
    with ThreadPoolExecutor(1) as beside:
        refreshing = beside.submit(embedder.fit, gate_start, _REFRESH, silent) if embeddings else None
        lists = listwise.collect(state, ranker_start, gate_start, seed, progress)
        signals = state.signals
        del state, embedder
        ranker = listwise.fit(lists, seed, progress) or hand_set_network()
        del lists
        if refreshing:
            progress("Embeddings, again", 0.0)
            version = refreshing.result()
    version = fitter.with_sequencer(fitter.with_encoder(version, gate_start), gate_start)
    version = replace(version, ranker=ranker, until=float(graph.edges.time[gate_start - 1]))
    return gate.judge(State(ledger, version, signals=signals), live, gate_start, stop, progress)
