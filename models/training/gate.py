"""Deciding whether a new version goes live, on recent events that neither it nor the live one was trained on."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ...storage.compute.arrays import Doubles
from ..evaluation.metrics import DEPTH, rank_of, reciprocal
from ..evaluation.queries import ask, at_own_time, likes_in
from ..progress import Progress
from ..ranking.pipeline import Ranker
from ..ranking.scorer import HAND_SET
from ..state.state import State
from ..state.version import Version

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
    incumbent = live or replace(state.version, ranker=HAND_SET)
    states = [state, State(state.shared, incumbent, start)]
    rankers = [Ranker(each) for each in states]
    edges = likes_in(graph, start, stop, EVENTS)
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
    return _compare(state.version, new, old) if live else _choose_first(state.version, incumbent, new, old)


def _figures(new: Doubles, old: Doubles) -> str:
    return f"MRR {new.mean():.4f} against {old.mean():.4f} on {len(new):,} events"


def _choose_first(learned: Version, hand_set: Version, new: Doubles, old: Doubles) -> Verdict:
    ours, theirs = float(new.mean()), float(old.mean())
    metrics = {"events": len(new), "mrr": max(ours, theirs), "learned_mrr": ours, "hand_set_mrr": theirs}
    version, outcome = (learned, "is in use") if ours >= theirs else (hand_set, "lost to the hand-set one")
    return Verdict(version, True, f"first version; the learned ranker {outcome}: {_figures(new, old)}", metrics)


def _compare(version: Version, new: Doubles, old: Doubles) -> Verdict:
    worse = significantly_worse(new - old)
    outcome = f"{'significantly' if worse else 'not significantly'} worse than"
    outcome = "at least as good as" if new.mean() >= old.mean() else outcome
    metrics = {"events": len(new), "mrr": float(new.mean()), "live_mrr": float(old.mean())}
    return Verdict(version, not worse, f"{outcome} the live version: {_figures(new, old)}", metrics)


def significantly_worse(differences: Doubles) -> bool:
    """A paired test on the mean."""
    if len(differences) < 2:
        return False
    return bool(differences.mean() < -_SIGNIFICANT * differences.std(ddof=1) / np.sqrt(len(differences)))
