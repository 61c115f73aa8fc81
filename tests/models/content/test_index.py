import math
from collections import Counter

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nextedge.models.content.term_vectors import fit_term_vectors
from nextedge.models.content.words import terms_of
from nextedge.models.state.shared import SharedState
from nextedge.models.state.state import State
from nextedge.models.state.version import Version
from nextedge.storage.log.records import Events, Item, Items
from nextedge.storage.log.store import Position

WORDS = [f"word{number}" for number in range(12)]
updates = st.lists(
    st.tuples(st.integers(0, 40), st.lists(st.sampled_from(WORDS), max_size=4)), min_size=1, max_size=200
)


def applied(batches):
    shared = SharedState()
    for batch in batches:
        shared.apply(Position(), Items([Item(f"i{item}", " ".join(words)) for item, words in batch]))
    return shared


def vector(content, row):
    first, length = content.postings.spans[row]
    return {int(entry["term"]): float(entry["weight"]) for entry in content.postings.entries[first : first + length]}


@given(updates)
@settings(max_examples=40)
def test_vectors_are_tf_idf_of_each_items_last_text(changes):
    shared = applied([change] for change in changes)
    shared.content._index_afresh()
    catalogue, size = shared.ledger.graph.catalogue, len(shared.content.postings.chains)
    terms = {row: terms_of(catalogue.get(row)) for row in catalogue.metadata}
    sharing, items = Counter(term % size for own in terms.values() for term in own), sum(map(bool, terms.values()))
    for row, own in terms.items():
        counts = {term: min(sharing[term % size], items) for term in own}
        weights = {t: math.log((items + 1) / (n + 0.5)) * (0.5 if n < 2 else 1) for t, n in counts.items()}
        length = math.hypot(*weights.values())
        assert vector(shared.content, row) == pytest.approx({t: w / length for t, w in weights.items()}, abs=1e-5)


def test_the_result_does_not_depend_on_how_new_items_were_batched():
    random = np.random.default_rng(0)
    changes = [(item, random.choice(WORDS, 3).tolist()) for item in range(300)]
    whole, singly = applied([changes]).content, applied([change] for change in changes).content
    assert all(vector(whole, row) == vector(singly, row) for row in range(300))
    np.testing.assert_array_equal(whole.openings[:300], singly.openings[:300])


@pytest.mark.parametrize(
    ("title", "like", "unlike"),
    [
        ("Crème Brûlée dishes", "CREME brulee torch", "Garden hose"),
        ("Палатка туристическая", "Зимние палатки", "Чайник"),
        ("不锈钢电热水壶", "玻璃电热水壶", "登山帐篷"),
        ("เต็นท์สนามกันน้ำ", "เต็นท์เด็ก", "หมอน"),
        ("सूती कुर्ता", "रेशमी कुर्ता", "स्टील केतली"),
        ("<b>Salt</b> &amp; pepper", "Salt mill", "<b>Nuts</b> &amp; bolts"),
    ],
)
def test_titles_share_terms_in_any_script(title, like, unlike):
    own, near, far = (terms_of(Item("", text)).keys() for text in (title, like, unlike))
    assert own & near and not own & far


def test_an_item_that_training_has_not_seen_starts_from_the_vectors_of_its_words():
    openings = np.array([list(terms_of(Item("", title))) for title in ["tent", "tent", "kettle", "kettle"]], np.uint32)
    vectors = np.repeat(np.eye(2, 64, dtype=np.float32), 2, axis=0) * 40
    state = State(version=Version(terms=fit_term_vectors(openings, vectors)))
    state.shared.apply(Position(), Events(["u"], ["met first"], np.ones(1)))
    state.shared.apply(
        Position(), Items([Item("met first", "red tent"), Item("a", "red tent"), Item("b", "red kettle")])
    )
    state.shared.apply(Position(), Items([Item("a", "kettle")]))  # or the vector would depend on when it was read
    state.advance()
    assert (state.jodie.vectors.keys[:3, :2] > 5).tolist() == [[False, False], [True, False], [False, True]]
