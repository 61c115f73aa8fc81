"""Properties of every kind of list under random rules, on a catalogue that is larger than one round of candidates."""

from collections import Counter

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from streams import ledger_of

from nextedge.models.ranking.pipeline import Ranker
from nextedge.models.ranking.query import NO_ITEMS, Query
from nextedge.models.recommending.caps import Caps
from nextedge.models.recommending.lists import (
    FIRST_PAGE,
    LIST_KINDS,
    Boost,
    ListPage,
    Recommender,
    Rules,
    short_digests,
)
from nextedge.models.recommending.proposals import Slot
from nextedge.models.recommending.reasons import REASONS
from nextedge.models.state.state import State
from nextedge.storage.catalogue.catalogue import Selection
from nextedge.storage.catalogue.terms import Condition
from nextedge.storage.log.records import Events, Item, Items
from nextedge.storage.log.store import Position

ITEMS = 1_500


@pytest.fixture(scope="module")
def recommender():
    random = np.random.default_rng(0)
    users, items = np.repeat(random.integers(200, size=1_500), 4), random.zipf(1.2, 6_000) % ITEMS
    ledger = ledger_of(users, items, np.repeat(np.arange(1_500) * 4_000.0, 4))
    listed = [
        Item(f"i{n}", f"word{n % 7} word{n % 11}", [f"c{n % 30}"], {"brand": n % 4}, n % 13 > 0) for n in range(ITEMS)
    ]
    ledger.enter(Items(listed))
    state = State.of(ledger)
    state.advance()
    return Recommender(Ranker(state))


@given(st.sampled_from(LIST_KINDS), st.integers(0, 150), st.sampled_from([1, 10, 40]), st.integers(0, 3), st.booleans())
@settings(max_examples=60)
def test_rules_hold_on_every_page_and_pages_share_nothing(recommender, kind, user, size, brand, with_history):
    graph, shown = recommender.ranker.state.graph, frozenset()
    selection = graph.catalogue.select([], [Condition("brand", (brand,))])
    boosted = graph.catalogue.select([Condition(None, ("c29",))])
    boost = Boost(np.where(boosted.mask, 3, 1).astype(np.float32), boosted)
    rules = Rules(kind, boost, Caps({"category": 2}, graph.catalogue, selection), 0.1)
    subject, history = np.array([1], np.int32), graph.edges.take(slice(3)) if with_history else None
    slot = Slot(Query(user, history=history, selection=selection, excluded=subject), subject, size)
    for _ in range(3):
        entries = recommender.with_reasons(recommender.fill(slot, rules, ListPage({}, shown, user)))
        rows = [entry.item for entry in entries]
        listed, keys = list(map(graph.catalogue.get, rows)), set(short_digests(graph, rows).tolist())
        assert len(keys) == len(rows) and not keys & shown and 1 not in rows
        assert all(item.shown and item.attributes["brand"] != brand for item in listed)
        assert max(Counter(item.categories[0] for item in listed).values(), default=0) <= 2
        assert len(rows) == size or kind in ("similar", "together", "buy-again")
        assert (np.diff([entry.score for entry in entries]) <= 0).all()
        assert all(entry.reason in REASONS for entry in entries)
        shown |= keys


def test_a_boost_brings_in_items_that_were_no_candidates(recommender):
    catalogue = recommender.ranker.state.graph.catalogue
    boosted = catalogue.select([Condition(None, ("c29",))])
    boost = Boost(np.where(boosted.mask, 1e12, 1).astype(np.float32), boosted)
    assert boosted.mask[recommender.ranker.scored(Query(5)).items].sum() < 20
    entries = recommender.fill(Slot(Query(5), NO_ITEMS, 20), Rules("for-you", boost), FIRST_PAGE)
    assert [catalogue.get(entry.item).categories for entry in entries] == [["c29"]] * 20


@pytest.mark.parametrize("kind", ["for-you", "trending", "new"])
def test_a_cap_leaves_the_list_full_though_each_round_finds_one_category(kind):
    state = State()
    state.shared.apply(Position(), Items([Item(f"i{n}", categories=[f"c{n // 300}"]) for n in range(9_000)]))
    state.advance()
    rules = Rules(kind, caps=Caps({"category": 1}, state.graph.catalogue, None))
    entries = Recommender(Ranker(state)).fill(Slot(Query(), NO_ITEMS, 25), rules, FIRST_PAGE)
    assert len({entry.item // 300 for entry in entries}) == 25


def test_a_boost_lets_in_an_item_that_nobody_likes_yet(recommender):
    state = recommender.ranker.state
    unliked = np.arange(len(state.graph.catalogue.listings)) == state.graph.items.find("i1499")
    assert not state.signals.counts.items["events"][unliked.argmax()]
    boost = Boost(
        np.where(unliked, 1e5, 1).astype(np.float32), Selection(unliked, np.flatnonzero(unliked).astype(np.int32))
    )
    assert unliked.argmax() in [
        each.item for each in recommender.fill(Slot(Query(), NO_ITEMS, 10), Rules("for-you", boost), FIRST_PAGE)
    ]


def test_a_new_item_leans_towards_other_new_ones():
    state, hats, others = State(), ["old", "older", "new", "newer"], [f"other{n % 50}" for n in range(40_000)]
    state.shared.apply(Position(), Items([Item(item, "hat" if item in hats else item) for item in hats + others[:50]]))
    items = ["older", *["old"] * 60, *others, "new", "newer"]
    state.shared.apply(Position(), Events([f"u{n}" for n in range(len(items))], items, 1e4 + np.arange(len(items))))
    state.advance()

    def first_for(item):
        slot = Slot(Query(), np.array([state.graph.items.find(item)], np.int32), 1)
        return state.graph.items.names[Recommender(Ranker(state)).fill(slot, Rules("similar"), FIRST_PAGE)[0].item]

    assert (first_for("older"), first_for("newer")) == ("old", "new")
