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
from ..history import positives, standing, type_slots_of
from ..jodie.cells import TYPES, initial_weights
from ..jodie.training import Trainer
from ..progress import Progress
from ..state.version import Version
from ..static_embeddings import StaticEmbeddings, hash_embeddings
from .neighbours import nearest_rows

JODIE_WINDOW = 1_000_000  # the latest events; a refresh takes half as many
_REFRESH = 0.4  # of the effort of the first fit
_TOKENS_PER_EDGE, _TOKENS = 30, 12_000_000
_PASSES = 10  # of JODIE, on a small log
_FEWEST_CONTEXT = 50  # events, for a context type to be learned


class Embedder:
    """Each call of `fit` goes on from the last, on a longer prefix and in the same vector space."""

    def __init__(self, graph: Graph, stop: int, seed: int) -> None:
        self._graph, self._seed = graph, seed
        self._ctdne: Embedding | None = None
        self._item_digests = graph.items.digests
        self._weights = initial_weights(graph.feature_length)
        self._tuned = np.zeros((len(graph.items) + 1, LANES), np.float32)
        self.types = _learned_types(graph, stop)
        self._slots = type_slots_of(graph.types.names, self.types)

    def fit(self, stop: int, progress: Progress, last: bool = False) -> Version:
        """A version, with the hand-set ranker, from the first `stop` edges. The `last` call keeps less in memory."""
        graph = self._graph
        effort, reach = (1.0, JODIE_WINDOW) if self._ctdne is None else (_REFRESH, JODIE_WINDOW // 2)
        users, items, activity = self._fit_ctdne(graph.edges.take(slice(stop)), effort, progress)
        if last:
            self._ctdne = None
        return_freed_memory()
        fresh = (activity > 0) & ~self._tuned[:-1].any(axis=1)
        self._tuned[:-1][fresh] = 0.7 * items[fresh] + hash_embeddings(self._item_digests[fresh])

        numbers = np.arange(stop, dtype=np.int32)
        window = graph.edges.take(numbers[positives(graph.edges, self._slots, numbers)][-reach:])
        trainer = Trainer(window, self._slots, self._weights, self._seed)
        events = min(_PASSES * len(window.user), 2_500_000)
        trainer.fit(self._tuned, users, int(effort * max(events, 150_000)), effort**0.5, progress)
        self._weights = trainer.weights()
        del trainer  # its states are the largest thing held here
        statics = self._statics(users, items, activity)
        return Version(self._weights, statics, types=self.types)

    def _fit_ctdne(self, edges: Edges, effort: float, progress: Progress) -> tuple[Floats, Floats, Ints]:
        """The users' and the items' unit vectors by graph row, and how many edges each item has."""
        graph, liked = self._graph, standing(edges, self._slots)
        count = len(graph.items)
        options = CtdneOptions(
            dimensions=LANES,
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
        items, users = np.split(self._ctdne.vectors, [count])
        return _centred(users), _centred(items), np.bincount(targets, minlength=count).astype(np.int32)

    def _statics(self, users: Floats, items: Floats, activity: Ints) -> StaticEmbeddings:
        user_rows, item_rows = np.flatnonzero(users.any(axis=1)), np.flatnonzero(self._tuned[:-1].any(axis=1))
        user_digests, item_digests = self._graph.users.digests[user_rows], self._item_digests[item_rows]
        user_rows, item_rows = user_rows[user_digests.argsort()], item_rows[item_digests.argsort()]
        ctdne = _under_zeros(items, item_rows)
        return StaticEmbeddings(
            np.sort(user_digests),
            np.sort(item_digests),
            _under_zeros(users, user_rows),
            ctdne,
            _under_zeros(self._tuned, item_rows),
            nearest_rows(ctdne, np.append(0, activity[item_rows])),
        )


def _learned_types(graph: Graph, stop: int) -> list[str]:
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
    matrix = zeros((len(rows) + 1, LANES), np.float32)
    vectors.take(rows, 0, matrix[1:], "clip")
    return matrix
