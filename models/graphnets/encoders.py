"""History encoders: from a user's recent items to candidates, and to a score for any candidate.

Items are rows of the `item_vectors` that an encoder was fitted with. Any other item is -1.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from ...storage.errors import InputError
from ..progress import Progress, silent
from .ggnn import BARRED
from .histories import Histories, Ints, recent
from .readers import READERS, SIZE, Reader
from .training import Tensors, descend, find_device, load_weights, seeded, weights_of

Floats = NDArray[np.float32]

NEGATIVES = 256
EPOCHS = 30  # at most; the reader's STEPS is the other bound
FEWEST_STEPS = 150
SLICE = 256  # histories worked on at once


class Query(NamedTuple):
    """What an encoder made of one history. From `Encoder.queries`, each field has a leading batch axis."""

    vector: Floats  # [SIZE]
    window: NDArray[np.int64]

    def at(self, row: int) -> "Query":
        return Query(self.vector[row], self.window[row])


class Encoder:
    """A fitted reader on the CPU. Histories are oldest first; unknown items in them are passed over."""

    def __init__(self, reader: Reader) -> None:
        self._reader = reader.cpu().eval().requires_grad_(False)
        self._keys: Floats = reader.keys(torch.arange(len(reader.prior))).numpy()
        self._prior: Floats = reader.prior.numpy()

    @torch.inference_mode()
    def queries(self, histories: Sequence[Ints]) -> Query:
        windows = recent(histories, self._reader.LENGTH)
        vectors = np.empty((len(windows), SIZE), np.float32)
        for start in range(0, len(windows), SLICE):
            vectors[start : start + SLICE] = self._reader(torch.from_numpy(windows[start : start + SLICE]))[:, -1]
        vectors[windows[:, -1] < 0] = 0  # with nothing to read, popularity decides
        return Query(vectors, windows)

    def query(self, history: Ints) -> Query:
        return self.queries([history]).at(0)

    @torch.inference_mode()
    def scores(self, query: Query, candidates: Ints) -> Floats:
        """Log-odds, up to a constant for each query. An unknown item scores 0, as an unrelated, unseen one does."""
        keys = self._keys[candidates]
        scores = keys @ query.vector + self._prior[candidates]
        related = self._reader.relate(torch.from_numpy(query.window)[None], torch.from_numpy(keys))
        if related is not None:
            scores += related[0].numpy()
        return np.where(candidates >= 0, scores, np.float32(0))

    def top(self, query: Query, k: int, among: Ints | None = None) -> Ints:
        """The best `k` of the known rows `among`, or of all, best first. Pair scores only reorder a shortlist of 4k."""
        rows = slice(None) if among is None else among[among >= 0]
        rough = self._keys[rows] @ query.vector + self._prior[rows]
        shortlist = np.argpartition(-rough, 4 * k)[: 4 * k] if 4 * k < len(rough) else np.arange(len(rough))
        items = shortlist if isinstance(rows, slice) else rows[shortlist]
        return items[np.argsort(-self.scores(query, items), kind="stable")[:k]]

    def tensors(self) -> dict[str, NDArray[Any]]:
        return weights_of(self._reader)


def load_encoder(kind: str, tensors: Tensors) -> Encoder:
    reader = _reader_class(kind)(len(tensors.get("prior", ())))
    load_weights(reader, tensors)
    return Encoder(reader)


def fit_encoder(
    kind: str,
    users: Ints,
    items: Ints,
    item_vectors: Floats,
    device: str = "cpu",
    seed: int = 0,
    progress: Progress = silent,
) -> Encoder:
    """Learn to predict each user's next item from events in time order, starting from vectors [items, SIZE].

    The number of steps is capped, and a step's cost depends on neither the catalogue nor the log.
    """
    histories = Histories(users, items)
    if not len(histories.followed):
        raise InputError("a history encoder needs a user with at least two events")
    counts = np.bincount(histories.items, minlength=len(item_vectors)) + 1.0
    with seeded(seed):
        reader = _reader_class(kind)(len(item_vectors))
        # The noise tells apart items that start with equal or zero vectors.
        start = functional.normalize(torch.tensor(item_vectors)) + 0.02 * torch.randn(item_vectors.shape)
        reader.vectors.weight.data = functional.normalize(start)
        reader.prior = torch.tensor(0.5 * np.log(counts), dtype=torch.float32)
        reader.to(find_device(device))
        dense = [weight for weight in reader.parameters() if weight is not reader.vectors.weight]
        optimizers = torch.optim.Adam(dense, 3e-3, fused=True), torch.optim.SparseAdam([reader.vectors.weight], 1e-2)
        steps = EPOCHS * len(histories.followed) // (reader.BATCH * reader.OUTPUTS)
        loss = _SampledSoftmax(reader, histories, counts, np.random.default_rng(seed))
        descend(optimizers, loss, min(max(steps, FEWEST_STEPS), reader.STEPS), progress, f"{kind} encoder")
    return Encoder(reader)


def _reader_class(kind: str) -> type[Reader]:
    if kind not in READERS:
        raise InputError(f"no encoder is called {kind!r}; choose from {', '.join(READERS)}")
    return READERS[kind]


class _SampledSoftmax:
    """The loss of a random batch: each next item against shared negatives, less their log chance of being drawn."""

    def __init__(self, reader: Reader, histories: Histories, counts: NDArray[Any], random: np.random.Generator) -> None:
        self.reader, self.histories, self.random = reader, histories, random
        self.cumulative = np.cumsum(counts**0.75)
        self.log_q = torch.tensor(0.75 * np.log(counts)).to(reader.prior)

    def __call__(self) -> Tensor:
        reader, device = self.reader, self.log_q.device
        events = self.random.choice(self.histories.followed, reader.BATCH)
        spans = torch.tensor(self.histories.around(events, 1 - reader.LENGTH, 1), device=device)
        draws = self.random.random(NEGATIVES) * self.cumulative[-1]
        negatives = torch.tensor(np.searchsorted(self.cumulative, draws), device=device)
        windows = spans[:, :-1]
        real = windows[:, -reader.OUTPUTS :] >= 0
        queries, targets = reader(windows)[real], spans[:, -reader.OUTPUTS :][real]

        right, wrong = reader.keys(targets), reader.keys(negatives)
        logits = torch.cat(
            [
                ((queries * right).sum(1) + self._offset(targets))[:, None],
                (queries @ wrong.T + self._offset(negatives)).masked_fill(targets[:, None] == negatives, BARRED),
            ],
            1,
        )
        # The query has a loss of its own, since it alone draws up the shortlist.
        loss = -logits.log_softmax(1)[:, 0].mean()
        related = [part for keys in (right[:, None], wrong) if (part := reader.relate(windows, keys)) is not None]
        return loss - (logits + torch.cat(related, 1)).log_softmax(1)[:, 0].mean() if related else loss

    def _offset(self, rows: Tensor) -> Tensor:
        return self.reader.prior[rows] - self.log_q[rows]
