"""Deciding what goes live, on recent events that neither the new version nor the live one was trained on."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ...storage.compute.arrays import Doubles, Ints
from ..evaluation.metrics import DEPTH, rank_of, reciprocal, standard_error
from ..evaluation.queries import ask, at_own_time, likes_in
from ..progress import Progress
from ..ranking.pipeline import Ranker
from ..ranking.scorer import HAND_SET
from ..state.state import State
from ..state.version import Version

EVENTS = 4_000
_SIGNIFICANT = 2.33  # standard errors: one-sided, 1%
_DOUBTFUL = 0.5  # standard errors by which the embeddings may trail. Leaving them out costs less than a wrong rejection


class Verdict(NamedTuple):
    version: Version
    passed: bool
    reason: str
    metrics: dict[str, Any]


def with_spares(version: Version, places: int) -> Version:
    """The version with its rankers and its spares exchanged, and so many `places` for the models' candidates."""
    goals, spares = dict(version.spares), version.goals | {"": version.ranker or HAND_SET}
    conduct = version.conduct._replace(places=places)
    return replace(version, ranker=goals.pop(""), goals=goals, spares=spares, conduct=conduct)


def judge(state: State, live: Version | None, start: int, stop: int, progress: Progress) -> Verdict:
    """`state` is under the new version, and has seen at most `start` edges. If embeddings hurt, spares take over."""
    graph, version = state.graph, state.version
    plain = with_spares(version, 0) if version.spares else None
    state.advance(start)
    states = {"new": state} | ({"plain": replace(state, version=plain)} if plain else {})
    states["old"] = (
        State(state.shared, live, start) if live else replace(state, version=replace(version, ranker=HAND_SET))
    )
    edges = likes_in(graph, start, stop, EVENTS)
    scores, users = _reciprocal_ranks(states, edges, progress), graph.edges.user[edges]
    new, notes, metrics = scores["new"], [], {}
    if plain and len(edges):
        metrics = {"with_embeddings_mrr": float(new.mean()), "no_embeddings_mrr": float(scores["plain"].mean())}
        if significantly_worse(new - scores["plain"], users, _DOUBTFUL):
            notes = [f"the embeddings are left out of the ranking, since they gave {_figures(new, scores['plain'])}"]
            version, new = plain, scores["plain"]
    unseen = graph.edges.time[edges] >= (live.until if live else -np.inf)
    if not unseen.any():
        verdict = Verdict(version, True, "no recent events were unseen by both versions", {"events": 0})
    elif live:
        verdict = _compare(version, new[unseen], scores["old"][unseen], users[unseen])
    else:
        verdict = _choose_first(version, replace(version, ranker=HAND_SET), new, scores["old"])
    return verdict._replace(reason="; ".join([verdict.reason, *notes]), metrics=verdict.metrics | metrics)


def _reciprocal_ranks(states: dict[str, State], edges: Ints, progress: Progress) -> dict[str, Doubles]:
    rankers, ranks = [Ranker(each) for each in states.values()], np.zeros((len(edges), len(states)))
    for number, (_, query, item) in enumerate(ask(list(states.values()), at_own_time(edges))):
        ranks[number] = [rank_of(item, ranker.rank(query, DEPTH).items) for ranker in rankers]
        if number % 200 == 0:
            progress("Gate", number / len(edges))
    progress("Gate", 1.0)
    return dict(zip(states, reciprocal(ranks).T, strict=True))


def _figures(new: Doubles, old: Doubles) -> str:
    return f"MRR {new.mean():.4f} against {old.mean():.4f} on {len(new):,} events"


def _choose_first(learned: Version, hand_set: Version, new: Doubles, old: Doubles) -> Verdict:
    ours, theirs = float(new.mean()), float(old.mean())
    metrics = {"events": len(new), "mrr": max(ours, theirs), "learned_mrr": ours, "hand_set_mrr": theirs}
    version, outcome = (learned, "is in use") if ours >= theirs else (hand_set, "lost to the hand-set one")
    return Verdict(version, True, f"first version; the learned ranker {outcome}: {_figures(new, old)}", metrics)


def _compare(version: Version, new: Doubles, old: Doubles, users: Ints) -> Verdict:
    worse = significantly_worse(new - old, users)
    outcome = f"{'significantly' if worse else 'not significantly'} worse than"
    outcome = "at least as good as" if new.mean() >= old.mean() else outcome
    metrics = {"events": len(new), "mrr": float(new.mean()), "live_mrr": float(old.mean())}
    return Verdict(version, not worse, f"{outcome} the live version: {_figures(new, old)}", metrics)


def significantly_worse(differences: Doubles, users: Ints, errors: float = _SIGNIFICANT) -> bool:
    """A paired test on the mean, with errors clustered by user. One user's events alone prove nothing."""
    return bool(differences.mean() < -errors * standard_error(differences, users))
