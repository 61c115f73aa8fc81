"""The kernels of featurizing and retrieval give what `ranking_reference` does, on random streams."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from ranking_reference import Reference
from streams import START, ledger_of

from nextedge.models.jodie.cells import initial_weights
from nextedge.models.ranking.pipeline import Ranker
from nextedge.models.ranking.query import Query
from nextedge.models.ranking.retrieval import RetrievalSource
from nextedge.models.ranking.scorer import FEATURES, ROWS
from nextedge.models.state.state import State
from nextedge.models.state.version import Version
from nextedge.models.static_embeddings import NEIGHBOURS, StaticEmbeddings
from nextedge.storage.compute.arrays import aligned
from nextedge.storage.feedback import Meanings
from nextedge.storage.log.records import Item, Items

ITEMS, TYPES = 420, ["view", "rating", "purchase", "hover", "dislike", "impression"]


def random_state(seed, users):
    """Sessions, baskets, ratings and dislikes, under a version with random weights that knows most of the items."""
    random, count = np.random.default_rng(seed), 2_500
    people = np.repeat(random.integers(users, size=count), random.integers(1, 6, count))[:count]
    items = np.where(random.random(count) < 0.5, random.zipf(1.4, count), random.integers(ITEMS, size=count)) % ITEMS
    times = START + np.cumsum(random.choice([0, 7, 300, 4_000], count, p=[0.2, 0.5, 0.2, 0.1]))
    types = random.choice(TYPES, count, p=[0.5, 0.2, 0.1, 0.1, 0.05, 0.05])
    values = np.where(types == "rating", random.integers(1, 6, count), np.nan).astype(np.float32)
    ledger = ledger_of(people, items, times, types=types.tolist(), values=values)
    ledger.graph.set_meanings(Meanings().updated({"hover": "context"}))
    categories = [[f"c{each}" for each in random.integers(30, size=random.integers(3))] for _ in range(ITEMS + 20)]
    ledger.enter(Items([Item(f"i{number}", categories=own) for number, own in enumerate(categories)]))

    def noise(*shape):
        return aligned(random.normal(0, 0.1, shape).astype(np.float32))

    known = [np.sort(ids.digests[len(ids) // 9 :]) for ids in (ledger.graph.users, ledger.graph.items)]
    tables = [noise(len(known[side]) + 1, 64) * (np.arange(len(known[side]) + 1) > 0)[:, None] for side in (0, 1, 1)]
    neighbours = random.permuted(np.tile(np.arange(len(tables[1]), dtype=np.int32), (len(tables[1]), 1)), axis=1)
    statics = StaticEmbeddings(*known, *tables, np.ones(len(tables[1]), np.float32), neighbours[:, :NEIGHBOURS].copy())
    weights = initial_weights()
    weights = weights._replace(**{name: noise(*getattr(weights, name).shape) for name in weights._fields[3:]})
    state = State.of(ledger, Version(weights, statics, types=TYPES[:4]))
    state.advance()
    return state


def cases(seed, users, wait):
    state = random_state(seed, users)
    ranker, at = Ranker(state), state.graph.edges.time[state.graph.size - 1] + wait
    for user in state.graph.edges.user[[3, 1_000, state.graph.size - 1]].tolist():
        yield ranker, ranker.featurize(Query(user, at)).tolist(), Reference(state, user, at)


def transformed(value, offset):
    """The logarithm is exact at powers of two, and linear between them."""
    mantissa, exponent = np.frexp(value + offset)
    return exponent + 2 * mantissa - 2 if offset else value


streams = given(st.integers(0, 999), st.sampled_from([25, 90, 900]), st.sampled_from([0, 60, 90_000]))


@streams
@settings(max_examples=8)
def test_every_feature_has_the_value_of_its_plain_definition(seed, users, wait):
    for ranker, items, reference in cases(seed, users, wait):
        for slot, expected in zip(range(0, len(items), 3), reference.features(items[::3]), strict=True):
            assert expected.keys() == FEATURES.keys() - {"encoder"}  # `test_fitting.py` checks that one
            for name, value in expected.items():
                wanted, slack = transformed(float(value), FEATURES[name].transform), 0.4 if "nearby" in name else 2e-3
                assert ranker.buffers.features[ROWS[name], slot] == pytest.approx(wanted, abs=slack), name


@streams
@settings(max_examples=8)
def test_each_source_takes_its_best_items_as_far_as_it_has_room(seed, users, wait):
    rounding = 0.1  # retrieval scores are rough logarithms, in whole steps
    for ranker, items, reference in cases(seed, users, wait):
        sources = [RetrievalSource(code).name.lower() for code in ranker.candidates.sources[: len(items)]]
        closed, count = set(reference.disliked), 0
        for name, offers, most in reference.offers():
            taken = {item for item, source in zip(items, sources, strict=True) if source == name}
            offered = {item: score for item, score in offers.items() if item not in closed}
            assert taken <= offered.keys(), name
            room = min(len(offered), most(count) - count)
            assert len(taken) == room or (name == "ctdne" and len(taken) < room), name  # it may offer an item twice
            passed_over = [score for item, score in offered.items() if item not in taken]
            assert all(offered[item] + rounding >= max(passed_over, default=-np.inf) for item in taken), name
            closed, count = closed | taken, count + len(taken)
        assert count == len(items)
