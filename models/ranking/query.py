"""A query, and its translation into the arrays that the kernels read."""

from typing import NamedTuple

import numpy as np

from ...storage import limits
from ...storage.catalogue.catalogue import Selection
from ...storage.compute.arrays import Ints, Mask
from ...storage.feedback import IGNORED, IMPRESSION, NEGATIVE
from ...storage.graph.graph import Edges
from ..history import positives
from ..signals.pairs import SEEN, TYPE_BITS
from ..state.state import State
from .candidates import Eligibility
from .history_features import SCANNED, UserEvents

NO_ITEMS = np.zeros(0, np.int32)
_EVERYTHING = Selection(np.zeros(0, np.bool_), NO_ITEMS)


class Query(NamedTuple):
    """Users and items are graph rows."""

    user: int = -1
    at: float | None = None
    history: Edges | None = None  # events that are not stored, which follow the user's own, if there is a user
    selection: Selection | None = None
    excluded: Ints = NO_ITEMS
    exclude_seen: bool = False  # all that the user has met, unless only in impressions and ignored events
    seen_types: tuple[int, ...] = ()  # exclude what the user has met through these event types
    candidates: Ints | None = None  # rank these and no others
    promoted: Mask = np.zeros(0, np.bool_)  # by graph row, the items that need no likes to be ranked with the others


def events_of(state: State, query: Query) -> UserEvents:
    edges, slots = state.graph.edges, state.jodie.vectors.type_slots
    numbers = state.signals.by_user.of(query.user) if query.user >= 0 else NO_ITEMS
    if query.history is not None:
        stored = numbers[-SCANNED:]
        stored = stored[positives(edges, slots, stored) | (edges.role[stored] == NEGATIVE)]
        edges = edges.take(stored[-limits.HISTORY :]).followed_by(query.history)
        numbers = np.arange(len(edges.item), dtype=np.int32)
    return UserEvents(
        edges, numbers, slots, state.signals.intents, int(query.user), np.nan if query.at is None else float(query.at)
    )


def eligibility_of(state: State, query: Query) -> Eligibility:
    flags, seen = SEEN * query.exclude_seen, NO_ITEMS
    if query.seen_types:
        flags |= sum({1 << row for row in query.seen_types if row < TYPE_BITS})
        seen = _seen_through_rare_types(state, query)
    passing = (query.selection or _EVERYTHING).mask
    restricted, filtered = query.candidates is not None, query.selection is not None
    return Eligibility(state.graph.catalogue.status, restricted, filtered, passing, flags, seen)


def _seen_through_rare_types(state: State, query: Query) -> Ints:
    """Types that have no bit in the pair table are looked for in the user's whole history."""
    rare = [row for row in query.seen_types if row >= TYPE_BITS]
    if not rare or query.user < 0:
        return NO_ITEMS
    edges, numbers = state.graph.edges, state.signals.by_user.of(query.user)
    return np.unique(edges.item[numbers[np.isin(edges.type[numbers], rare)]])


def excluded_by(query: Query) -> Ints:
    """The items that the query excludes by name, or as seen in its own unstored events."""
    if query.history is None or not (query.exclude_seen or query.seen_types):
        return query.excluded
    seen = query.exclude_seen & ~np.isin(query.history.role, (IGNORED, IMPRESSION))
    return np.concatenate([query.excluded, query.history.item[seen | np.isin(query.history.type, query.seen_types)]])
