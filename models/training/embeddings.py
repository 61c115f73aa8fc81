"""Fitting CTDNE, then JODIE on its vectors, to a prefix of the graph."""

import numpy as np
from numpy.typing import NDArray

from ...storage.compute.arrays import Floats, Ints, zeros
from ...storage.compute.simd import LANES
from ...storage.feedback import CONTEXT, TARGET
from ...storage.graph.graph import Edges, Graph
from ...storage.system.memory import return_freed_memory
from ..ctdne.embedding import embed
from ..ctdne.options import CtdneOptions
from ..ctdne.skipgram import Embedding
from ..graphnets.descent import find_device
from ..history import positives, standing, type_slots_of
from ..jodie.cells import TYPES, initial_weights
from ..jodie.clusters import cluster
from ..jodie.conduct import Conduct
from ..jodie.online import Rates
from ..jodie.softmax import LASTING
from ..jodie.training import Schedule, Tables, Trainer
from ..jodie.window import TrainingWindow
from ..progress import Progress
from ..state.version import Version
from ..static_embeddings import CTDNE_WIDTH, FIRST_SQUARE, StaticEmbeddings, hash_embeddings, rows_of
from .neighbours import nearest_rows

JODIE_WINDOW = 1_000_000  # the latest events
CONDUCT = Conduct(Rates(new_keys=0.02, trained_keys=0.005, predictor=0.004), hashed=0.3, lasting=LASTING, places=96)
_PASSES, _MOST_EVENTS = 10, 6_000_000  # of JODIE's first fit
_CATCH_UP_PASSES, _CATCH_UP_EVENTS, _CATCH_UP_PACE = 5, 1_000_000, 0.6
_CATCH_UP_WINDOW = 10  # times the new events
_ENOUGH_NEW, _ENOUGH_SHARE = 10_000, 0.1  # with fewer new events than both, a fit changes less, in proportion
_WIDE_FROM, _WIDE_EVENTS_PER_ITEM = 250_000, 70
_TOKENS_PER_EDGE, _TOKENS, _CATCH_UP_TOKENS = 30, 12_000_000, 0.4
_FIRST_LENGTH = 0.5  # of an item's static vector
_KEPT_SQUARES = 0.7  # from one fit to the next, or an item's steps would shrink for ever
_FEWEST_CONTEXT = 50  # events, for a context type to be learned


class Embedder:
    """Each call of `fit` goes on from the last, or from a `live` version, on a longer prefix of the graph."""

    def __init__(self, graph: Graph, stop: int, device: str, seed: int, live: Version | None = None) -> None:
        self._graph, self._device, self._seed = graph, find_device(device), seed
        self.types = live.types if live else learned_types(graph, stop)
        self._slots = type_slots_of(graph.types.names, self.types)
        self._weights = live.jodie if live else initial_weights(graph.feature_length, _width_for(graph, stop))
        self._tuned = np.zeros((len(graph.items), self._weights.width), np.float32)
        self._squares = np.full(len(graph.items), FIRST_SQUARE, np.float32)
        self._ctdne: Embedding | None = None
        self._units = np.zeros((len(graph.items) + len(graph.users), CTDNE_WIDTH), np.float32)  # its vectors, centred
        self._fitted = 0  # edges
        if live:
            self._start_from(live, stop)

    def _start_from(self, live: Version, stop: int) -> None:
        graph, statics = self._graph, live.statics
        items = rows_of(statics.item_digests, graph.items.digests)
        users = rows_of(statics.user_digests, graph.users.digests)
        self._tuned, self._squares = statics.tuned[items], statics.squares[items]
        self._units = np.vstack([statics.items[items], statics.users[users]])
        self._ctdne = Embedding(self._units, np.zeros_like(self._units))
        self._fitted = int(graph.edges.time[:stop].searchsorted(live.until, "right"))

    def fit(self, stop: int, progress: Progress, last: bool = False) -> Version:
        """A version, with the hand-set ranker, from the first `stop` edges. The `last` call keeps less in memory."""
        graph, new = self._graph, max(0, stop - self._fitted)
        start = max(0, stop - max(_CATCH_UP_WINDOW * new, JODIE_WINDOW // 10)) if self._fitted else 0
        users, items = self._fit_ctdne(graph.edges.take(slice(start, stop)), progress)
        if last:
            self._ctdne = None
        return_freed_memory()
        numbers = np.arange(start, stop, dtype=np.int32)
        numbers = numbers[positives(graph.edges, self._slots, numbers)][-JODIE_WINDOW:]
        fresh = np.flatnonzero(items.any(axis=1) & ~self._tuned.any(axis=1))
        self._tuned[fresh] = hash_embeddings(graph.items.digests[fresh], self._weights.width)
        self._tuned[fresh, :CTDNE_WIDTH] += items[fresh]
        self._tuned[fresh] *= _FIRST_LENGTH
        trust = min(1.0, new / min(_ENOUGH_NEW, _ENOUGH_SHARE * stop))
        self._squares[:] = FIRST_SQUARE + _KEPT_SQUARES**trust * (self._squares - FIRST_SQUARE)
        if new and len(numbers):
            self._fit_jodie(numbers, trust, progress)
        self._fitted = stop
        return self._version(stop, users, items)

    def _fit_jodie(self, numbers: Ints, trust: float, progress: Progress) -> None:
        schedule = Schedule(min(_PASSES, _MOST_EVENTS / len(numbers)))
        if self._fitted:
            first_new = min(int(numbers.searchsorted(self._fitted)), len(numbers) - 1)
            passes = min(_CATCH_UP_PASSES, _CATCH_UP_EVENTS / (len(numbers) - first_new))
            schedule = Schedule(passes, first_new, _CATCH_UP_PACE, trust)
        window = TrainingWindow(self._graph.edges.take(numbers), self._slots, self._device)
        trainer = Trainer(window, self._weights, Tables(self._tuned, self._squares), self._device, self._seed)
        self._weights = trainer.fit(schedule, progress)

    def _fit_ctdne(self, edges: Edges, progress: Progress) -> tuple[Floats, Floats]:
        """The users' and the items' unit vectors by graph row."""
        graph, liked = self._graph, standing(edges, self._slots)
        count, effort = len(graph.items), _CATCH_UP_TOKENS if self._fitted else 1.0
        options = CtdneOptions(
            dimensions=CTDNE_WIDTH,
            window=5,
            walk_length=20,
            min_walk_length=3,
            walks_per_node=1_000,
            next_edge="linear",
            max_tokens=int(effort * min(_TOKENS_PER_EDGE * len(edges.user) + 100_000, _TOKENS)),
            seed=self._seed,
        )
        sources, targets, nodes = edges.user[liked] + count, edges.item[liked], count + len(graph.users)
        self._ctdne = embed(sources, targets, edges.time[liked], nodes, options, start=self._ctdne, progress=progress)
        walked = np.bincount(np.append(sources, targets), minlength=nodes) > 0
        for side in (np.arange(nodes) < count, np.arange(nodes) >= count):  # others have missed this fit's drift
            self._units[side & walked] = _centred(self._ctdne.vectors[side & walked])
        return self._units[count:], self._units[:count]

    def _version(self, stop: int, users: Floats, items: Floats) -> Version:
        graph = self._graph
        user_rows, item_rows = np.flatnonzero(users.any(axis=1)), np.flatnonzero(self._tuned.any(axis=1))
        user_digests, item_digests = graph.users.digests[user_rows], graph.items.digests[item_rows]
        user_rows, item_rows = user_rows[user_digests.argsort()], item_rows[item_digests.argsort()]
        liked = graph.edges.item[:stop][graph.edges.role[:stop] == TARGET]
        activity = np.append(0, np.bincount(liked, minlength=len(graph.items))[item_rows])
        ctdne, tuned = _under_zeros(items, item_rows), _under_zeros(self._tuned, item_rows)
        statics = StaticEmbeddings(
            np.sort(user_digests),
            np.sort(item_digests),
            _under_zeros(users, user_rows),
            ctdne,
            tuned,
            np.append(np.float32(FIRST_SQUARE), self._squares[item_rows]),
            nearest_rows(ctdne, activity),
        )
        until, clusters = float(graph.edges.time[stop - 1]), cluster(tuned, activity, self._seed)
        return Version(self._weights, statics, types=self.types, until=until, conduct=CONDUCT, clusters=clusters)


def _width_for(graph: Graph, stop: int) -> int:
    """Twice the width takes twice the memory and time, and pays only where items have the events to fill it."""
    items = graph.edges.item[max(0, stop - JODIE_WINDOW) : stop]
    return LANES * (1 + (len(items) >= max(_WIDE_FROM, _WIDE_EVENTS_PER_ITEM * len(np.unique(items)))))


def learned_types(graph: Graph, stop: int) -> list[str]:
    """The commonest types of the targets and the context among the first `stop` edges."""
    types, roles = graph.edges.type[:stop], graph.edges.role[:stop]
    targets, context = (np.bincount(types[roles == role], minlength=len(graph.types)) for role in (TARGET, CONTEXT))
    uses = targets + context * (context >= _FEWEST_CONTEXT)
    return [graph.types.names[row] for row in np.argsort(-uses, kind="stable")[:TYPES] if uses[row]]


def _centred(vectors: Floats) -> Floats:
    """Skip-gram's vectors share one strong direction, which says nothing about any of them. Zero rows stay zero."""
    known = vectors.any(axis=1, keepdims=True)
    centred = vectors - vectors.sum(axis=0) / np.float32(max(1, int(known.sum())))
    centred *= known / np.sqrt(np.einsum("ij,ij->i", centred, centred) + np.float32(1e-12))[:, None]
    return centred


def _under_zeros(vectors: Floats, rows: NDArray[np.intp]) -> Floats:
    matrix = zeros((len(rows) + 1, vectors.shape[1]), np.float32)
    vectors.take(rows, 0, matrix[1:], "clip")
    return matrix
