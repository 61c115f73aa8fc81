"""Where items and users lie on a map of two dimensions. A few items are laid out, and all else is placed among them."""

from typing import NamedTuple

import numpy as np

from ...storage.compute.arrays import Floats, Ints, Mask
from ..ranking.pipeline import Ranker
from ..ranking.query import Query
from ..ranking.scorer import linear_weights, scorer_of
from ..state.state import State

LANDMARKS = 500
_NEAREST = 3  # landmarks, for an item that is not one
_PREDICTED = 5  # items, for a user
_MEMORY = 30  # events
_JODIE = scorer_of(linear_weights(jodie=1.0, item_slow=1.0))


class Projection(NamedTuple):
    items: Ints  # the landmarks' graph rows
    vectors: Floats
    points: Floats  # [landmarks, 2]


def vectors_of(state: State, items: Ints) -> Floats:
    """CTDNE's vectors, or before any training JODIE's. Of length 1, or 0 if the model has not seen the item."""
    vectors = state.jodie.vectors
    return state.version.statics.items[vectors.item_rows[items]] if state.version.embedded else vectors.items[items]


def on_the_map(state: State, items: Ints) -> Mask:
    return state.graph.catalogue.shown(items) & vectors_of(state, items).any(axis=1)


def place_items(projection: Projection, state: State, items: Ints) -> Floats:
    """A landmark is at its own point, and any other item between those of the landmarks most like it."""
    if not len(projection.items):
        return np.zeros((len(items), 2), np.float32)
    likeness = vectors_of(state, items) @ projection.vectors.T
    likeness[items[:, None] == projection.items] = np.float32(10)
    count = min(_NEAREST, len(projection.items))
    nearest = np.argpartition(-likeness, count - 1, axis=1)[:, :count]
    closeness = np.take_along_axis(likeness, nearest, axis=1)
    return _blend(projection.points[nearest], np.exp(20 * (closeness - closeness.max(axis=1, keepdims=True))))


def place_user(projection: Projection, ranker: Ranker, history: Ints) -> Floats | None:
    """Among the items that JODIE predicts after the edges `history`, or the ranker does if it works without JODIE.

    Past states are not kept, so the last edges are replayed for a new user, against the items as they are now.
    """
    state = ranker.state
    edges = state.graph.edges.take(history[-_MEMORY:])
    query = Query(at=float(edges.time[-1]), history=edges)
    ranking = ranker.rank(query, _PREDICTED, _JODIE if state.version.ranks_by_embeddings else None)
    known = on_the_map(state, ranking.items) & (ranking.scores > 0)
    return _blend(place_items(projection, state, ranking.items[known]), ranking.scores[known]) if known.any() else None


def _blend(points: Floats, weights: Floats) -> Floats:
    """The weighted mean of points [..., n, 2], given weights [..., n]."""
    return np.vecmat(weights / weights.sum(axis=-1, keepdims=True), points)
