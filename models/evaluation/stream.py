"""The stream protocol: train on the first 80%, apply the next 10%, and predict each event of the last 10%."""

from typing import Any

import numpy as np

from ...storage.compute.arrays import Ints, Longs, Mask
from ...storage.errors import InputError
from ...storage.feedback import TARGET
from ...storage.graph.graph import Graph
from ...storage.ledger.ledger import Ledger
from ..progress import Progress, silent
from ..ranking.pipeline import Ranker
from ..state.state import State
from ..state.version import Version
from . import baselines, metrics
from .queries import EvaluationQuery, after_previous, ask, at_own_time, previous_edges, targets_in

COLD = 5  # events. An item with fewer is reported apart
QUERY_TIMES = "at_event", "after_previous"


def cuts(size: int, validation: bool) -> tuple[int, int, int]:
    """Where training ends, and where the tested events start and stop."""
    trained, middle = size * 8 // 10, size * 9 // 10
    return (trained, trained, middle) if validation else (trained, middle, size)


def evaluate(
    ledger: Ledger,
    versions: dict[str, Version],
    *,
    k: int = 10,
    sample: int = 20_000,
    validation: bool = False,
    progress: Progress = silent,
) -> dict[str, Any]:
    """Figures by query time, model and split. The baselines use the embeddings of the first of `versions`."""
    graph = ledger.graph
    trained, start, stop = cuts(graph.size, validation)
    edges = targets_in(graph, start, stop, sample)
    if not len(edges):
        raise InputError("there is no event of a target type to test on")
    queries = sorted(at_own_time(edges) + after_previous(graph, edges, trained))
    ranks, shown = _answer(ledger, list(versions.values()), trained, queries, k, progress)

    asked, early = np.array([q.edge for q in queries]), np.array([q.early for q in queries])
    splits, users = _splits(graph, asked), graph.edges.user[asked]
    catalogue = max(int(graph.edges.item[:stop].max()) + 1, len(graph.items) * bool(graph.catalogue.metadata))
    results: dict[str, Any] = {}
    for when, name in enumerate(QUERY_TIMES):
        results[name] = {
            model: {
                "coverage": float(shown[when, column, :-1].sum() / catalogue),
                **{
                    split: metrics.figures(ranks[rows & (early == when), column], users[rows & (early == when)], k)
                    for split, rows in splits.items()
                },
            }
            for column, model in enumerate([*versions, *baselines.NAMES])
        }
    overall = results["at_event"][next(iter(versions))]["all"]
    return {
        "events": graph.size,
        "users": len(graph.users),
        "items": len(graph.items),
        "trained_on": trained,
        "tested_on": len(edges),
        "k": k,
        **{name: overall[name] for name in ("mrr", "recall", "ndcg")},
        "results": results,
    }


def _answer(
    ledger: Ledger, versions: list[Version], trained: int, queries: list[EvaluationQuery], k: int, progress: Progress
) -> tuple[Ints, Mask]:
    """Ranks [queries, models], and which items were in a top k [query times, models, items + 1]."""
    shared = State.of(ledger, versions[0]).shared
    states = [State(shared, version, trained) for version in versions]
    rankers = [Ranker(state) for state in states]
    others, models = baselines.Baselines(rankers[0], k), len(versions) + len(baselines.NAMES)
    ranks = np.zeros((len(queries), models), np.int32)
    shown = np.zeros((len(QUERY_TIMES), models, len(ledger.graph.items) + 1), np.bool_)
    for number, (asked, query, item) in enumerate(ask(states, queries)):
        for column, ranker in enumerate(rankers):
            ranked = ranker.rank(query, metrics.DEPTH).items
            ranks[number, column] = metrics.rank_of(item, ranked)
            shown[int(asked.early), column, ranked[:k]] = True
        ranks[number, len(versions) :], best = others.rank(query, item)
        np.put_along_axis(shown[int(asked.early), len(versions) :], best, True, axis=1)
        if number % 200 == 0:
            progress("Testing", number / len(queries))
    progress("Testing", 1.0)
    return ranks, shown


def _splits(graph: Graph, edges: Ints) -> dict[str, Mask]:
    users, items, times, *_ = graph.edges.take(slice(graph.size))
    previous = previous_edges(users)[edges]
    repeat = previous_edges(users.astype(np.int64) << 32 | items)[edges] >= 0
    return {
        "all": np.ones(len(edges), np.bool_),
        "liked": graph.edges.role[edges] == TARGET,
        "repeat": repeat,
        "first_time": ~repeat,
        "new_user": previous < 0,
        "cold_item": _earlier_events(items)[edges] < COLD,
        "basket_first": (previous < 0) | (times[previous] < times[edges]),
    }


def _earlier_events(items: Ints) -> Longs:
    """For each edge, how many its item had before."""
    order, earlier = np.argsort(items, kind="stable"), np.empty(len(items), np.int64)
    earlier[order] = np.arange(len(items)) - items[order].searchsorted(items[order])
    return earlier
