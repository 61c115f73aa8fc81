from hypothesis import given
from hypothesis import strategies as st

from nextedge.storage import limits
from nextedge.storage.catalogue.catalogue import DELETED, HIDDEN, SHOWN
from nextedge.storage.catalogue.terms import Condition
from nextedge.storage.ledger.ledger import Ledger
from nextedge.storage.log.records import DeleteItem, Item, Items

NAMES = st.sampled_from("abcd")
VALUES = st.sampled_from([0, 1, 1.0, 2.5, True, False, "1", "x", ""])
UPDATES = st.builds(
    Item,
    NAMES,
    categories=st.none() | st.lists(st.sampled_from("x1")),
    attributes=st.none() | st.dictionaries(st.sampled_from("xy"), VALUES | st.lists(VALUES, max_size=3) | st.none()),
    available=st.none() | st.booleans(),
)
UPSERTS = st.builds(Items, st.lists(UPDATES, min_size=1, max_size=4), merge=st.booleans())
STEPS = UPSERTS | st.builds(DeleteItem, NAMES) | st.just("rebuild")
CONDITIONS = st.one_of(
    st.builds(Condition, st.none(), st.tuples(st.sampled_from("x1"))),
    st.builds(Condition, st.sampled_from("xy"), st.lists(VALUES, min_size=1, max_size=3).map(tuple)),
    st.builds(Condition, st.sampled_from("xy"), st.just(()), st.integers(0, 1), st.integers(0, 3)),
)


def meets(item, condition):
    name, values, low, high, _ = condition
    if name is None:
        return any(value in item.get("categories", []) for value in values)
    entries = item.get("attributes", {}).get(name)
    entries = entries if isinstance(entries, list) else [entries]
    if values:
        return any(a == b and isinstance(a, bool) == isinstance(b, bool) for a in entries for b in values)
    return any(type(entry) in (int, float) and low <= entry <= high for entry in entries)


def status_of(item):
    return DELETED if item is None else HIDDEN if item.get("available") is False else SHOWN


@given(st.lists(STEPS, max_size=10), st.lists(CONDITIONS, min_size=1, max_size=2))
def test_filters_and_statuses_agree_with_plain_dictionaries_after_every_change(steps, conditions):
    ledger, plain = Ledger(), {}
    for step in steps:
        if step == "rebuild":
            ledger.graph = ledger.graph.in_time_order()
        else:
            ledger.enter(step)
        if isinstance(step, DeleteItem):
            plain[step.item] = None
        for update in step.items if isinstance(step, Items) else ():
            fields = {name: getattr(update, name) for name in ("categories", "attributes", "available")}
            if step.merge and update.attributes is not None:
                fields["attributes"] = (plain.get(update.item) or {}).get("attributes", {}) | update.attributes
            plain[update.item] = (plain.get(update.item) or {}) | {n: v for n, v in fields.items() if v is not None}
        graph = ledger.graph
        expected = {name for name, item in plain.items() if item and all(meets(item, each) for each in conditions)}
        assert {graph.items.names[row] for row in graph.catalogue.select(conditions).items} == expected
        assert all(graph.catalogue.status[graph.items.find(n)] == status_of(plain[n]) for n in plain)
        assert graph.item_count == sum(item is not None for item in plain.values())


def test_repricing_for_ever_takes_bounded_memory():
    ledger = Ledger()
    for price in range(500):
        ledger.enter(Items([Item(str(n), attributes={"price": price + n}) for n in range(100)]))
    catalogue = ledger.graph.catalogue
    assert len(catalogue.terms.rows) < 10_000
    assert catalogue.select([Condition("price", high=500)]).items.tolist() == [0, 1]


def test_a_filter_finds_old_terms_in_the_index_and_new_ones_beside_it():
    ledger, sizes = Ledger(), {}
    for turn in range(12):
        changed = {n: (n + turn) % 97 for n in range(3_000 * turn, 3_000 * turn + 5_000)}
        ledger.enter(Items([Item(str(n), attributes={"size": f"s{size}"}) for n, size in changed.items()]))
        sizes |= changed
        found = ledger.graph.catalogue.select([Condition("size", ("s3", "s50"))]).items
        assert [ledger.graph.items.names[row] for row in found] == [str(n) for n in sizes if sizes[n] in (3, 50)]


def test_a_path_is_matched_by_each_of_its_beginnings():
    ledger, paths = Ledger(), ["Home > Cups > Tea", "Home>Cups", "Home", "Homeware", "Sale > Home", ">50"]
    ledger.enter(Items([Item(path, categories=[path]) for path in paths]))
    for wanted, rows in {"Home": [0, 1, 2], "Home >Cups": [0, 1], "Home > Cups > Tea": [0], ">50": [5]}.items():
        assert ledger.graph.catalogue.select([Condition(None, (wanted,))]).items.tolist() == rows


def test_the_largest_item_fits_its_count_of_terms_however_often_it_is_patched():
    ledger, dates = Ledger(), [f"{2000 + n}-01-01" for n in range(limits.ATTRIBUTE_VALUES)]
    paths = [">".join([str(n), *"a" * 120]) for n in range(limits.CATEGORIES)]
    for turn in range(4):
        attributes = {f"{turn}-{n}": dates for n in range(limits.ATTRIBUTES)}
        ledger.enter(Items([Item("a", categories=paths, attributes=attributes)], merge=True))
    catalogue = ledger.graph.catalogue
    assert catalogue.listings["terms"][0] == catalogue.terms.live < 2**15
    assert catalogue.select([Condition(None, (paths[3],))]).items.tolist() == [0]


def test_a_placeholder_is_hidden_until_it_is_listed():
    graph = (ledger := Ledger()).graph
    rows = graph.intern_items(["(not set)", "undefined", "null"])
    ledger.enter(Items([Item("undefined", title="A band")]))
    graph.catalogue.hide_placeholders(graph.items)
    assert graph.catalogue.shown(rows).tolist() == [False, True, True]
    ledger.enter(Items([Item("(not set)")]))
    assert graph.catalogue.shown(rows).all()
