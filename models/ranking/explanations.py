"""Why an item was ranked where it was."""

from typing import NamedTuple

import numpy as np

from ...storage.compute.arrays import Doubles, Floats, Ints
from ...storage.compute.kernels import kernel
from ..signals import links
from ..signals.counts import Counts
from .features import heuristic_parts, log_totals
from .history_features import FAR, RECENT_ITEMS, HistoryFeatures, link_share, repeat_share, support_needed
from .pipeline import Ranker, in_rounds
from .query import Query
from .scorer import FEATURES, ROWS, score

_PARTS = "history", "transition", "cooccurrence", "trending"  # the groups of `heuristic_parts`
_GROUPS = {
    group: np.array([ROWS[name] for name, feature in FEATURES.items() if feature.group == group])
    for group in (*_PARTS, *(feature.group for feature in FEATURES.values() if feature.group))
}
_PAST_ITEMS = 3
_BEFORE = 0.5  # the pull of an item that the candidate occurs before, beside one that it occurs after


class Explanation(NamedTuple):
    signals: dict[str, float]  # what each group adds to the log-odds over a typical candidate, largest first
    past_items: list[int]  # the items of the history that point to it most


def explain(ranker: Ranker, query: Query, items: Ints) -> list[Explanation]:
    """A group's weight is the score lost when its features are replaced by their mean over the query's candidates."""
    count, features = len(ranker.featurize(query._replace(candidates=None))), ranker.buffers.features
    typical = features[:, : max(count, 1)].mean(axis=1, keepdims=True)
    explanations: dict[int, Explanation] = {}
    for chunk in in_rounds(items):
        found, history = ranker.featurize(query._replace(candidates=chunk)), ranker.history
        pulls, parts = np.zeros((len(found), RECENT_ITEMS), np.float32), np.zeros((len(_PARTS), len(found)), np.float32)
        _trace(history, ranker.state.signals.counts, found, features, pulls, parts)
        weights = _weigh(ranker, len(found), typical, parts).T.round(3).tolist()
        strongest = (-pulls).argsort(axis=1, kind="stable")[:, :_PAST_ITEMS]
        cited = np.where(np.take_along_axis(pulls, strongest, 1) > 0, history.past["item"][strongest + 1], -1).tolist()
        for item, row, past in zip(found.tolist(), weights, cited, strict=True):
            signals = sorted(zip(_GROUPS, row, strict=True), key=lambda pair: -pair[1])
            explanations[item] = Explanation({n: w for n, w in signals if w}, [each for each in past if each >= 0])
    return [explanations[item] for item in items.tolist()]


def _weigh(ranker: Ranker, count: int, typical: Floats, parts: Floats) -> Doubles:
    """[groups, candidates]. What the heuristic score adds is divided among the groups of its parts."""
    features, logits = ranker.buffers.features[:, :count], ranker.buffers.logits[0, :count]
    score(ranker.scorer, ranker.buffers, count)
    actual, full, losses = features.copy(), logits.copy(), []
    for rows in (*_GROUPS.values(), np.array([ROWS["heuristic_score"]])):
        features[rows] = typical[rows]
        score(ranker.scorer, ranker.buffers, count)
        losses.append(full - logits)
        features[:] = actual
    weights = np.array(losses[:-1], np.float64)
    weights[: len(_PARTS)] += losses[-1] * parts / np.maximum(parts.sum(axis=0), 1e-30)
    return weights


@kernel
def _trace(
    history: HistoryFeatures, counts: Counts, items: Ints, features: Floats, pulls: Floats, parts: Floats
) -> None:
    """For each candidate, how hard each recent item pulls towards it, and the parts of its heuristic score."""
    for slot, item in enumerate(items):
        for part, share in enumerate(heuristic_parts(history, item, features, slot, log_totals(counts))):
            parts[part, slot] = share
        for back in range(1, min(history.summary[0]["distinct"], RECENT_ITEMS) + 1):
            source, support = history.past[back]["item"], support_needed(counts, history.past[back]["item"])
            linked = link_share(counts, source, links.OCCURS_AFTER, item, support)
            linked = (linked + _BEFORE * link_share(counts, source, links.OCCURS_BEFORE, item, support)) * FAR**back
            pulls[slot, back - 1] = 1 + repeat_share(history.past[back]) if source == item else min(linked, 1.0)
