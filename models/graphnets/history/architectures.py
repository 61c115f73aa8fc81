"""Three sequence encoders, which turn a user's recent items into a vector that points at the next one."""

from typing import ClassVar

import torch
from torch import Tensor, nn
from torch.nn import functional

from ..block import Graphs
from ..ggnn import BARRED, GGNN, GatedReadout

SIZE = 64


class SequenceEncoder(nn.Module):
    """Maps windows [batch, LENGTH] of item rows, padded in front with -1, to queries [batch, OUTPUTS, SIZE].

    The queries belong to the window's last OUTPUTS places. An item's score is its unit vector times the query,
    plus its prior, plus whatever `relate` adds.
    """

    LENGTH: ClassVar[int]
    OUTPUTS: ClassVar[int] = 1
    BATCH: ClassVar[int] = 128
    STEPS: ClassVar[int]  # at most: about half a minute of one core
    prior: Tensor

    def __init__(self, items: int) -> None:
        super().__init__()
        self.vectors = nn.Embedding(items, SIZE, sparse=True)
        self.register_buffer("prior", torch.zeros(items))
        self.ages = nn.Parameter(0.1 * torch.randn(self.LENGTH, SIZE))
        self.dropout = nn.Dropout(0.25)
        self.norm = nn.LayerNorm(SIZE)

    def keys(self, rows: Tensor) -> Tensor:
        """Unit vectors, and zeros for -1."""
        return functional.normalize(self.vectors(rows.clamp(min=0)), dim=-1) * (rows >= 0)[..., None]

    def embed(self, rows: Tensor) -> Tensor:
        embedded: Tensor = self.dropout(self.keys(rows) * SIZE**0.5)
        return embedded

    def relate(self, windows: Tensor, keys: Tensor) -> Tensor | None:
        """A further score [batch, candidates] for keys [candidates, SIZE] or [batch, candidates, SIZE], if any."""
        return None


class GatedEncoder(SequenceEncoder):
    """SR-GNN (Wu et al. 2019): a GGNN over the window's transitions, then a gated readout beside the last item.

    Departures: an edge weighs one over its sender's visits in both directions, and the readout knows each age.
    """

    LENGTH, STEPS = 12, 2000

    def __init__(self, items: int) -> None:
        super().__init__(items)
        self.propagate = GGNN(SIZE, kinds=1, rounds=1)
        self.readout = GatedReadout(SIZE, SIZE)
        self.focus = nn.Linear(SIZE, SIZE)
        self.mix = nn.Linear(2 * SIZE, SIZE)

    def forward(self, windows: Tensor) -> Tensor:
        graphs, rows, places, last = transition_graphs(windows)
        nodes = self.propagate(graphs, self.embed(rows))[:, :SIZE]
        latest = nodes[last]
        whole = self.readout(graphs, nodes + self.ages[places] + self.focus(latest)[graphs.owners])
        queries: Tensor = self.norm(latest + self.mix(torch.cat([latest, whole], 1)))
        return queries[:, None]


def transition_graphs(windows: Tensor) -> tuple[Graphs, Tensor, Tensor, Tensor]:
    """A node for each distinct item of a window and an edge for each transition.

    Also each node's item and its latest place in the window, and each graph's last node, which is -1's if the
    window is empty.
    """
    place = torch.arange(windows.shape[1], device=windows.device)
    same = windows[:, :, None] == windows[:, None, :]
    latest = (same * place).amax(2)
    is_node = (latest == place) & ((windows >= 0) | (place == len(place) - 1))
    nodes = (is_node.flatten().cumsum(0) - 1).view_as(windows).gather(1, latest)
    moved = windows[:, :-1] >= 0
    senders, receivers, weights = nodes[:, :-1][moved], nodes[:, 1:][moved], 1 / same.sum(2)[:, :-1][moved]
    owners, places = is_node.nonzero(as_tuple=True)
    graphs = Graphs(senders, receivers, torch.zeros_like(senders), weights, owners, len(windows))
    return graphs, windows[is_node], places, nodes[:, -1]


class AttentionEncoder(SequenceEncoder):
    """SASRec (Kang and McAuley 2018), with one block: causal self-attention, trained at every place at once."""

    LENGTH, OUTPUTS, BATCH, STEPS = 24, 24, 32, 3000

    def __init__(self, items: int) -> None:
        super().__init__(items)
        self.layer = nn.TransformerEncoderLayer(SIZE, 2, 2 * SIZE, dropout=0.0, batch_first=True, norm_first=True)

    def forward(self, windows: Tensor) -> Tensor:
        causal = nn.Transformer.generate_square_subsequent_mask(self.LENGTH, windows.device)
        queries: Tensor = self.norm(self.layer(self.embed(windows) + self.ages, causal, is_causal=True))
        return queries


class RelationEncoder(SequenceEncoder):
    """A memory network (Sukhbaatar et al. 2015) under a relation network (Santoro et al. 2017).

    The last item attends to the window for some hops, which gives the query. Each (past item, candidate) pair then
    adds a score of its own: a rectified bilinear form, weighted by the past item's age.
    """

    LENGTH, STEPS, HOPS = 16, 2000, 2

    def __init__(self, items: int) -> None:
        super().__init__(items)
        self.asks = nn.ModuleList(nn.Linear(SIZE, SIZE) for _ in range(self.HOPS))
        self.reads = nn.ModuleList(nn.Linear(2 * SIZE, SIZE) for _ in range(self.HOPS))
        self.pair = nn.Linear(SIZE, SIZE, bias=False)
        self.threshold = nn.Parameter(torch.zeros(()))
        self.by_age = nn.Parameter(torch.full((self.LENGTH,), 1 / self.LENGTH))

    def forward(self, windows: Tensor) -> Tensor:
        memory = self.embed(windows) + self.ages
        empty = (windows < 0)[:, None] * BARRED
        query = memory[:, -1:]
        for ask, read in zip(self.asks, self.reads, strict=True):
            recalled = (ask(query) @ memory.mT / SIZE**0.5 + empty).softmax(2) @ memory
            query = query + read(torch.cat([query, recalled], 2))
        queries: Tensor = self.norm(query)
        return queries

    def relate(self, windows: Tensor, keys: Tensor) -> Tensor:
        past = self.keys(windows) * SIZE**0.5
        pairs: Tensor = ((past + self.pair(past)) @ keys.mT - self.threshold).relu()
        return ((self.by_age * (windows >= 0))[:, None] @ pairs)[:, 0]


ARCHITECTURES: dict[str, type[SequenceEncoder]] = {
    "ggnn": GatedEncoder,
    "attention": AttentionEncoder,
    "relation": RelationEncoder,
}
