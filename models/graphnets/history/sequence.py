"""A user's next n items, in order, from a GGS-NN over a small graph of their recent items and the candidates.

The network holds no item vectors. It reads the user's own transitions, and how often everybody went from one of
these items to another.
"""

from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from ....storage.artifacts.registry import Tensors
from ....storage.compute.arrays import Floats, Indexes
from ....storage.errors import FormatError
from ...progress import Progress, silent
from ..block import Graphs
from ..descent import descend, find_device, load_weights, seeded, weights_of
from ..ggnn import GGSNN
from .histories import TooFewHistoriesError, TrainingHistories, recent

LENGTH = 16  # items of history
SPANS = (1, 5)  # one kind of edge for "came next", one for "came within five events"
SUCCESSORS = 12  # for each item and span
PROPOSED = 48
RANDOM_NEGATIVES = 16  # random items in each training graph, since a caller's candidates can be any
OCCURS_AFTER = 4  # steps that training unrolls
EXAMPLES, BATCH, STEPS = 6_000, 24, 500


class Successors(NamedTuple):
    """What followed each item. The last row stands for unknown items, so that -1 finds it."""

    rows: NDArray[np.int32]  # [items + 1, spans, SUCCESSORS], commonest first, padded with -1
    shares: Floats  # the same shape
    popularity: Floats  # [items + 1], from 0 to 1

    @staticmethod
    def tally(histories: TrainingHistories, items: int) -> Successors:
        rows = np.full((items + 1, len(SPANS), SUCCESSORS), -1, np.int32)
        shares = np.zeros(rows.shape, np.float32)
        following = histories.around(histories.followed, 0, max(SPANS))
        for kind, span in enumerate(SPANS):
            later = following[:, 1 : span + 1]
            pairs, counts = np.unique((following[:, :1] * items + later)[later >= 0], return_counts=True)
            order = np.lexsort((-counts, pairs // items))
            (sources, targets), counts = np.divmod(pairs[order], items), counts[order]
            rank = np.arange(len(sources)) - np.searchsorted(sources, sources)
            share = counts / (np.bincount(sources, counts)[sources] + 2 * span)  # shrunk, where events are few
            kept = rank < SUCCESSORS
            rows[sources[kept], kind, rank[kept]], shares[sources[kept], kind, rank[kept]] = targets[kept], share[kept]
        popularity = np.log1p(np.bincount(histories.items, minlength=items + 1))
        return Successors(rows, shares, (popularity / max(popularity.max(), 1)).astype(np.float32))

    def propose(self, window: Indexes) -> Indexes:
        """The window's own items, and their likeliest successors."""
        rows = self.rows[window].ravel()
        votes = (self.shares[window] * _recency(window)[:, None, None]).ravel()
        items, inverse = np.unique(rows[rows >= 0], return_inverse=True)
        return np.union1d(window, items[np.argsort(-np.bincount(inverse, votes[rows >= 0]))[:PROPOSED]])

    def graph(self, window: Indexes, nodes: Indexes) -> tuple[Graphs, Tensor]:
        """The graph over `nodes`, which are ascending and hold all of `window`, and its annotations."""
        rows = self.rows[nodes]
        found = np.searchsorted(nodes, rows).clip(max=len(nodes) - 1)
        linked = (nodes[found] == rows) & (rows >= 0)
        senders, kinds, _ = np.nonzero(linked)
        visits = np.searchsorted(nodes, window)
        moves = np.column_stack([visits[:-1], visits[1:]])
        graph = Graphs.single(
            len(nodes),
            np.concatenate([np.column_stack([senders, found[linked]]), moves]),
            np.append(kinds, np.full(len(moves), len(SPANS))),
            np.append(np.sqrt(self.shares[nodes][linked]), _recency(moves)),
        )
        is_last = np.bincount(visits[-1:], minlength=len(nodes))
        seen = np.bincount(visits, minlength=len(nodes)) > 0
        lately = np.bincount(visits, _recency(window), len(nodes))
        return graph, torch.tensor(
            np.column_stack([is_last, seen, lately, self.popularity[nodes]]), dtype=torch.float32
        )


def _recency(oldest_first: Indexes) -> NDArray[np.float64]:
    return 0.75 ** np.arange(len(oldest_first), dtype=np.float64)[::-1]


def _network() -> GGSNN:
    return GGSNN(annotations=4, size=16, kinds=len(SPANS) + 1, rounds=2)


class Sequencer:
    """A fitted next-n model on the CPU. Items are the rows it was fitted on; any other is -1."""

    def __init__(self, network: GGSNN, successors: Successors) -> None:
        self._network, self._successors = network.cpu().eval(), successors

    def propose(self, history: Indexes) -> Indexes:
        """Candidates of the kind that it was trained on, for callers who have none."""
        return self._successors.propose(_window(history))

    @torch.inference_mode()
    def predict(self, history: Indexes, candidates: Indexes, n: int, distinct: bool = False) -> tuple[Indexes, Floats]:
        """The next `n` items, and the chance of each among the candidates, given those before it.

        Only known candidates are emitted, so there are fewer than `n` if none is known or `distinct` ones run out.
        """
        window, known = _window(history), np.unique(candidates[candidates >= 0])
        steps = min(n, len(known)) if distinct or not len(known) else n
        if not steps:
            return known[:0], np.empty(0, np.float32)
        nodes = np.union1d(window, known)
        allowed = torch.from_numpy(np.isin(nodes, known))
        outputs = self._network(*self._successors.graph(window, nodes), steps, allowed=allowed, distinct=distinct)[0]
        return nodes[outputs.argmax(1).numpy()], outputs.amax(1).exp().numpy()

    def tensors(self) -> Tensors:
        return weights_of(self._network) | self._successors._asdict()


def _window(history: Indexes) -> Indexes:
    window = recent(history, LENGTH)
    return window[window >= 0]


def load_sequencer(tensors: Tensors) -> Sequencer:
    network = _network()
    load_weights(network, tensors)
    if not tensors.keys() >= set(Successors._fields):
        raise FormatError("the saved sequence model has no table of successors")
    return Sequencer(network, Successors(*(tensors[name] for name in Successors._fields)))


def fit_sequencer(
    users: Indexes, items: Indexes, catalogue: int, device: str = "cpu", seed: int = 0, progress: Progress = silent
) -> Sequencer:
    """Fit on events in time order, whose items are rows below `catalogue`. The network's training is capped."""
    where, random = find_device(device), np.random.default_rng(seed)
    histories = TrainingHistories(users, items)
    # The network learns from events later than the counts it reads, or it would learn that they hold the answer.
    cut = len(items) * 3 // 4
    earlier = Successors.tally(TrainingHistories(users[:cut], items[:cut]), catalogue)
    events = random.permutation(histories.followed[histories.times[histories.followed + 1] >= cut])[:EXAMPLES]
    spans = histories.around(events, 1 - LENGTH, OCCURS_AFTER)
    examples = [_example(earlier, span, random.choice(histories.items, RANDOM_NEGATIVES)) for span in spans]
    examples = [example for example in examples if example[2].max() >= 0]
    if len(examples) < BATCH:
        raise TooFewHistoriesError("a sequence model needs more events: too few late ones follow from the earlier ones")

    def loss() -> Tensor:
        graphs, annotations, targets = zip(*(examples[i] for i in random.choice(len(examples), BATCH)), strict=True)
        return network.loss(
            Graphs.join(graphs).to(where), torch.cat(annotations).to(where), torch.stack(targets).to(where)
        )

    with seeded(seed):
        network = _network().to(where)
        optimizer = torch.optim.Adam(network.parameters(), 1e-2, fused=True)
        descend([optimizer], loss, min(STEPS, 60 + len(examples) // 4), progress, "Sequence model")
    return Sequencer(network, Successors.tally(histories, catalogue))


def _example(successors: Successors, span: Indexes, negatives: Indexes) -> tuple[Graphs, Tensor, Tensor]:
    """A target that is not among the nodes is -1: adding it to the graph would give it away."""
    window, ahead = _window(span[:LENGTH]), span[LENGTH:]
    nodes = np.union1d(successors.propose(window), negatives)
    targets = np.where(np.isin(ahead, nodes), nodes.searchsorted(ahead), -1)
    return *successors.graph(window, nodes), torch.tensor(targets)
