import numpy as np
import pytest
from streams import ledger_of

from nextedge.models.evaluation import papers
from nextedge.models.progress import silent
from nextedge.models.state.state import State
from nextedge.models.state.version import Version


def asked(split):
    """By name: what is trained on, and each question's user, its history or else its excluded items, and its answer."""
    graph, state = split.ledger.graph, State.of(split.ledger)
    state.advance(split.trained)
    users, items = [*graph.users.names, None], [*graph.items.names, None]
    trained = [
        (users[user], items[item])
        for user, item in zip(graph.edges.user[: split.trained], graph.edges.item, strict=False)
    ]
    queries = [
        (
            users[query.user],
            [items[row] for row in (query.history.item if query.history else query.excluded)],
            items[item],
        )
        for query, item, _ in split.queries(state)
    ]
    assert len(queries) == split.asked
    return sorted(trained), queries


def test_leave_one_out_trains_on_neither_of_a_users_last_two():
    graph = ledger_of("aaaaabbbcc", [1, 2, 3, 4, 5, 5, 1, 9, 4, 2]).graph
    trained, queries = asked(papers.leave_one_out(graph, 99, validation=False))
    assert trained == [("ua", "i1"), ("ua", "i2"), ("ua", "i3"), ("ub", "i5"), ("uc", "i2"), ("uc", "i4")]
    assert queries == [("ua", ["i4"], "i5"), ("ub", ["i1"], None)]
    trained, queries = asked(papers.leave_one_out(graph, 99, validation=True))
    assert [item for user, item in trained if user == "ua"] == ["i1", "i2"]
    assert queries[0] == ("ua", [], "i4")


def test_sessions_are_asked_from_their_prefixes_and_never_stored():
    graph = ledger_of("aaabcbcb", [1, 2, 3, 3, 2, 7, 2, 1]).graph
    trained, queries = asked(papers.sessions(graph, np.arange(8) >= 3, 20, 99, validation=False))
    assert {user for user, _ in trained} == {"ua"}
    assert queries == [(None, ["i3"], None), (None, ["i3"], "i1"), (None, ["i2"], "i2")]


def test_tgb_cuts_by_time_and_leaves_out_the_other_items_of_an_instant():
    ledger = ledger_of(["a"] * 19 + ["b"], [*[0] * 17, 1, 2, 3], [*range(17), 20, 20, 20])
    trained, queries = asked(papers.tgb(ledger, 99, validation=False))
    assert len(trained) == 14
    assert queries == [("ua", ["i2"], "i1"), ("ua", ["i1"], "i2"), ("ub", [], "i3")]


@pytest.mark.parametrize("protocol", ["leave-one-out", "sessions", "tgb"])
def test_independent_uniform_items_score_chance(protocol):
    random = np.random.default_rng(0)
    ledger = ledger_of(np.repeat(range(2_000), 6), random.integers(200, size=12_000))
    split = {
        "leave-one-out": lambda: papers.leave_one_out(ledger.graph, 1_000, False),
        "sessions": lambda: papers.sessions(ledger.graph, None, 20, 1_000, False),
        "tgb": lambda: papers.tgb(ledger, 1_000, False),
    }[protocol]()
    assert papers.measure(split, Version(), 20, silent)["recall"] == pytest.approx(0.1, abs=0.03)
