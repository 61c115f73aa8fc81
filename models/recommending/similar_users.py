"""The users nearest to one, by the cosine of their static vectors, or of their dynamic ones where they have none."""

import numpy as np

from ...storage.compute.arrays import Floats, Ints
from ..state.state import State
from .proposals import best

EXACT = 4_096  # users, who are all compared. Beyond that, only those who share an item with the subject, and the latest
_ITEMS, _USERS_EACH = 16, 64  # a user's last items, and each one's last users
_SPARE = 256  # more than are asked for, to choose among where those are few


def similar_users(state: State, user: int, count: int) -> tuple[Ints, Floats]:
    graph, signals = state.graph, state.signals
    rows = np.arange(min(len(graph.users), EXACT + 1), dtype=np.int32)
    if len(rows) > EXACT:
        items = graph.edges.item[signals.by_user.of(user)[-_ITEMS:]].tolist()
        latest = np.arange(max(0, signals.applied - count - _SPARE), signals.applied)
        lists = [signals.by_item.of(item)[-_USERS_EACH:] for item in items]
        rows = np.unique(graph.edges.user[np.concatenate([*lists, latest])])
    rows = rows[(signals.by_user.spans["length"][rows] > 0) & (rows != user)]
    statics, static_rows = state.version.statics.users, state.jodie.vectors.user_rows
    if statics[static_rows[user]].any():
        scores = statics.take(static_rows[rows], axis=0) @ statics[static_rows[user]]
    else:
        scores = state.user_vectors(rows) @ state.user_vector(user)[0]
    order = np.sort(best(scores, count))
    order = order[(-scores[order]).argsort(kind="stable")]
    return rows[order], scores[order]
