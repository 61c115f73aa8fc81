"""Alternatives to an item, by its words, its categories, who else chose it, and CTDNE."""

import numpy as np

from ...storage.catalogue.catalogue import SHOWN
from ...storage.compute.accumulator import Accumulator, take_total
from ...storage.compute.arrays import Bytes, Floats, Ints, Mask, Rows
from ...storage.compute.dense import dot
from ...storage.compute.kernels import inlined, kernel, query_kernel
from ...storage.log.records import Item
from ..content.index import Postings
from ..content.search import category_length, find_sharing, products_by_kind, set_profile
from ..content.words import unit_vector
from ..ranking.content_model import Taste
from ..ranking.history_features import support_needed
from ..ranking.jodie_model import ItemVectors
from ..ranking.pipeline import Ranker
from ..ranking.query import Query
from ..signals import links
from ..signals.counts import Counts, link_weight, tick_at
from ..signals.popularity import SLOW, log_count
from ..state.state import State
from .novelty import arrival
from .proposals import Proposals, Slot, best, only, summed, tailored

_SUBJECTS = 8  # the last items of a request
_BUDGET = 20_000  # entries of the content index
_SHORTLIST = 192  # items by content, beside those that behaviour links to the subject
_SHRINKAGE = 3.0  # people, for a co-occurrence
_TRUSTED = 10.0  # people, from which on an item's CTDNE vector counts by more than half
_COOCCURRENCE, _CTDNE = 3.0, 0.25  # the weights of these cosines, beside that of the words
_BEHAVIOUR = 0.5  # the most that those two give together, or a close complement would pass for an alternative
_UNRELATED, _RELATED = 0.45, 0.1  # the share of those that counts with nothing else in common; categories that lift it
_APART = 0.2  # the share of all that counts between items of wholly different categories
_ENOUGH = 0.12  # of such evidence, for an item to be shown
_POPULARITY, _OBSCURE, _FAMOUS = 0.2, 1.0, 100.0  # its exponent, and the recent people between which it matters
_COINCIDENCE = 0.5  # of the strongest shared word, which may be shared by chance, unless the categories are the same
_FORMERLY = 0.02  # what a person of long ago counts for
_SAME_SEASON = 1.5  # what two brand-new items gain, since neither has had the time to be popular or linked
_TAILORING = 0.3
WORDS, CATEGORIES, COOCCURRENCE, CTDNE, POPULARITY, YOUTH = range(6)


def similar(ranker: Ranker, slot: Slot) -> Proposals:
    found = summed([similar_to(ranker, slot.query, item) for item in slot.items[-_SUBJECTS:].tolist()])
    return tailored(ranker, slot, found, _TAILORING)


def similar_to(ranker: Ranker, query: Query, item: int, count: int = 0) -> Proposals:
    """Scores are from 0 to 1. An item that there is no good reason to call similar is left out."""
    items, signals = signals_of(ranker, query, item, count)
    scores = score_of(signals)
    return only(Proposals(items, scores, np.full(len(items), item, np.int32)), scores > 0)


def score_of(signals: Floats) -> Floats:
    """Behaviour also links complements and best sellers, so it needs the support of a category or of words."""
    words, categories, cooccurrence, ctdne, popularity, youth = signals
    kin = np.minimum(_UNRELATED + np.maximum(categories, 0) / _RELATED + 2 * words, 1)
    evidence = words + _BEHAVIOUR * np.tanh((_COOCCURRENCE * cooccurrence + _CTDNE * ctdne) / _BEHAVIOUR) * kin
    evidence *= np.where(categories < 0, _APART, 1)
    liked = ((popularity + _OBSCURE) / (popularity + _FAMOUS)) ** _POPULARITY
    scores = np.tanh(evidence) * liked * (1 + _SAME_SEASON * youth)
    return (np.tanh(scores) * (evidence >= _ENOUGH)).astype(np.float32)


def signals_of(ranker: Ranker, query: Query, item: int, count: int = 0) -> tuple[Ints, Floats]:
    """Eligible items that may be similar to one, and [signals, items].

    The categories' cosine is 1 if neither item has any, and -1 if both have some and they share none.
    """
    state, found, selection = ranker.state, ranker.content.accumulator(), query.selection
    counts, vectors, statics = state.signals.counts, state.jodie.vectors, state.version.statics
    if selection is not None and selection.items is not None and len(selection.items) <= 4 * _SHORTLIST:
        items = selection.items
    else:
        rough = np.empty(_BUDGET, np.float32)
        passing = selection.mask if selection else state.graph.catalogue.status[:0].view(np.bool_)
        size = _search(state.postings, counts.items, state.graph.catalogue.status, passing, item, found, rough)
        linked = counts.links[counts.items[item]["links"], links.OCCURS_AFTER[0] :]
        near = vectors.graph_items[statics.neighbours[vectors.item_rows[item]]] - 1
        by_content = found.rows[best(rough[:size], _SHORTLIST + count + len(query.excluded))]
        items = np.unique(np.concatenate([by_content, linked["item"][linked["weight"] > 0], near[near >= 0]]))
    items = items[ranker.eligible(query, items) & (items != item)]
    signals, listings = np.empty((YOUTH + 1, len(items)), np.float32), state.graph.catalogue.listings
    _compare(state.postings, ranker.content.taste, counts, listings, ranker.jodie.item_vectors(), item, items, signals)
    if state.shared.content.embedded:
        _compare_embeddings(state, item, items, signals[WORDS])
    return items, signals


def _compare_embeddings(state: State, item: int, items: Ints, words: Floats) -> None:
    """Where both items have the sender's own vector, its cosine counts most. That is measured from its usual level."""
    own, *others = ((state.graph.catalogue.get(row) or Item("")).embedding or b"" for row in (item, *items.tolist()))
    if own and (places := [place for place, other in enumerate(others) if len(other) == len(own)]):
        vector = unit_vector(own)
        matrix = np.frombuffer(b"".join(others[place] for place in places), "<f4").reshape(len(places), -1)
        cosine = matrix @ vector.astype(np.float64) / (np.linalg.norm(matrix.astype(np.float64), axis=1) + 1e-300)
        usual = state.shared.content.usual_cosine(len(vector))
        words[places] = 0.25 * words[places] + 0.75 * np.maximum((cosine - usual) / (1 - usual), 0) ** 2


@kernel
def _search(
    postings: Postings, nodes: Rows, status: Bytes, passing: Mask, item: int, found: Accumulator, rough: Floats
) -> int:
    """Leaves the items that share terms with one in `found.rows`, each with a rough score. An empty filter is none."""
    size = find_sharing(postings, item, _BUDGET, found)
    for place, other in enumerate(found.rows[:size]):
        passes = status[other] == SHOWN and (len(passing) == 0 or passing[other])
        rough[place] = (
            take_total(found, other) * passes * np.sqrt(np.sqrt(np.sqrt(np.float32(1 + nodes[other]["people"]))))
        )
    return size


@inlined
def cooccurrence_cosine(counts: Counts, item: int, other: int) -> float:
    """How often people choose two items close to each other, over how often they choose each."""
    node, support = counts.items[item], support_needed(counts, item)
    both = links.weight_of(counts.links, node["links"], links.OCCURS_AFTER, other, support)
    both += links.weight_of(counts.links, node["links"], links.OCCURS_BEFORE, other, support)
    each = np.sqrt(node["weight"] * counts.items[other]["weight"])
    return min(both / (each + _SHRINKAGE * link_weight(counts.totals[0]["ticks"])), 1.0)


@inlined
def _youth(counts: Counts, listings: Rows, item: int) -> float:
    """1 for a new item. It is a half after `SLOW` events of the whole stream, or if the item's age is unknown."""
    since = arrival(listings, counts.items, item)
    return SLOW / (SLOW + counts.totals[0]["ticks"] - tick_at(counts, since)) if since else 0.5


@query_kernel
def _compare(
    postings: Postings,
    taste: Taste,
    counts: Counts,
    listings: Rows,
    vectors: ItemVectors,
    item: int,
    items: Ints,
    out: Floats,
) -> None:
    taste.items[0], node, ticks = item, counts.items[item], counts.totals[0]["ticks"]
    set_profile(taste.profile, postings, taste.items[:1])
    own, youth = category_length(postings, item), _youth(counts, listings, item)
    for place, other in enumerate(items):
        categories, others, most = products_by_kind(taste.profile, postings, other)
        length = category_length(postings, other)
        alike = (categories / (own * length) or -1.0) if own * length > 0 else 1.0 * (own + length == 0)
        out[WORDS, place] = categories + others - _COINCIDENCE * most * (1 - alike**4 * (categories > 0))
        out[CATEGORIES, place] = alike
        out[COOCCURRENCE, place] = cooccurrence_cosine(counts, item, other)
        people = min(node["people"], counts.items[other]["people"])
        cosine = dot(vectors.ctdne, vectors.ctdne_rows[item], vectors.ctdne, vectors.ctdne_rows[other])
        out[CTDNE, place] = max(cosine, 0.0) * people / (people + _TRUSTED)
        out[POPULARITY, place] = (
            np.exp(log_count(counts.items[other]["slow"], ticks, SLOW)) + _FORMERLY * counts.items[other]["people"]
        )
        out[YOUTH, place] = youth * _youth(counts, listings, other)
