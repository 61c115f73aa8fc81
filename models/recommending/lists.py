"""Filling one list: a kind proposes items, and boosts, caps, pins and exploration decide on the places."""

from collections.abc import Iterator
from itertools import islice
from typing import Literal, NamedTuple, get_args

import numpy as np
from numpy.typing import NDArray

from ...storage.catalogue.catalogue import Selection
from ...storage.compute.arrays import Floats, Ints
from ...storage.graph.graph import Graph
from ..ranking.pipeline import Ranker
from ..ranking.retrieval import RetrievalSource
from ..ranking.rules import Ranking
from ..ranking.scorer import TRENDING
from .caps import Caps, Places
from .novelty import Arrivals, explored, new
from .proposals import Proposals, Slot
from .reasons import personal_reasons
from .repurchase import buy_again, without_done
from .similar import similar
from .together import together

ListKind = Literal["for-you", "similar", "together", "buy-again", "trending", "new"]
LIST_KINDS: tuple[ListKind, ...] = get_args(ListKind)
EXPLORED = 0.1  # of the places of `for-you`, by default

_SOURCES = [source.name.lower() for source in RetrievalSource]
_IMPERSONAL = {"trending": "trending", "catalogue": "new"}  # reasons by source, where no past item is behind an entry
_ROUNDS = 8  # and one more for each hundred items shown before. After those, a round that places nothing is the last
_SPARE = 6  # items drawn for exploration, in case the first ones are in the list or over a cap
_GOLDEN = 0.618_033_988_75


class Boost(NamedTuple):
    factors: Floats  # by graph row
    favoured: Selection  # the eligible items that gain on others


class Rules(NamedTuple):
    """The rules that work on a list as a whole. Filters are a part of the query."""

    kind: ListKind
    boost: Boost | None = None
    caps: Caps | None = None
    explore: float = 0.0


class ListPage(NamedTuple):
    """What one page of a list adds to the rules."""

    pins: dict[int, int]  # the item for a place of this page, from 0
    shown: frozenset[int]  # `short_digests` of the items on earlier pages
    seed: int


FIRST_PAGE = ListPage({}, frozenset(), 0)


class ListEntry(NamedTuple):
    item: int
    score: float
    source: str
    reason: str = ""  # a code of `REASONS`. Empty for a personal one, which is looked for last
    cited: int = -1


def short_digests(graph: Graph, items: Ints | list[int]) -> NDArray[np.uint32]:
    """Unlike rows, they mean the same on every server and after a rebuild."""
    return graph.items.digests.take(items).astype(np.uint32)


class Recommender:
    """Like its ranker, it serves one version on one thread, and changes no state."""

    def __init__(self, ranker: Ranker) -> None:
        self.ranker, self._arrivals = ranker, Arrivals(ranker.state)

    def fill(self, slot: Slot, rules: Rules, page: ListPage) -> list[ListEntry]:
        """`slot.size` entries, or as many as there are. Scores never rise along the list."""
        places = Places(rules.caps)
        placed = {place: ListEntry(item, 0.0, "pin", "pinned") for place, item in page.pins.items()}
        for item in page.pins.values():
            places.take(item)
        reserved = [place for place in _explored_places(slot.size, rules.explore, page) if place not in placed]
        best_first = self._best_first(slot, rules, page, places)
        entries = list(islice(best_first, slot.size - len(placed) - len(reserved)))
        if reserved:
            drawn = filter(places.has_room_for, self._explored(slot, rules, page, len(reserved), bool(entries)))
            for place, item in zip(reserved, drawn, strict=False):
                places.take(item)
                placed[place] = ListEntry(item, 0.0, "explore")
            entries += islice(best_first, slot.size - len(placed) - len(entries))
        for place in sorted(placed):
            neighbours = entries[place : place + 1] or entries[-1:]
            entries.insert(place, placed[place]._replace(score=neighbours[0].score if neighbours else 1.0))
        return entries

    def with_reasons(self, entries: list[ListEntry]) -> list[ListEntry]:
        """For the list that was filled last."""
        if personal := [place for place, entry in enumerate(entries) if not entry.reason]:
            reasons = personal_reasons(self.ranker, [entries[place].item for place in personal])
            for place, (code, cited) in zip(personal, reasons, strict=True):
                item, score, source, *_ = entries[place]
                entries[place] = ListEntry(
                    item, score, source, code if cited >= 0 else _IMPERSONAL.get(source, code), cited
                )
        return entries

    def _explored(self, slot: Slot, rules: Rules, page: ListPage, count: int, has_read: bool) -> list[int]:
        if not has_read:
            self.ranker.scored(slot.query)
        items = explored(self.ranker, slot.query, self._arrivals, count + _SPARE + len(page.shown), page.seed)
        if rules.boost:
            items = [item for item in items if rules.boost.factors[item] >= 1]
        if page.shown:
            keys = short_digests(self.ranker.state.graph, items).tolist()
            items = [item for item, key in zip(items, keys, strict=True) if key not in page.shown]
        return items

    def _best_first(self, slot: Slot, rules: Rules, page: ListPage, places: Places) -> Iterator[ListEntry]:
        """Each entry has taken its place. A further round leaves out earlier ones' items, and groups that are full."""
        kind, ceiling, patience = rules.kind, np.inf, _ROUNDS + len(page.shown) // 100
        source, reason = _LABELS[kind]
        while patience:
            patience -= 1
            items, scores, cited, sources = self._boosted(slot, rules)
            if not len(items):
                return
            if page.shown:
                scores[np.isin(short_digests(self.ranker.state.graph, items), list(page.shown))] = 0
            scale = 1.0 if sources is None else 1 / (float(scores.sum()) or 1)  # gives chances among the candidates
            if ceiling < np.inf:
                scale = min(scale, ceiling / (float(scores.max()) or 1))
            order = (-scores).argsort(kind="stable")[: np.count_nonzero(scores)]
            for row, item in zip(order.tolist(), items.take(order).tolist(), strict=True):
                if places.has_room_for(item):
                    places.take(item)
                    ceiling, behind = min(scale * scores.item(row), ceiling), -1 if cited is None else cited.item(row)
                    code = "together_with_similar" if kind == "together" and behind < 0 else reason
                    patience = max(patience, 1)
                    name = source if sources is None else _SOURCES[sources.item(row)]
                    yield ListEntry(item, ceiling, name, code, behind)
            excluded = np.concatenate([slot.query.excluded, items])
            slot = slot._replace(
                query=slot.query._replace(excluded=excluded, selection=places.still_open(slot.query.selection))
            )

    def _boosted(self, slot: Slot, rules: Rules) -> Proposals:
        """If few of the items that a boost favours are proposed, those are asked for apart."""
        if (boost := rules.boost) is None:
            return self._propose(rules.kind, slot)
        if boost.favoured.items is not None:
            slot = slot._replace(query=slot.query._replace(promoted=boost.favoured.mask))
        found = self._propose(rules.kind, slot)
        if np.count_nonzero(boost.favoured.mask.take(found.items)) < slot.size and rules.kind != "new":
            query = slot.query
            favoured = boost.favoured.narrowed(query.selection.mask) if query.selection else boost.favoured
            query = query._replace(selection=favoured, excluded=np.concatenate([query.excluded, found.items]))
            both = zip(found, self._propose(rules.kind, slot._replace(query=query)), strict=True)
            found = Proposals._make(None if ours is None else np.concatenate([ours, more]) for ours, more in both)
        found.scores[:] *= boost.factors.take(found.items)
        return found

    def _propose(self, kind: ListKind, slot: Slot) -> Proposals:
        ranker, query = self.ranker, slot.query
        match kind:
            case "for-you":
                found = _with_odds(ranker.scored(query, slot.scorer))
            case "similar":
                found = similar(ranker, slot)
            case "together":
                found = together(ranker, slot)
            case "new":
                found = new(ranker, slot, self._arrivals)
            case "buy-again":
                return buy_again(ranker, slot)
            case "trending":
                found = _with_odds(ranker.scored(query._replace(user=-1, history=None), TRENDING))
                found.scores[:] *= ranker.eligible(query, found.items)
                return found
        return without_done(ranker.state, query, found)


_LABELS: dict[ListKind, tuple[str, str]] = {  # the source and the reason of each kind's entries
    "for-you": ("", ""),
    "similar": ("similar", "similar"),
    "together": ("together", "together"),
    "buy-again": ("history", "buy_again"),
    "trending": ("", "trending"),
    "new": ("new", "new"),
}


def _with_odds(ranking: Ranking) -> Proposals:
    """Copies, since the ranker's next round overwrites its own."""
    return Proposals(
        ranking.items.copy(), np.exp(np.maximum(np.minimum(ranking.scores, 40), -60)), None, ranking.sources.copy()
    )


def _explored_places(count: int, share: float, page: ListPage) -> list[int]:
    """Evenly spread from a start that the seed chooses, so that short lists get their share. The best stays first."""
    if not share:
        return []
    start = len(page.shown) * share + page.seed % 1_024 * _GOLDEN % 1
    places = [place for place in range(count) if int(start + (place + 1) * share) > int(start + place * share)]
    if places[:1] == [0] and share < 1:
        return places[1:] + [count - 1] * (count - 1 not in places)
    return places
