"""The steps of a query, in as few kernels as possible: a call from Python costs as much as a step."""

import numpy as np

from ...storage.compute.arrays import Floats, Ints
from ...storage.compute.kernels import kernel
from ..signals.counts import Counts
from . import affinity, candidates, evidence, features
from .columns import Source
from .desk import Desk

# How far the candidates are filled before the embeddings' turn, and before trending's.
_COUNTED, _PERSONAL = 168, 224


@kernel
def survey(desk: Desk, counts: Counts, rules: candidates.Rules, history: evidence.History, embedded: bool) -> None:
    """Read the history, and take the candidates that it leads to."""
    evidence.gather(desk, counts, rules.listings, history)
    candidates.rule_out(desk, rules.excluded)
    if rules.restricted:
        candidates.from_list(desk, rules, counts.pairs, rules.given, Source.REQUEST.value)
    else:
        candidates.from_evidence(desk, rules, counts.pairs, _COUNTED if embedded else _PERSONAL)


@kernel
def complete(
    desk: Desk, counts: Counts, rules: candidates.Rules, embeddings: affinity.Embeddings, states: Floats, state: int
) -> int:
    """Take the other candidates, and describe them all. Returns their number."""
    if embeddings.trained:
        affinity.aim(desk, embeddings, states, state)
        up_to = 0 if rules.restricted else _PERSONAL
        candidates.from_embeddings(desk, rules, counts, embeddings.vectors, embeddings.neighbours, up_to)
    if not rules.restricted:
        candidates.from_trends(desk, rules, counts)
    features.describe(desk, counts, rules.listings)
    if embeddings.trained:
        affinity.compare(desk, embeddings)
    return desk.summary[0]["candidates"]


@kernel
def pick(logits: Floats, order: Ints, chances: Floats) -> None:
    """Fill `order` with the places of the highest logits, the earlier one first in a tie, and `chances` by softmax."""
    for place in range(len(logits)):
        slot = min(place, len(order))
        while slot and logits[order[slot - 1]] < logits[place]:
            if slot < len(order):
                order[slot] = order[slot - 1]
            slot -= 1
        if slot < len(order):
            order[slot] = place
    total = np.float32(0)
    for logit in logits:
        total += np.exp(logit - logits[order[0]])
    for slot in range(len(order)):
        chances[slot] = np.exp(logits[order[slot]] - logits[order[0]]) / total
