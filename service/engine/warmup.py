"""Compiling the kernels, or loading them from their cache, before any request needs one."""

from functools import cache

import numpy as np

from ...models.ranking.encoder_model import take_unseen
from ...models.ranking.explanations import explain
from ...models.ranking.features import transform
from ...models.ranking.pipeline import Ranker
from ...models.ranking.query import Query
from ...models.ranking.scorer import scorer_of
from ...models.recommending.audience import audience
from ...models.recommending.lists import FIRST_PAGE, LIST_KINDS, Recommender, Rules
from ...models.recommending.proposals import Slot
from ...models.risk.forecast import live_features, live_moments
from ...models.state.state import State
from ...models.state.version import Version
from ...models.static_embeddings import no_static_embeddings
from ...storage.compute.arrays import read_only
from ...storage.log.records import Events, Item, Items, Merge
from ...storage.log.store import Position


@cache
def compile_kernels() -> None:
    """Runs a tiny stream through every path that serves."""
    state = State(version=Version(statics=no_static_embeddings()._replace(item_digests=np.zeros(1, np.int64))))
    state.shared.apply(
        Position(), Events(["a", "b", "a"], ["x", "y", "y"], np.array([1.0, 2.0, 0.0]), keys=np.arange(3))
    )
    state.shared.apply(Position(), Merge("b", "a", 3.0))
    state.shared.apply(Position(), Items([Item("x", "word")]))
    state.advance()
    ranker, first = Ranker(state), np.zeros(1, np.int32)
    ranker.rank(Query(0, history=state.graph.edges.take(slice(1)), excluded=first), 2)
    take_unseen(ranker.search(Query()), first)  # these two as a sequence encoder calls them
    transform(ranker.buffers.features, read_only(np.zeros(0, np.float32)), 0)
    explain(ranker, Query(0), first)
    recommender = Recommender(ranker)
    for kind in LIST_KINDS:
        slot = Slot(Query(0, history=state.graph.edges.take(slice(1))), first, 2)
        recommender.with_reasons(recommender.fill(slot, Rules(kind, explore=0.5), FIRST_PAGE))
    audience(ranker, 0, 1)
    state.projected_user(0, 3.0)
    live_features(state, live_moments(state, first, 3.0))


def with_networks_loaded(version: Version) -> Version:
    """Imports torch if the version needs it, on the caller's thread, so that no request has to.

    Raises `FormatError` if the version reads a feature that this release does not have.
    """
    _ = [*map(scorer_of, (version.ranker, *version.goals.values()))], version.networks
    return version
