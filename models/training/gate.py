"""Deciding whether a new version goes live, on recent events that neither it nor the live one was trained on."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ...storage.arrays import Doubles
from ..evaluation.metrics import DEPTH, rank_of, reciprocal
from ..progress import Progress
from ..questions import ask, at_own_time, targets_in
from ..ranking.network import hand_set_network
from ..ranking.ranker import Ranker
from ..state import State
from ..version import Version

EVENTS = 4_000
_SIGNIFICANT = 2.33  # standard errors: one-sided, 1%


class Verdict(NamedTuple):
    version: Version
    passed: bool
    reason: str
    metrics: dict[str, Any]


def judge(state: State, live: Version | None, start: int, stop: int, progress: Progress) -> Verdict:
    """`state` is under the new version and has seen at most `start` edges."""
    graph = state.graph
    rival = live or replace(state.version, ranker=hand_set_network())
    states = [state, State(state.ledger, rival, signals=state.signals)]
    rankers = [Ranker(each) for each in states]
    edges = targets_in(graph, start, stop, EVENTS)
    if live:
        edges = edges[graph.edges.time[edges] >= live.until]
    ranks = np.zeros((len(edges), 2))
    for number, (_, query, item) in enumerate(ask(states, at_own_time(edges))):
        ranks[number] = [rank_of(item, ranker.rank(query, DEPTH).items) for ranker in rankers]
        if number % 200 == 0:
            progress("Gate", number / len(edges))
    progress("Gate", 1.0)
    if not len(edges):
        return Verdict(state.version, True, "no recent events were unseen by both versions", {"events": 0})

    new, old = reciprocal(ranks).T
    metrics = {"events": len(edges), "mrr": float(new.mean())}
    figures = f"MRR {new.mean():.4f} against {old.mean():.4f} on {len(edges):,} events"
    if live is None:
        metrics |= {"mrr": float(max(new.mean(), old.mean())), "learned_mrr": new.mean(), "hand_set_mrr": old.mean()}
        metrics = {name: value if name == "events" else float(value) for name, value in metrics.items()}
        if new.mean() < old.mean():
            return Verdict(
                rival, True, f"first version; the learned ranker lost to the hand-set one: {figures}", metrics
            )
        return Verdict(state.version, True, f"first version; the learned ranker is in use: {figures}", metrics)
    worse = significantly_worse(new - old)
    reason = f"{'significantly' if worse else 'not significantly'} worse than the live version: {figures}"
    if new.mean() >= old.mean():
        reason = f"at least as good as the live version: {figures}"
    return Verdict(state.version, not worse, reason, metrics | {"live_mrr": float(old.mean())})


def significantly_worse(differences: Doubles) -> bool:
    """A paired test on the mean."""
    if len(differences) < 2:
        return False
    return bool(differences.mean() < -_SIGNIFICANT * differences.std(ddof=1) / np.sqrt(len(differences)))
