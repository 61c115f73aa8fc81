"""The ranking pipeline: read the history, retrieve, featurize, score, apply the rules.

Each stage writes query buffers of its own, which later stages only read. They are reused, so a query allocates almost
nothing. Neighbouring stages share a kernel, since a call from Python costs as much as a stage.
"""

from typing import Protocol

import numpy as np

from ...storage.compute.arrays import Floats, Ints, Mask, Rows, grown
from ...storage.compute.kernels import query_kernel
from ..signals.counts import Counts
from ..state.state import State
from . import features, retrieval, rules
from .candidates import CANDIDATES, Retrieval, begin, is_eligible, new_candidates
from .content_model import ContentModel
from .encoder_model import EncoderModel
from .history_features import HistoryFeatures, UserEvents, new_history_features, read_history
from .jodie_model import JodieModel
from .query import NO_ITEMS, Query, eligibility_of, events_of, excluded_by
from .rules import Ranking
from .scorer import ROWS, Scorer, ScorerBuffers, new_buffers, score, scorer_of

_FIT = ROWS["content_recent"]


class UserModel(Protocol):
    """A trained model's part in a query. What moves with the stream, as JODIE's vectors do, advances in the state."""

    def retrieve(self, search: Retrieval, query: Query) -> None:
        """Encode the user, and add candidates unless the query brings its own."""

    def featurize(self, search: Retrieval, items: Ints) -> None:
        """Write the model's features of all the candidates, for the user that `retrieve` encoded."""


class Ranker:
    """Answers queries from a state, which it never changes. One ranker serves one version on one thread."""

    def __init__(self, state: State) -> None:
        self.state, self.scorer = state, scorer_of(state.version.ranker)
        self.history, self.candidates = new_history_features(), new_candidates()
        self.buffers, (self._signal_features, jodie_features, encoder_features, content_features) = new_buffers()
        self.jodie, self.content = JodieModel(state, jodie_features), ContentModel(state, content_features)
        self.goals = {name: scorer_of(weights) for name, weights in state.version.goals.items()}
        encoder = state.version.networks.encoder
        self._models: list[UserModel] = [EncoderModel(state, encoder, encoder_features)] if encoder else []
        self._models += [self.jodie] if state.version.ranks_by_embeddings else []
        self._places = state.version.conduct.places if self._models else 0
        self._models += [self.content] if _FIT in self.scorer.rows else []

    def rank(self, query: Query, count: int, scorer: Scorer | None = None) -> Ranking:
        """The best `count` items, or all that are eligible. A longer list always starts with the shorter one."""
        scorer = scorer or self.scorer
        if query.candidates is not None:
            return rules.top_k(self.scored(query, scorer), count)
        ranking = rules.top_k(self._round(query, scorer), count)
        while 0 < len(ranking.items) < count:
            rest = query._replace(excluded=np.concatenate([query.excluded, ranking.items]))
            more = rules.top_k(self._round(rest, scorer), count - len(ranking.items))
            if not len(more.items):
                break
            # Items that missed the first candidates go after them, and share the last one's probability.
            ranking = rules.joined([ranking, more._replace(scores=more.scores * ranking.scores[-1])])
        return ranking

    def explore(
        self, query: Query, count: int, temperature: float, random: np.random.Generator, scorer: Scorer | None = None
    ) -> Ranking:
        """Like `rank`, but the list is drawn at random from the candidates."""
        return rules.sample(self.rank(query, max(count, CANDIDATES), scorer), count, temperature, random)

    def scored(self, query: Query, scorer: Scorer | None = None) -> Ranking:
        """One round's candidates, or all that the query brings, with their logits. The next call may overwrite them."""
        if query.candidates is None:
            return self._round(query, scorer or self.scorer)
        rounds = (
            self._round(query._replace(candidates=chunk), scorer or self.scorer)
            for chunk in in_rounds(query.candidates)
        )
        return rules.joined([rules.joined([each]) for each in rounds])

    def eligible(self, query: Query, items: Ints) -> Mask:
        """Which of these items the query's filters and the user's dislikes let through. It reads the history."""
        mask, listings = np.empty(len(items), np.bool_), self.state.graph.catalogue.listings
        _read_and_check(self.search(query), events_of(self.state, query), listings, excluded_by(query), items, mask)
        return mask

    def _round(self, query: Query, scorer: Scorer) -> Ranking:
        """One set of candidates with their logits, unsorted, as views that the next round overwrites."""
        items = self.featurize(query)
        _score_and_handicap(scorer, self.buffers, self.history, self.state.signals.counts, items, query.promoted)
        return Ranking(items, self.buffers.logits[0, : len(items)], self.candidates.sources[: len(items)])

    def featurize(self, query: Query) -> Ints:
        """Retrieve the query's candidates, and return them. Column i of `buffers.features` then describes the ith."""
        state, search = self.state, self.search(query)
        listings, given = state.graph.catalogue.listings, NO_ITEMS if query.candidates is None else query.candidates
        _read_and_retrieve(search, events_of(state, query), listings, excluded_by(query), given, self._places)
        for model in self._models:
            model.retrieve(search, query)
        matches = query.selection.items if query.selection else None
        swept = (NO_ITEMS, len(state.graph.items)) if matches is None else (matches, 0)
        rest = retrieval.Inventory(listings, state.graph.catalogue.newest, *swept)
        items = self.candidates.items[: _fill_and_featurize(search, rest, self._signal_features)]
        for model in self._models:
            model.featurize(search, items)
        return items

    def search(self, query: Query) -> Retrieval:
        """What retrieval works with, in buffers that have room for every item of the graph."""
        if len(self.history.rows) < (items := len(self.state.graph.items)):
            self.history = self.history._replace(rows=grown(self.history.rows, items))
            self.candidates = self.candidates._replace(closed=grown(self.candidates.closed, len(self.history.rows)))
        return Retrieval(self.history, self.candidates, self.state.signals.counts, eligibility_of(self.state, query))


def in_rounds(items: Ints) -> list[Ints]:
    """Split items into as many as one round can score."""
    return np.split(items, range(CANDIDATES, len(items), CANDIDATES))


@query_kernel
def _read_and_retrieve(
    search: Retrieval, events: UserEvents, listings: Rows, excluded: Ints, given: Ints, places: int
) -> None:
    read_history(search.history, search.counts, listings, events)
    begin(search, excluded)
    retrieval.before_models(search, given, places)


@query_kernel
def _read_and_check(
    search: Retrieval, events: UserEvents, listings: Rows, excluded: Ints, items: Ints, mask: Mask
) -> None:
    read_history(search.history, search.counts, listings, events)
    begin(search, excluded)
    for place, item in enumerate(items):
        mask[place] = is_eligible(search, item)


@query_kernel
def _fill_and_featurize(search: Retrieval, inventory: retrieval.Inventory, out: Floats) -> int:
    retrieval.after_models(search, inventory)
    items = search.candidates.items[: search.candidates.tally[0]["count"]]
    features.featurize(search.history, search.counts, inventory.listings, items, out)
    return len(items)


@query_kernel
def _score_and_handicap(
    scorer: Scorer, buffers: ScorerBuffers, history: HistoryFeatures, counts: Counts, items: Ints, promoted: Mask
) -> None:
    score(scorer, buffers, len(items))
    rules.handicap(history, counts, items, buffers.features[_FIT], promoted, buffers.logits[0])
