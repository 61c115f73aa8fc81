import pytest

from nextedge.models.ranking.similarity import EXACT, similar_items
from nextedge.models.state.state import State
from nextedge.storage.catalogue.terms import Condition
from nextedge.storage.log.records import Item, Items
from nextedge.storage.log.store import Position

SIZE = EXACT + 2_000


def catalogued(items):
    state = State()
    state.shared.apply(Position(), Items(items))
    state.advance()
    return state


@pytest.mark.parametrize("filtered", [False, True])
def test_a_large_catalogue_whose_older_items_are_hidden_still_fills_the_list(filtered):
    state = catalogued([Item(f"i{n}", attributes={"new": True}, available=n >= 3_000) for n in range(SIZE)])
    selection = state.graph.catalogue.select([Condition("new", (True,))]) if filtered else None
    rows = similar_items(state, SIZE - 1, 10, selection).rows
    assert len(rows) == 10 and rows.min() >= 3_000


def test_an_item_with_no_events_finds_its_category_in_a_large_catalogue():
    state = catalogued([Item(f"i{n}", categories=["tents" if n >= SIZE - 6 else "pens"]) for n in range(SIZE)])
    assert similar_items(state, SIZE - 1, 5, None).rows.tolist() == list(range(SIZE - 6, SIZE - 1))
