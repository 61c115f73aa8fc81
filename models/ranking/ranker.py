"""Answering a query from a state."""

from typing import NamedTuple

import numpy as np

from ...storage.catalogue.catalogue import Selection
from ...storage.compute.arrays import Bytes, Floats, Ints, grown
from ...storage.feedback import IGNORED, IMPRESSION, NEGATIVE
from ...storage.graph.graph import Edges
from ..history import positives
from ..signals.pairs import DISLIKED, SEEN, TYPE_BITS
from ..state.state import State
from . import evidence, stages
from .affinity import embeddings_of
from .candidates import Rules
from .desk import CANDIDATES, new_desk
from .encoder import Reading
from .network import Network, score

NO_ITEMS = np.zeros(0, np.int32)
_EVERYTHING = Selection(np.zeros(0, np.bool_), NO_ITEMS)
_UNSEEN = IGNORED, IMPRESSION


class Query(NamedTuple):
    """Users and items are graph rows."""

    user: int = -1
    at: float | None = None
    history: Edges | None = None  # events that are not stored, which follow the user's own, if there is a user
    selection: Selection | None = None
    excluded: Ints = NO_ITEMS
    exclude_seen: bool = False  # all that the user has met, unless only in impressions and ignored events
    seen_types: tuple[int, ...] = ()  # exclude what the user has met through these event types
    candidates: Ints | None = None


class Ranking(NamedTuple):
    """Best first."""

    items: Ints
    scores: Floats  # probabilities
    sources: Bytes


class Ranker:
    """Reads a state and never changes it. One ranker serves one thread."""

    def __init__(self, state: State) -> None:
        self.state, self.desk = state, new_desk()

    def rank(self, query: Query, count: int, network: Network | None = None) -> Ranking:
        """The best `count` items, or all that are eligible. A longer list always starts with the shorter one."""
        network = network or self.state.version.ranker
        if query.candidates is not None:
            chunks = np.split(query.candidates, range(CANDIDATES, len(query.candidates), CANDIDATES))
            rounds = [self._round(query._replace(candidates=chunk), network) for chunk in chunks]
            return _best(joined(rounds), count)
        ranking = _best(self._round(query, network), count)
        while 0 < len(ranking.items) < count:
            excluded = np.concatenate([query.excluded, ranking.items])
            more = _best(self._round(query._replace(excluded=excluded), network), count - len(ranking.items))
            if not len(more.items):
                break
            # Items that missed the first candidates go after them, and share the last one's probability.
            more = more._replace(scores=more.scores * ranking.scores[-1])
            ranking = joined([ranking, more])
        return ranking

    def _round(self, query: Query, network: Network) -> Ranking:
        count = self.lay_out(query)
        return Ranking(
            self.desk.candidates[:count].copy(), self.score(network, count), self.desk.sources[:count].copy()
        )

    def score(self, network: Network, count: int) -> Floats:
        """The logits of the candidates on the desk."""
        score(network, self.desk.features, count, self.desk.work, self.desk.scores)
        return self.desk.scores[0, :count] - self.desk.handicaps[:count]

    def lay_out(self, query: Query) -> int:
        """Put the query's candidates and their features on the desk. Returns how many there are."""
        state = self.state
        graph, version, counts = state.graph, state.version, state.signals.counts
        if len(self.desk.places) < len(graph.items):
            self.desk = self.desk._replace(places=grown(self.desk.places, len(graph.items)))
        desk, rules, embeddings = self.desk, self.rules(query), embeddings_of(state)
        stages.survey(desk, counts, rules, self._history(query), embeddings.trained)
        reading = version.networks.encoder and Reading(version.networks.encoder, desk, embeddings.vectors, counts)
        if reading and not rules.restricted:
            reading.propose(rules)
        vector = state.user_vector(query.user, query.history if embeddings.trained else None)
        count = stages.complete(desk, counts, rules, embeddings, vector, 0)
        if reading:
            reading.score()
        return count

    def rules(self, query: Query) -> Rules:
        graph, (passing, passers) = self.state.graph, query.selection or _EVERYTHING
        return Rules(
            listings=graph.catalogue.listings,
            status=graph.catalogue.status,
            items=len(graph.items),
            newest=graph.catalogue.newest,
            filtered=query.selection is not None,
            passing=passing,
            passers=passers,
            flags=self._flags(query),
            seen=self._seen_through_rare_types(query),
            excluded=self._excluded(query),
            restricted=query.candidates is not None,
            given=NO_ITEMS if query.candidates is None else query.candidates,
        )

    def _flags(self, query: Query) -> int:
        types = sum({1 << row for row in query.seen_types if row < TYPE_BITS})
        return types | SEEN * query.exclude_seen | DISLIKED * bool(self.state.signals.counts.totals[0]["negatives"])

    def _seen_through_rare_types(self, query: Query) -> Ints:
        """Types that have no bit in the pair table are looked for in the user's whole history."""
        rare = [row for row in query.seen_types if row >= TYPE_BITS]
        if not rare or query.user < 0:
            return NO_ITEMS
        edges, numbers = self.state.graph.edges, self.state.signals.by_user.of(query.user)
        return np.unique(edges.item[numbers[np.isin(edges.type[numbers], rare)]])

    def _history(self, query: Query) -> evidence.History:
        graph, signals = self.state.graph, self.state.signals
        edges, numbers = graph.edges, signals.by_user.of(query.user) if query.user >= 0 else NO_ITEMS
        slots = self.state.jodie.vectors.type_slots
        if query.history is not None:
            stored = numbers[-evidence.SCANNED :]
            stored = stored[positives(edges, slots, stored) | (edges.role[stored] == NEGATIVE)][
                -len(self.desk.sequence) :
            ]
            edges = edges.take(stored).followed_by(query.history)
            numbers = np.arange(len(edges.item), dtype=np.int32)
        return evidence.History(edges, numbers, slots, query.user, np.nan if query.at is None else float(query.at))

    def _excluded(self, query: Query) -> Ints:
        if query.history is None or not (query.exclude_seen or query.seen_types):
            return query.excluded
        seen = np.isin(query.history.type, query.seen_types) | query.exclude_seen & ~np.isin(
            query.history.role, _UNSEEN
        )
        return np.concatenate([query.excluded, query.history.item[seen]])


def joined(rankings: list[Ranking]) -> Ranking:
    return Ranking._make(map(np.concatenate, zip(*rankings, strict=True)))


def _best(ranking: Ranking, count: int) -> Ranking:
    """Sort by logit, and turn the logits into probabilities."""
    count = min(count, len(ranking.items))
    order, chances = np.empty(count, np.int32), np.empty(count, np.float32)
    stages.pick(ranking.scores, order, chances)
    return Ranking(ranking.items.take(order), chances, ranking.sources.take(order))
