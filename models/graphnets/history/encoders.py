"""History encoders: from a user's recent items to candidates, and to a score for any candidate.

Items are rows of the `item_vectors` that an encoder was fitted with. Any other item is -1.
"""

from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from ....storage.artifacts.registry import Tensors
from ....storage.compute.arrays import Floats, Indexes, Longs
from ....storage.errors import InputError
from ...progress import Progress, silent
from ..descent import descend, find_device, load_weights, seeded, weights_of
from ..ggnn import BARRED
from .architectures import ARCHITECTURES, SIZE, SequenceEncoder
from .histories import TooFewHistoriesError, TrainingHistories, recent

NEGATIVES = 256
EPOCHS = 30  # at most; the network's STEPS is the other bound
FEWEST_STEPS = 150
REFRESH = 0.4  # of the steps, in a fit that goes on from another


class Encoded(NamedTuple):
    """What an encoder made of a history."""

    vector: Floats  # [SIZE]
    window: Longs


class Start(NamedTuple):
    """An earlier encoder to go on from."""

    tensors: Tensors
    rows: Indexes  # for each item, its row in that encoder, or -1


class Encoder:
    """A fitted network on the CPU. TrainingHistories are oldest first; unknown items in them are passed over."""

    def __init__(self, network: SequenceEncoder) -> None:
        self._network = network.cpu().eval().requires_grad_(False)
        self._keys: Floats = network.keys(torch.arange(len(network.prior))).numpy()
        self._prior: Floats = network.prior.numpy()

    @torch.inference_mode()
    def query(self, history: Indexes) -> Encoded:
        window = recent(history, self._network.LENGTH)
        if window[-1] < 0:  # with nothing to read, popularity decides
            return Encoded(np.zeros(SIZE, np.float32), window)
        return Encoded(self._network(torch.from_numpy(window)[None])[0, -1].numpy(), window)

    @torch.inference_mode()
    def scores(self, query: Encoded, candidates: Indexes) -> Floats:
        """Log-odds, up to a constant for each query. An unknown item scores 0, as an unrelated, unseen one does."""
        keys = self._keys[candidates]
        scores = np.vecdot(keys, query.vector) + self._prior[candidates]
        related = self._network.relate(torch.from_numpy(query.window)[None], torch.from_numpy(keys))
        if related is not None:
            scores += related[0].numpy()
        return np.where(candidates >= 0, scores, np.float32(0))

    def top(self, query: Encoded, k: int, among: Indexes | None = None) -> tuple[Indexes, Floats]:
        """The best `k` of the known rows `among`, or of all, with scores. Pair scores reorder a shortlist of 4k."""
        rows = slice(None) if among is None else among[among >= 0]
        rough = self._keys[rows] @ query.vector + self._prior[rows]
        shortlist = np.argpartition(-rough, 4 * k)[: 4 * k] if 4 * k < len(rough) else np.arange(len(rough))
        items = shortlist if isinstance(rows, slice) else rows[shortlist]
        scores = self.scores(query, items)
        best = np.argsort(-scores, kind="stable")[:k]
        return items[best], scores[best]

    def tensors(self) -> Tensors:
        return weights_of(self._network)


def load_encoder(kind: str, tensors: Tensors) -> Encoder:
    network = _architecture(kind)(len(tensors.get("prior", ())))
    load_weights(network, tensors)
    return Encoder(network)


def fit_encoder(
    kind: str,
    users: Indexes,
    items: Indexes,
    item_vectors: Floats,
    device: str = "cpu",
    seed: int = 0,
    progress: Progress = silent,
    start: Start | None = None,
) -> Encoder:
    """Learn to predict each user's next item from events in time order, starting from vectors [items, SIZE].

    The number of steps is capped, and a step's cost depends on neither the catalogue nor the log.
    """
    histories = TrainingHistories(users, items)
    if not len(histories.followed):
        raise TooFewHistoriesError("a history encoder needs a user with at least two events")
    counts = np.bincount(histories.items, minlength=len(item_vectors)) + 1.0
    with seeded(seed):
        network = _architecture(kind)(len(item_vectors))
        # The noise tells apart items that start with equal or zero vectors.
        noisy = functional.normalize(torch.tensor(item_vectors)) + 0.02 * torch.randn(item_vectors.shape)
        network.vectors.weight.data = functional.normalize(noisy)
        if start:
            _resume(network, start)
        network.prior = torch.tensor(0.5 * np.log(counts), dtype=torch.float32)
        network.to(find_device(device))
        dense = [weight for weight in network.parameters() if weight is not network.vectors.weight]
        optimizers = torch.optim.Adam(dense, 3e-3, fused=True), torch.optim.SparseAdam([network.vectors.weight], 1e-2)
        steps = EPOCHS * len(histories.followed) // (network.BATCH * network.OUTPUTS)
        steps = int(min(max(steps, FEWEST_STEPS), network.STEPS) * (REFRESH if start else 1))
        loss = _SampledSoftmax(network, histories, counts, np.random.default_rng(seed))
        descend(optimizers, loss, steps, progress, "Encoder, again" if start else "Encoder")
    return Encoder(network)


def _resume(network: SequenceEncoder, start: Start) -> None:
    """Take over the earlier weights, and the vectors of the items that it knew."""
    own, known = weights_of(network), start.rows >= 0
    own["vectors.weight"][known] = start.tensors["vectors.weight"][start.rows[known]]
    load_weights(network, {**start.tensors, "vectors.weight": own["vectors.weight"], "prior": own["prior"]})


def _architecture(kind: str) -> type[SequenceEncoder]:
    if kind not in ARCHITECTURES:
        raise InputError(f"no encoder is called {kind!r}; choose from {', '.join(ARCHITECTURES)}")
    return ARCHITECTURES[kind]


class _SampledSoftmax:
    """The loss of a random batch: each next item against shared negatives, less their log chance of being drawn."""

    def __init__(
        self, network: SequenceEncoder, histories: TrainingHistories, counts: NDArray[Any], random: np.random.Generator
    ) -> None:
        self.network, self.histories, self.random = network, histories, random
        self.cumulative = np.cumsum(counts**0.75)
        self.log_q = torch.tensor(0.75 * np.log(counts)).to(network.prior)

    def __call__(self) -> Tensor:
        network, device = self.network, self.log_q.device
        events = self.random.choice(self.histories.followed, network.BATCH)
        spans = torch.tensor(self.histories.around(events, 1 - network.LENGTH, 1), device=device)
        draws = self.random.random(NEGATIVES) * self.cumulative[-1]
        negatives = torch.tensor(np.searchsorted(self.cumulative, draws), device=device)
        windows = spans[:, :-1]
        real = windows[:, -network.OUTPUTS :] >= 0
        queries, targets = network(windows)[real], spans[:, -network.OUTPUTS :][real]

        right, wrong = network.keys(targets), network.keys(negatives)
        logits = torch.cat(
            [
                ((queries * right).sum(1) + self._offset(targets))[:, None],
                (queries @ wrong.T + self._offset(negatives)).masked_fill(targets[:, None] == negatives, BARRED),
            ],
            1,
        )
        # The query has a loss of its own, since it alone draws up the shortlist.
        loss = -logits.log_softmax(1)[:, 0].mean()
        related = [part for keys in (right[:, None], wrong) if (part := network.relate(windows, keys)) is not None]
        return loss - (logits + torch.cat(related, 1)).log_softmax(1)[:, 0].mean() if related else loss

    def _offset(self, rows: Tensor) -> Tensor:
        return self.network.prior[rows] - self.log_q[rows]
