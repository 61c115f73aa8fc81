"""The kernels that move JODIE's live vectors: by events in order, by merges, and by events that are only folded in."""

from typing import NamedTuple

from ...storage.compute.arrays import Bytes, Doubles, Floats, Ints, Rows
from ...storage.compute.dense import add_scaled
from ...storage.compute.kernels import inlined, kernel, shared
from ...storage.compute.simd import prefetch_row
from ...storage.feedback import TARGET
from ...storage.graph.graph import Edges
from ..history import is_positive
from . import online
from .cells import Weights, context_columns, describe, move_item, move_user, normalise, read_vectors
from .prediction import encode

NOBODY = -1  # whom an erased user is merged into
FOLDED_IN = 24  # of a user's last positive events, where some of those came before the edges that were applied
_SEARCHED = 256  # events, among which those are looked for


class Vectors(NamedTuple):
    """Items' arrays are by graph row. Only users with an applied event have a dynamic vector, and row 0 is zeros."""

    users: Floats
    user_times: Doubles  # like `users`
    last_items: Ints  # like `users`: one more than the item of their last event, or 0
    user_places: Ints  # by graph row: the row of `users`
    user_rows: Ints  # by graph row: the row of the version's static embeddings
    items: Floats
    item_times: Doubles
    last_users: Ints  # the place of the user of each item's last event
    item_rows: Ints
    keys: Floats
    squares: Floats  # Adagrad's sum for each key
    graph_items: Ints  # for each item row of the static embeddings, one more than its graph row, or 0
    type_slots: Bytes  # for each of the graph's types, one more than its place among the version's, or 0


class Learning(NamedTuple):
    """How a version learns on line. Before the edge `live_from`, only items that are new to it do."""

    rates: online.Rates
    until: float  # the time of the last event that training saw
    live_from: int
    learner: online.Learner
    work: online.Work


@kernel
def apply_edges(
    weights: Weights,
    vectors: Vectors,
    learning: Learning,
    edges: Edges,
    span: tuple[int, int],
    merges: Ints,
    places: int,
    inputs: Floats,
) -> tuple[int, int]:
    """Apply a span of edges, and the merges up to its end. Returns the places then in use, and the merges applied."""
    (start, stop), merged = span, 0
    for edge in range(start, stop + 1):
        while merged < len(merges) and merges[merged, 0] <= edge:
            places, merged = _merge(vectors, merges[merged, 1], merges[merged, 2], places), merged + 1
        if edge < stop and is_positive(edges, vectors.type_slots, edge):
            coming = min(edge + 1, stop - 1)
            prefetch_row(vectors.users, vectors.user_places[edges.user[coming]])
            prefetch_row(vectors.keys, edges.item[coming])
            prefetch_row(vectors.items, edges.item[coming])
            places = _give_place(vectors, edges.user[edge], places)
            if learning.rates.new_keys and edges.role[edge] == TARGET:
                _learn_from(weights, vectors, learning, edges, edge)
            _step(weights, vectors, edges, edge, inputs)
    return places, merged


@inlined
def _give_place(vectors: Vectors, user: int, places: int) -> int:
    if vectors.user_places[user]:
        return places
    vectors.user_places[user] = places
    return places + 1


@inlined
def _learn_from(weights: Weights, vectors: Vectors, learning: Learning, edges: Edges, edge: int) -> None:
    """An event is no example if its user was also the last on its item."""
    place, item, learner = vectors.user_places[edges.user[edge]], edges.item[edge], learning.learner
    last, only_new = vectors.last_items[place] - 1, edge < learning.live_from
    if last < 0 or last == item or vectors.last_users[item] == place:
        return
    if only_new and edges.time[edge] <= learning.until:
        online.remember(learner, item)
    elif online.has_room_for(learner, place):
        inputs = learner.inputs[online.add_example(learner, place, item)]
        idle = edges.time[edge] - vectors.user_times[place]
        encode(weights, vectors.users[place], vectors.keys[last], idle, inputs)
        if online.is_due(learner):
            items = online.ItemKeys(vectors.keys, vectors.squares, vectors.item_rows)
            online.learn(learner, weights.predictor, items, learning.rates, only_new, learning.work)


@inlined
def _step(weights: Weights, vectors: Vectors, edges: Edges, edge: int, inputs: Floats) -> None:
    place, item, time = vectors.user_places[edges.user[edge]], edges.item[edge], edges.time[edge]
    before = vectors.user_times[place], vectors.item_times[item]
    describe(weights.scaling, vectors.type_slots, edges, edge, before, inputs[0, context_columns(weights)])
    read_vectors(vectors.users, place, vectors.keys, item, inputs)
    move_user(weights, inputs, vectors.users, place)
    move_item(weights, inputs, vectors.items, vectors.keys, item)
    vectors.user_times[place], vectors.item_times[item] = max(time, before[0]), max(time, before[1])
    vectors.last_items[place], vectors.last_users[item] = item + 1, place


@shared
def _merge(vectors: Vectors, visitor: int, user: int, places: int) -> int:
    """The user's vector becomes the mean of the two, with the more recent one counted twice. The visitor's goes."""
    source = vectors.user_places[visitor]
    if source and user != NOBODY:
        places = _give_place(vectors, user, places)
        target = vectors.user_places[user]
        later = target if vectors.user_times[source] < vectors.user_times[target] else source
        add_scaled(vectors.users, target, 0.5 if later == target else 2.0, vectors.users, source)
        normalise(vectors.users, target)
        vectors.user_times[target], vectors.last_items[target] = vectors.user_times[later], vectors.last_items[later]
    vectors.users[source] = vectors.user_times[source] = vectors.last_items[source] = 0
    vectors.user_places[visitor] = vectors.user_rows[visitor] = 0
    return places


@kernel
def recall(
    weights: Weights,
    vectors: Vectors,
    edges: Edges,
    by_user: tuple[Rows, Ints],
    first: int,
    users: Ints,
    inputs: Floats,
    out: Floats,
) -> None:
    """Each user's vector as it is kept, unless some of their last events came before the edge `first`."""
    spans, arena = by_user
    for row, user in enumerate(users):
        history = arena[spans[user]["start"] : spans[user]["start"] + spans[user]["length"]]
        start, found, missed = len(history), 0, False
        while start > max(0, len(history) - _SEARCHED) and found < FOLDED_IN:
            start -= 1
            if is_positive(edges, vectors.type_slots, history[start]):
                found, missed = found + 1, missed or history[start] < first
        if missed:
            before = edges.time[history[start - 1]] if start else 0.0
            fold_in(weights, vectors, edges, history[start:], before, inputs, out[row : row + 1])
        else:
            add_scaled(out, row, 1.0, vectors.users, vectors.user_places[user])


@kernel
def fold_in(
    weights: Weights, vectors: Vectors, edges: Edges, numbers: Ints, time: float, inputs: Floats, vector: Floats
) -> None:
    """Move `vector` [1, width], of a user last seen at `time`, through these edges. No item moves."""
    for edge in numbers:
        if is_positive(edges, vectors.type_slots, edge):
            item = edges.item[edge]
            before = time, vectors.item_times[item]
            describe(weights.scaling, vectors.type_slots, edges, edge, before, inputs[0, context_columns(weights)])
            read_vectors(vector, 0, vectors.keys, item, inputs)
            move_user(weights, inputs, vector, 0)
            time = max(time, edges.time[edge])
