"""Why an item was ranked where it was."""

from typing import NamedTuple

import numpy as np

from ...storage.compute.arrays import Doubles, Floats, Ints
from ...storage.compute.kernels import kernel
from ..signals import links
from ..signals.counts import Counts
from .columns import Column
from .desk import CANDIDATES, Desk
from .evidence import FAR, SOURCES, link_scale, own_share, support_needed
from .features import blend, log_totals
from .ranker import Query, Ranker

_PREFIXES = {
    "history": ("PAIR",),
    "transition": ("NEXT", "PREVIOUS"),
    "cooccurrence": ("AHEAD", "BEHIND"),
    "trending": ("ITEM",),
    "category": ("CATEGORY",),
    "jodie": ("JODIE", "TUNED"),
    "ctdne": ("CTDNE",),
    "encoder": ("ENCODER",),
}
_SIGNALS = {name: np.array([c for c in Column if c.name.startswith(starts)]) for name, starts in _PREFIXES.items()}
_BLENDED = 4  # the first signals, which `Column.BLEND` is made of
_PAST_ITEMS = 3


class Explanation(NamedTuple):
    signals: dict[str, float]  # what each adds to the log-odds over a typical candidate, largest first
    past_items: list[int]  # the items of the history that point to it most


def explain(ranker: Ranker, query: Query, items: Ints) -> list[Explanation]:
    """A signal's weight is the score lost when its features are replaced by their mean over the query's candidates."""
    count = ranker.lay_out(query._replace(candidates=None))
    typical = ranker.desk.features[:, : max(count, 1)].mean(axis=1, keepdims=True)
    explanations: dict[int, Explanation] = {}
    for chunk in np.split(items, range(CANDIDATES, len(items), CANDIDATES)):
        count = ranker.lay_out(query._replace(candidates=chunk))
        desk, pulls, parts = (
            ranker.desk,
            np.zeros((count, SOURCES), np.float32),
            np.zeros((_BLENDED, count), np.float32),
        )
        _trace(desk, ranker.state.signals.counts, pulls, parts)
        weights = _weigh(ranker, count, typical, parts).T.round(3).tolist()
        strongest = (-pulls).argsort(axis=1, kind="stable")[:, :_PAST_ITEMS]
        sources = np.where(np.take_along_axis(pulls, strongest, 1) > 0, desk.past["item"][strongest + 1], -1).tolist()
        for item, row, past in zip(desk.candidates[:count].tolist(), weights, sources, strict=True):
            signals = sorted(zip(_SIGNALS, row, strict=True), key=lambda pair: -pair[1])
            explanations[item] = Explanation({n: w for n, w in signals if w}, [each for each in past if each >= 0])
    return [explanations[item] for item in items.tolist()]


def _weigh(ranker: Ranker, count: int, typical: Floats, parts: Floats) -> Doubles:
    features, network = ranker.desk.features[:, :count], ranker.state.version.ranker
    actual, full, losses = features.copy(), ranker.score(network, count), []
    for columns in (*_SIGNALS.values(), np.array([Column.BLEND])):
        features[columns] = typical[columns]
        losses.append(full - ranker.score(network, count))
        features[:] = actual
    weights = np.array(losses[:-1], np.float64)
    weights[:_BLENDED] += losses[-1] * parts / np.maximum(parts.sum(axis=0), 1e-30)
    return weights


@kernel
def _trace(desk: Desk, counts: Counts, pulls: Floats, parts: Floats) -> None:
    """For each candidate, how hard each recent item pulls towards it, and each signal's part in its blend."""
    summary = desk.summary[0]
    for slot in range(summary["candidates"]):
        item = desk.candidates[slot]
        parts[0, slot], parts[1, slot], parts[2, slot], parts[3, slot] = blend(desk, slot, log_totals(counts))
        for row in range(1, min(summary["past"], SOURCES) + 1):
            source = desk.past[row]["item"]
            table, support = counts.items[source]["links"], support_needed(counts, source)
            linked = links.weight_of(counts.links, table, links.AHEAD, item, support)
            linked += 0.5 * links.weight_of(counts.links, table, links.BEHIND, item, support)
            linked *= link_scale(counts, source) * FAR**row
            pulls[slot, row - 1] = 1 + own_share(desk.past[row]) if source == item else min(linked, 1.0)
