"""How good the lists of `similar`, `together`, a `goal` and an audience are: `python -m benchmarks.slots DATA`.

Models are trained on the first 90% of each log, and asked about the rest. `--validation` moves both back by 10%.
"""

import argparse
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from scipy.sparse import csr_array
from sklearn.feature_extraction.text import TfidfVectorizer
lazy from sentence_transformers import SentenceTransformer

from nextedge.models.evaluation.metrics import rank_of, reciprocal
from nextedge.models.evaluation.queries import after_previous, ask, at_own_time, likes_in, previous_edges
from nextedge.models.ranking.pipeline import Ranker
from nextedge.models.ranking.query import NO_ITEMS, Query
from nextedge.models.recommending.audience import audience
from nextedge.models.recommending.lists import FIRST_PAGE, ListKind, Recommender, Rules
from nextedge.models.recommending.proposals import Slot
from nextedge.models.state.state import State
from nextedge.models.training.pipeline import train
from nextedge.storage.compute.arrays import Doubles, Ints
from nextedge.storage.ledger.ledger import Ledger
from nextedge.storage.log.records import Item, Items

from .interactions import read_set


def trained(ledger: Ledger, validation: bool) -> tuple[Recommender, int, int]:
    """A recommender that has seen the training events, and the range of the test events."""
    size = ledger.graph.size
    start, stop = (size * 8 // 10, size * 9 // 10) if validation else (size * 9 // 10, size)
    state = State.of(ledger, train(ledger, start, None).version, start)
    state.advance(start)
    return Recommender(Ranker(state)), start, stop


def add_embeddings(ledger: Ledger, model: str) -> None:
    listed = [ledger.graph.catalogue.get(row) for row in ledger.graph.catalogue.metadata]
    vectors = SentenceTransformer(model).encode(
        [". ".join([item.title or "", *(item.categories or ())]) for item in listed]
    )
    ledger.enter(
        Items([Item(item.item, embedding=vector.tobytes()) for item, vector in zip(listed, vectors, strict=True)])
    )


def top(recommender: Recommender, kind: ListKind, items: Ints, user: int = -1, goal: str = "") -> list[int]:
    slot = Slot(Query(user, excluded=items), items, 10, recommender.ranker.goals.get(goal))
    return [entry.item for entry in recommender.fill(slot, Rules(kind), FIRST_PAGE)]


def similar(recommender: Recommender, start: int, stop: int) -> Iterator[tuple[str, float]]:
    """The state stays as it was at the end of training."""
    graph = recommender.ranker.state.graph
    previous, edges = previous_edges(graph.edges.user[:stop]), likes_in(graph, start, stop, stop)
    edges, listed = edges[previous[edges] >= 0], [graph.catalogue.get(row) for row in range(len(graph.items))]
    lasts, asked = np.unique(graph.edges.item[previous[edges]], return_inverse=True)
    category = np.array([*((item.categories or ["none"])[-1] for item in listed), ""])
    ours = np.array([(top(recommender, "similar", last[None]) + [-1] * 10)[:10] for last in lasts])

    words = TfidfVectorizer().fit_transform(" ".join([item.title or "", *(item.categories or ())]) for item in listed)
    chosen = csr_array(
        (np.ones(start), (graph.edges.user[:start], graph.edges.item[:start])), (len(graph.users), len(listed))
    )
    scores = 2 * (chosen.T[lasts] @ chosen).toarray() / (np.sqrt(np.outer(chosen.sum(0)[lasts], chosen.sum(0))) + 10)
    scores += (words[lasts] @ words.T).toarray() + 0.1 * (category[lasts, None] == category[:-1])
    scores[np.arange(len(lasts)), lasts] = -1
    for name, found in ("similar", ours), ("TF-IDF, co-occurrence and category", np.argpartition(-scores, 10)[:, :10]):
        hits = (found[asked] == graph.edges.item[edges, None]).any(1)
        yield f"{name}: the next item is in the last one's top 10", hits.mean()
        yield f"{name}: the same, where both events are test events", hits[previous[edges] >= start].mean()
        yield (
            f"{name}: share of that top 10 in its last category",
            (category[found] == category[lasts, None])[asked].mean(),
        )


def together(recommender: Recommender, start: int, stop: int) -> Iterator[tuple[str, float]]:
    """The state stays as it was at the end of training."""
    edges, random, baskets = recommender.ranker.state.graph.edges, np.random.default_rng(0), defaultdict(set)
    for edge in range(start, stop):
        baskets[edges.user[edge], edges.order[edge] or edges.time[edge]].add(edges.item[edge])
    large = [np.array(sorted(basket), np.int32) for basket in baskets.values() if len(basket) >= 5]
    past = np.unique(np.column_stack([edges.user[:start], edges.time[:start]]), axis=0, return_inverse=True)[1]
    holds = csr_array((np.ones(start), (past, edges.item[:start])), (past.max() + 1, edges.item.max() + 1)).sign()
    both = (holds.T @ holds).toarray()
    each = both.diagonal() + 1e-9
    for given in 1, 3:
        shuffled = [random.permutation(basket) for basket in large * 3]
        found = [np.isin(top(recommender, "together", cart[:given]), cart[given:]).sum() / 10 for cart in shuffled]
        yield f"together: precision@10 on the rest of an invoice, given {given}", np.mean(found)
        rules = both / each[:, None], both / np.sqrt(each[:, None] * each)
        yield (
            "the better of conditional counts and cosine: the same",
            max(np.mean([_precision(rule, cart, given) for cart in shuffled]) for rule in rules),
        )


def _precision(rule: Doubles, cart: Ints, given: int) -> float:
    scores = rule[cart[:given]].sum(axis=0)
    scores[cart[:given]] = -1
    return np.isin(np.argpartition(-scores, 10)[:10], cart[given:]).mean()


def goal(recommender: Recommender, start: int, stop: int) -> Iterator[tuple[str, float]]:
    """Each test purchase is asked for at its own time, and from five of its user's events before."""
    state, ranks = recommender.ranker.state, defaultdict(list)
    edges = likes_in(state.graph, start, stop, stop)
    edges = edges[np.isin(state.graph.edges.type[edges], state.graph.find_types("purchase"))]
    for asked, query, item in ask([state], at_own_time(edges) + after_previous(state.graph, edges, start, 5)):
        for name in "", "purchase":
            found = np.array(top(recommender, "for-you", NO_ITEMS, query.user, name))
            ranks["five events before" if asked.early else "just before", name].append(rank_of(item, found))
    for (when, name), found in sorted(ranks.items()):
        yield (
            f"MRR@10 of purchases, {when}, {'with the goal' if name else 'by default'}",
            reciprocal(np.array(found)).mean(),
        )


def buy_again(recommender: Recommender, start: int, stop: int) -> Iterator[tuple[str, float]]:
    """Of a user's top 10 at the end of training, the share that they buy in the next week."""
    state, ours, commonest = recommender.ranker.state, [], []
    edges = state.graph.edges.take(slice(start, stop))
    week = edges.take(edges.time < edges.time[0] + 7 * 86_400)
    for user in np.unique(week.user).tolist():
        past, bought = state.graph.edges.item[state.signals.by_user.of(user)], week.item[week.user == user]
        ours.append(np.isin(top(recommender, "buy-again", NO_ITEMS, user), bought).sum() / 10)
        commonest.append(np.isin([item for item, _ in Counter(past.tolist()).most_common(10)], bought).sum() / 10)
    yield "buy-again: precision@10 on the next week", np.mean(ours)
    yield "the user's commonest purchases: the same", np.mean(commonest)


def audiences(recommender: Recommender, start: int, stop: int) -> Iterator[tuple[str, float]]:
    """Of the users who go on to choose an item, the share that its audience of 100 holds, beside the most active."""
    state, ours, active = recommender.ranker.state, [], []
    edges, most_active = (
        state.graph.edges.take(slice(start, stop)),
        (-state.signals.by_user.spans["length"]).argsort()[:100],
    )
    for item in np.random.default_rng(0).choice(edges.item, 300).tolist():
        users = np.unique(edges.user[edges.item == item])
        ours.append(np.isin(users, audience(recommender.ranker, item, 100)[0]).mean())
        active.append(np.isin(users, most_active).mean())
    yield "audience of 100: recall of an item's next users", np.mean(ours)
    yield "the 100 most active users: the same", np.mean(active)


MEASURES = {
    "amazon-beauty": [similar, audiences],
    "online-retail": [together, buy_again, audiences],
    "retailrocket-buyers": [goal],
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="holds NAME.csv and NAME.items.csv, gzipped or not")
    parser.add_argument("--sets", nargs="+", default=MEASURES, choices=MEASURES)
    parser.add_argument("--validation", action="store_true")
    parser.add_argument("--sentence-model", help="gives items embeddings; it needs sentence-transformers")
    options = parser.parse_args()
    print("| Data | Measure | Figure |\n|---|---|--:|")
    for name in options.sets:
        ledger = read_set(options.folder, name, any(options.folder.glob(f"{name}.items.*")))
        if options.sentence_model:
            add_embeddings(ledger, options.sentence_model)
        prepared = trained(ledger, options.validation)
        for measure in MEASURES[name]:
            for what, figure in measure(*prepared):
                print(f"| {name} | {what} | {figure:.3f} |", flush=True)
