"""How well items' vectors fit a user's: JODIE's prediction layer, and the cosines beside it."""

from typing import NamedTuple

from ...storage.compute.arrays import Floats, Ints
from ...storage.compute.dense import add_products, no_sums
from ...storage.compute.kernels import inlined, shared
from ...storage.compute.simd import LANES, load, prefetch_row, splat, store, total
from ..jodie.cells import Weights
from ..jodie.state import Vectors, project
from ..state.state import State
from .columns import Column
from .desk import Desk, place_of

# The rows of `Desk.probes`. The first four are the prediction layer's inputs, in its order.
PROJECTED, LAST_DYNAMIC, LAST_TUNED, USER_CTDNE, PREDICTED, GAINED, HABIT_TUNED, LAST_CTDNE, RECENT_CTDNE = range(9)
_PROFILE = 64  # items
_AHEAD = 6  # candidates


class Embeddings(NamedTuple):
    trained: bool
    weights: Weights
    vectors: Vectors
    users: Floats  # the version's CTDNE vectors
    items: Floats
    neighbours: Ints


def embeddings_of(state: State) -> Embeddings:
    version, statics = state.version, state.version.statics
    return Embeddings(
        version.embedded, version.jodie, state.jodie.vectors, statics.users, statics.items, statics.neighbours
    )


@shared
def aim(desk: Desk, embeddings: Embeddings, states: Floats, state: int) -> None:
    """Fill the probes, for the gathered history and the dynamic vector `states[state]`, or zeros if that is -1."""
    summary, probes, vectors, weights = desk.summary[0], desk.probes, embeddings.vectors, embeddings.weights
    probes[:] = 0
    if state >= 0:
        store(probes, PROJECTED, 0, project(weights, load(states, state, 0), summary["last_time"], summary["at"]))
    if summary["user"] >= 0:
        store(probes, USER_CTDNE, 0, load(embeddings.users, vectors.user_rows[summary["user"]], 0))
    habit = recent = splat(0.0)
    habits = recents = 1e-9
    for row in range(1, min(summary["past"], _PROFILE) + 1):
        past = desk.past[row]
        tuned, ctdne = (
            load(vectors.statics, past["item"], 0),
            load(embeddings.items, vectors.item_rows[past["item"]], 0),
        )
        if row == 1:
            store(probes, LAST_DYNAMIC, 0, load(vectors.items, past["item"], 0))
            store(probes, LAST_TUNED, 0, tuned)
            store(probes, LAST_CTDNE, 0, ctdne)
        habit, habits = habit + splat(past["habit"]) * tuned, habits + past["habit"]
        recent, recents = recent + splat(past["recent"]) * ctdne, recents + past["recent"]
    store(probes, HABIT_TUNED, 0, habit * splat(1 / habits))
    store(probes, RECENT_CTDNE, 0, recent * splat(1 / recents))
    predicted = load(weights.predictor, 4 * LANES, 0)
    summary["stay"] = weights.stay[4, 0]
    for row in range(4):
        summary["stay"] += total(load(probes, row, 0) * load(weights.stay, row, 0))
        sums = add_products(no_sums(), probes, (row, row, row, row), weights.predictor, row * LANES, 0)
        predicted = predicted + sums[0]
    store(probes, PREDICTED, 0, predicted)
    store(probes, GAINED, 0, predicted * load(weights.gain, 0, 0))


@inlined
def jodie_score(probes: Floats, vectors: Vectors, item: int) -> float:
    """If the user moves on: the log of how much likelier this item is than its popularity says, up to a constant."""
    static, dynamic = load(vectors.statics, item, 0), load(vectors.items, item, 0)
    return total(load(probes, PREDICTED, 0) * static + load(probes, GAINED, 0) * dynamic)


@shared
def compare(desk: Desk, embeddings: Embeddings) -> None:
    """Write the candidates' embedding features."""
    probes, vectors, features, summary = desk.probes, embeddings.vectors, desk.features, desk.summary[0]
    for slot in range(summary["candidates"]):
        item, coming = desk.candidates[slot], desk.candidates[min(slot + _AHEAD, summary["candidates"] - 1)]
        prefetch_row(vectors.items, coming)
        prefetch_row(vectors.statics, coming)
        prefetch_row(embeddings.items, vectors.item_rows[coming])
        dynamic, tuned = load(vectors.items, item, 0), load(vectors.statics, item, 0)
        ctdne = load(embeddings.items, vectors.item_rows[item], 0)
        score = jodie_score(probes, vectors, item)
        features[Column.JODIE, slot] = score
        features[Column.JODIE_GAP, slot] = score + features[Column.ITEM_SLOW, slot] - summary["best"]
        features[Column.JODIE_STAY, slot] = summary["stay"] * (desk.evidence[place_of(desk, item)]["past"] == 1)
        features[Column.JODIE_USER, slot] = total(dynamic * load(probes, PROJECTED, 0))
        features[Column.JODIE_LAST, slot] = total(dynamic * load(probes, LAST_DYNAMIC, 0))
        features[Column.TUNED_LAST, slot] = total(tuned * load(probes, LAST_TUNED, 0))
        features[Column.TUNED_HABIT, slot] = total(tuned * load(probes, HABIT_TUNED, 0))
        features[Column.CTDNE_USER, slot] = total(ctdne * load(probes, USER_CTDNE, 0))
        features[Column.CTDNE_LAST, slot] = total(ctdne * load(probes, LAST_CTDNE, 0))
        features[Column.CTDNE_RECENT, slot] = total(ctdne * load(probes, RECENT_CTDNE, 0))
        features[Column.ITEM_TRAINED, slot] = vectors.item_rows[item] > 0
