"""The users likeliest to want an item: those who lately chose it, items like it, or items bought with it."""

import numpy as np

from ...storage.compute.arrays import Doubles, Floats, Ints
from ...storage.compute.kernels import kernel
from ...storage.feedback import CONTEXT
from ..content.index import Postings
from ..ranking.pipeline import Ranker
from ..ranking.query import Query
from ..signals import pairs
from ..signals.counts import Counts, holder_of
from .proposals import Slot, best
from .repurchase import is_done_with
from .similar import similar_to
from .together import together

_RELATED, _EVENTS = 40, 2_000  # items of each relation, and the last events of each
_HALF_LIFE = 0.1  # of the stream's events


def audience(ranker: Ranker, item: int, count: int) -> tuple[Ints, Floats]:
    """Users and their scores, best first. Left out are those who dislike the item, or have it and are done with it."""
    state, graph = ranker.state, ranker.state.graph
    related, weights = [np.array([item], np.int32)], [np.array([2.0])]
    for found in similar_to(ranker, Query(), item), together(ranker, Slot(Query(), related[0], 0)):
        liked_others = (state.signals.counts.items["people"][found.items] > 0) & (found.items != item)
        top = best(found.scores * liked_others, _RELATED)
        related.append(found.items[top])
        weights.append((found.scores[top] / found.scores[top].max(initial=1e-9)) ** 2 / 2)
    lists = [state.signals.by_item.of(each)[-_EVENTS:] for each in np.concatenate(related).tolist()]
    edges, sources = np.concatenate(lists), np.repeat(np.arange(len(lists)), list(map(len, lists)))
    fades = 1 / (1 + (state.signals.applied - edges) / (_HALF_LIFE * state.signals.applied + 1))
    users = graph.edges.user[edges]
    users = graph.owners()[users] if graph.merged_into or graph.gone else users
    liked = np.flatnonzero((graph.edges.role[edges] <= CONTEXT) & (users >= 0))
    keys, pair = np.unique(users[liked].astype(np.int64) * len(lists) + sources[liked], return_inverse=True)
    users, sources = (keys // len(lists)).astype(np.int32), keys % len(lists)
    strengths = np.sqrt(np.bincount(pair, fades[liked] ** 2, len(keys))) * np.concatenate(weights)[sources]
    _clear_unwilling(state.signals.counts, state.postings, item, users, np.concatenate(related)[sources], strengths)
    users, person = np.unique(users, return_inverse=True)
    scores = np.bincount(person, strengths, len(users)).astype(np.float32)
    order = (-scores).argsort(kind="stable")[: min(count, np.count_nonzero(scores))]
    return users[order], scores[order] / (1 + scores[order])


@kernel
def _clear_unwilling(
    counts: Counts, postings: Postings, item: int, users: Ints, chosen: Ints, strengths: Doubles
) -> None:
    """Each row is a user and an item that they have `chosen`."""
    for row, user in enumerate(users):
        holder = holder_of(counts, user)
        facts = pairs.facts_of(counts.pairs, holder, item) | pairs.facts_of(counts.pairs, holder, chosen[row])
        strengths[row] *= not (facts & pairs.DISLIKED or is_done_with(counts, postings, user, item))
