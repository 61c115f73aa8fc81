"""The protocols of the literature. Each splits a log into what is trained on and queries for the code that serves."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from ...storage.compute.arrays import Doubles, Indexes, Ints, Mask
from ...storage.errors import InputError
from ...storage.feedback import TARGET
from ...storage.graph.graph import Edges, Graph
from ...storage.ledger.ledger import Ledger
from ...storage.log.records import Events
from ..progress import Progress
from ..ranking.pipeline import Ranker
from ..ranking.query import Query
from ..state.state import State
from ..state.version import Version
from . import metrics
from .queries import ask, at_own_time, sampled, targets_in

_STEP = 60.0  # seconds from one event of a user to the next, where only their order is used
_TGB_CUTS = 0.7, 0.85  # quantiles of time
_HELD_OUT = 0.1  # of the sessions, where the file does not say which


class HeldOutQuery(NamedTuple):
    query: Query
    item: int  # -1 if training has not met it
    cluster: int  # its user or session in the file


class Split(NamedTuple):
    """`queries` takes a state that has applied the first `trained` edges of the ledger, and may apply more."""

    ledger: Ledger
    trained: int
    asked: int  # how many queries there are
    queries: Callable[[State], Iterator[HeldOutQuery]]
    depth: int  # the rank beyond which a reciprocal rank counts as 0


def leave_one_out(graph: Graph, sample: int, validation: bool) -> Split:
    """A user's last item is the test. The one before it is not trained on, and joins the history at the test."""
    users, items, *_ = graph.edges.take(targets_in(graph, 0, graph.size, graph.size))
    by_user, lengths = np.argsort(users, kind="stable"), np.bincount(users)
    users, items, held = users[by_user], items[by_user], 2 + validation
    # How many of its user's trained events come after each: -1 for the one that joins the history, and -2 for the test.
    back = lengths.cumsum()[users] - 1 - np.arange(len(users)) - held * (lengths[users] > held)
    tests = sampled(np.flatnonzero(back == -2), sample)
    # All users end together. Their order within a step is drawn, since that of their IDs may give something away.
    times = _STEP * (lengths.max(initial=0) - back + np.random.default_rng(0).random(len(lengths))[users])
    ledger, user_rows, item_rows = _ledger_of(graph, users, items, times, back >= 0)

    def queries(state: State) -> Iterator[HeldOutQuery]:
        for test in tests.tolist():
            history = _known(state, item_rows[items[test - 1 : test]], times[test - 1 : test])
            query = Query(int(user_rows[users[test]]), float(times[test]), history, exclude_seen=True)
            yield HeldOutQuery(query, item_rows[items[test]], users[test])

    return Split(ledger, ledger.graph.size, len(tests), queries, metrics.DEPTH)


def sessions(graph: Graph, tested: Mask | None, k: int, sample: int, validation: bool) -> Split:
    """A user is a session. Each item but the first of a `tested` one is predicted from its unstored prefix."""
    if tested is not None and len(tested) != graph.size:
        raise InputError("split: its column does not have a usable value for every event")
    users, items, times, *_ = graph.edges.take(targets := targets_in(graph, 0, graph.size, graph.size))
    tested = _latest_sessions(users, np.ones(len(users), np.bool_)) if tested is None else tested[targets]
    trained = ~tested
    if validation:
        tested = _latest_sessions(users, trained)
        trained &= ~tested
    ledger, _, item_rows = _ledger_of(graph, users, items, times, trained)
    edges = np.flatnonzero(tested)[np.argsort(users[tested], kind="stable")]
    starts = users[edges].searchsorted(users[edges])
    tests = sampled(np.flatnonzero(np.arange(len(edges)) > starts), sample)

    def queries(state: State) -> Iterator[HeldOutQuery]:
        for test in tests.tolist():
            so_far = edges[starts[test] : test + 1]
            moments = times[so_far] - times[so_far[0]] + state.signals.clock  # as if it were the next session to come
            history = _known(state, item_rows[items[so_far[:-1]]], moments[:-1])
            yield HeldOutQuery(
                Query(at=float(moments[-1]), history=history), item_rows[items[so_far[-1]]], users[so_far[0]]
            )

    return Split(ledger, ledger.graph.size, len(tests), queries, k)


def tgb(ledger: Ledger, sample: int, validation: bool) -> Split:
    """Each event is predicted and then applied. The user's other items of the same instant are left out."""
    graph = ledger.graph
    users, items, times, *_ = graph.edges.take(slice(graph.size))
    trained, middle = times.searchsorted(np.quantile(times, _TGB_CUTS), "right").tolist()
    start, stop = (trained, middle) if validation else (middle, graph.size)
    tests = targets_in(graph, start, stop, sample)

    def queries(state: State) -> Iterator[HeldOutQuery]:
        for _, query, item in ask([state], at_own_time(tests)):
            instant = slice(times.searchsorted(query.at or 0.0), times.searchsorted(query.at or 0.0, "right"))
            others = items[instant][(users[instant] == query.user) & (items[instant] != item)]
            yield HeldOutQuery(query._replace(excluded=others), item, query.user)

    return Split(ledger, trained, len(tests), queries, metrics.DEEPEST)


def measure(split: Split, version: Version, k: int, progress: Progress) -> dict[str, Any]:
    state = State.of(split.ledger, version, split.trained)
    state.advance(split.trained)
    ranker, ranks, clusters = Ranker(state), np.zeros(split.asked, np.int32), np.zeros(split.asked, np.int32)
    for number, (query, item, clusters[number]) in enumerate(split.queries(state)):
        ranks[number] = metrics.rank_of(item, ranker.rank(query, max(k, min(split.depth, metrics.DEPTH))).items)
        if not ranks[number] and split.depth > metrics.DEPTH:
            ranks[number] = metrics.rank_of(item, ranker.rank(query, split.depth).items)
        if number % 200 == 0:
            progress("Testing", number / split.asked)
    progress("Testing", 1.0)
    figures = metrics.figures(ranks, clusters, k, split.depth)
    return {"trained_on": split.trained, "tested_on": figures.pop("events"), "k": k, "depth": split.depth, **figures}


def _latest_sessions(users: Ints, among: Mask) -> Mask:
    """The events of the sessions that start last."""
    names, starts = np.unique(users[among], return_index=True)
    return among & np.isin(users, names[starts.argsort()][int(len(names) * (1 - _HELD_OUT)) :])


def _ledger_of(graph: Graph, users: Ints, items: Ints, times: Doubles, kept: Mask) -> tuple[Ledger, Ints, Ints]:
    """A ledger of the `kept` events, with no types or values, and its rows for the graph's users and items."""
    if not kept.any():
        raise InputError("the protocol leaves no event to train on")
    order: Indexes = np.flatnonzero(kept)[np.argsort(times[kept], kind="stable")]
    ledger, user_names, item_names = Ledger(), graph.users.names, graph.items.names
    ledger.enter(
        Events([user_names[row] for row in users[order]], [item_names[row] for row in items[order]], times[order])
    )
    user_rows = np.array([ledger.graph.users.find(name) for name in user_names], np.int32)
    return ledger, user_rows, np.array([ledger.graph.items.find(name) for name in item_names], np.int32)


def _known(state: State, items: Ints, times: Doubles) -> Edges:
    """Events that are not stored, less those on items that the state has not met, as a request's `history` has them."""
    return state.graph.edges.unstored(item=items[items >= 0], time=times[items >= 0], role=TARGET)
