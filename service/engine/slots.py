"""From a request for a list and its plan to a slot of graph rows. Servers and `nextedge recommend` share this."""

from bisect import bisect_left
from collections import Counter

import numpy as np

from ...models.content.search import PROFILED
from ...models.ranking.pipeline import Ranker
from ...models.ranking.query import NO_ITEMS, Query
from ...models.ranking.scorer import Scorer
from ...models.recommending.lists import ListEntry, ListPage, Recommender, short_digests
from ...models.recommending.proposals import Slot
from ...models.state.state import State
from ...storage import limits
from ...storage.catalogue.catalogue import Selection
from ...storage.compute.arrays import Ints
from ...storage.errors import InputError
from ...storage.feedback import CONTEXT, NEGATIVE, TARGET, canonical
from ...storage.graph.graph import Graph
from .plans import Plan
from .requests.predictions import PastEvent, edges_of, item_rows, ruled_out, seen_types, unknown_types
from .requests.scenarios import ListRules, RecommendBody, RecommendQuery

_DAY = 86_400.0


def fill_slot(
    recommender: Recommender,
    plan: Plan,
    asked: RecommendBody | RecommendQuery,
    own: ListRules | None,
    shown: frozenset[int],
) -> tuple[list[ListEntry], list[str]]:
    """The entries, and a warning for each part of the request that could not take effect."""
    ranker, state, kind = recommender.ranker, recommender.ranker.state, plan.rules.kind
    warnings = plan.warnings + unknown_types(state.graph, plan.seen, asked.history or ())
    query, items = _query(state, plan, asked, own, warnings), item_rows(state.graph, asked.items)
    if kind in ("similar", "together"):
        items = _subjects(state, query, asked, items, warnings)
    elif kind == "buy-again" and asked.user is None:
        raise InputError("user: buy-again needs one")
    if len(items):
        query = query._replace(excluded=np.concatenate([query.excluded, items]))
    pins = _pins(ranker, query, plan, asked.k, shown, warnings) if plan.pins else {}
    if plan.pins:
        query = query._replace(excluded=np.concatenate([query.excluded, item_rows(state.graph, [*plan.pins.values()])]))
    slot = Slot(query, items, asked.k, _scorer(ranker, plan.goal, warnings) if plan.goal else None)
    entries = recommender.fill(slot, plan.rules, ListPage(pins, shown, _seed(state, query)))
    if len(entries) < asked.k and plan.rules.caps is not None and entries:
        warnings.append(f"max_per: only {len(entries)} items fit")
    for place, item in pins.items():
        if place >= len(entries):
            warnings.append(f"pin: the list is too short for {state.graph.items.names[item]!r} to have its position")
    return entries, warnings


def scenario_warnings(ranker: Ranker, plan: Plan) -> list[str]:
    """Those that every request for the scenario would get."""
    warnings = plan.warnings + unknown_types(ranker.state.graph, plan.seen, ())
    query = _query(ranker.state, plan, RecommendBody.model_validate({}), None, warnings)
    _pins(ranker, query, plan, limits.RESULTS, frozenset(), warnings)
    if plan.goal:
        _scorer(ranker, plan.goal, warnings)
    return warnings


def _query(
    state: State, plan: Plan, asked: RecommendBody | RecommendQuery, own: ListRules | None, warnings: list[str]
) -> Query:
    graph, seen, history, selection = state.graph, plan.seen, asked.history or [], plan.selection
    user, excluded = -1 if asked.user is None else graph.find_user(asked.user), plan.scenario.exclude
    if asked.items and plan.rules.kind in ("for-you", "new"):
        history = history + [PastEvent(item=item) for item in asked.items[-PROFILED:]]
    excluded = excluded + (own.exclude if own else []) + (ruled_out(state, history, asked.at, seen) if history else [])
    excluded += [event.item for event in history if canonical(event.type or "add to cart") == "add to cart"]
    edges = edges_of(state, history, asked.at) if history else None
    query = Query(user, asked.at, edges, selection, item_rows(graph, excluded), seen is True, seen_types(graph, seen))
    if seen and plan.seen_days:
        query = _seen_lately(state, query, plan.seen_days)
    for layer in plan.scenario, own:
        if layer and layer.candidates is not None:
            query = _among(graph, query, layer.candidates, warnings)
    return query


def _seen_lately(state: State, query: Query, days: float) -> Query:
    """In place of all that the user has seen, exclude what they have seen in the last `days`."""
    edges, numbers = state.graph.edges, state.signals.by_user.of(query.user) if query.user >= 0 else NO_ITEMS
    since = (state.signals.clock if query.at is None else query.at) - days * _DAY
    numbers = numbers[bisect_left(numbers, since, key=edges.time.__getitem__) :]
    seen = edges.role[numbers] <= NEGATIVE if query.exclude_seen else np.isin(edges.type[numbers], query.seen_types)
    return query._replace(
        excluded=np.concatenate([query.excluded, edges.item[numbers[seen]]]), exclude_seen=False, seen_types=()
    )


def _among(graph: Graph, query: Query, candidates: list[str], warnings: list[str]) -> Query:
    rows, mask = np.unique(item_rows(graph, candidates)), np.zeros(len(graph.catalogue.listings), np.bool_)
    warnings += _unknown(graph, "candidates", candidates)
    rows = rows[query.selection.mask[rows]] if query.selection else rows
    mask[rows] = True
    return query._replace(selection=Selection(mask, rows), candidates=rows)


def _unknown(graph: Graph, rule: str, items: list[str]) -> list[str]:
    unknown = [item for item in items if graph.items.find(item) < 0]
    others = f", nor {len(unknown) - 1:,} more of them" if len(unknown) > 1 else ""
    return [f"{rule}: there is no item {item!r}{others}" for item in unknown[:1]]


def _subjects(
    state: State, query: Query, asked: RecommendBody | RecommendQuery, items: Ints, warnings: list[str]
) -> Ints:
    """The request's items, or else those of its history, or else the last one that the user chose."""
    if asked.items:
        warnings += _unknown(state.graph, "items", asked.items)
    elif query.history is not None:
        items = query.history.item[query.history.role <= CONTEXT]
    elif asked.user is None:
        raise InputError("items: give the page's item or the cart, or else a user")
    elif query.user >= 0:
        edges, numbers = state.graph.edges, state.signals.by_user.of(query.user)[-limits.HISTORY :]
        items = edges.item[
            numbers[(edges.role[numbers] <= CONTEXT) & state.graph.catalogue.present(edges.item[numbers])][-1:]
        ]
    return np.array(list(dict.fromkeys(items[state.graph.catalogue.present(items)].tolist())), np.int32)


def _pins(
    ranker: Ranker, query: Query, plan: Plan, size: int, shown: frozenset[int], warnings: list[str]
) -> dict[int, int]:
    """Those of this page, by place. A filter beats a pin."""
    graph, pins = ranker.state.graph, {}
    for position, item in plan.pins.items():
        if (row := graph.items.find(item)) < 0:
            warnings.append(f"pin: there is no item {item!r}")
        elif position > len(shown) + size:
            warnings.append(f"pin: position {position}, of {item!r}, is past the end of this page")
        elif position > len(shown) and int(short_digests(graph, [row])[0]) not in shown:
            pins[position - 1 - len(shown)] = row
    eligible = ranker.eligible(query, np.array(list(pins.values()), np.int32)).tolist()
    for place, passes in zip(list(pins), eligible, strict=True):
        if not passes:
            warnings.append(f"pin: {graph.items.names[pins.pop(place)]!r} is hidden, filtered out or excluded")
    if (caps := plan.rules.caps) is not None:
        counts = Counter(group for item in pins.values() for group in caps[item])
        over = (group for group, count in counts.items() if count > caps.most[group[0]])
        warnings += sorted(f"max_per: the pins alone exceed it for {name} {value!r}" for name, value in over)
    return pins


def _scorer(ranker: Ranker, goal: str, warnings: list[str]) -> Scorer | None:
    """Where nearly all targets are of one type, the default ranker is that goal's."""
    graph, name = ranker.state.graph, canonical(goal)
    if name not in ranker.goals:
        if not (rows := graph.find_types(goal)):
            warnings.append(f"goal: no event has the type {goal!r}")
        elif graph.type_roles[rows[0]] != TARGET:
            warnings.append(f"goal: the role of {goal!r} is not target")
        elif name not in map(canonical, ranker.state.version.types[:1]):
            warnings.append(f"goal: the live version has not learned {goal!r}, so the list is ranked for any event")
    return ranker.goals.get(name)


def _seed(state: State, query: Query) -> int:
    """The same on every server, and until the user's next event, so that reloading a page does not change it."""
    seed = int(query.history.item.sum()) if query.history else 0
    if query.user >= 0:
        seed += state.graph.users.digests.item(query.user) + len(state.signals.by_user.of(query.user))
    return seed * 1_000_003 % 2**62
