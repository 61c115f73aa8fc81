"""Gated graph networks and gated graph sequence networks (Li, Tarlow, Brockschmidt, Zemel 2016)."""

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch_geometric.utils import to_dense_batch

from .block import Block, Graphs, NodeInputs

BARRED = -1e9  # a score that is never chosen; minus infinity would turn an empty softmax into NaN


class GatedBlock(Block):
    """A linear message for each kind of edge, scaled by the edge's weight, and a GRU at each node."""

    def __init__(self, size: int, kinds: int) -> None:
        super().__init__()
        self.kinds = kinds
        self.messages = nn.Linear(size, kinds * size)
        self.cell = nn.GRUCell(size, size)

    def update_edges(self, graphs: Graphs, nodes: Tensor) -> Tensor:
        messages: Tensor = self.messages(nodes).view(-1, nodes.shape[1])
        return messages.index_select(0, graphs.senders * self.kinds + graphs.kinds) * graphs.weights[:, None]

    def update_nodes(self, inputs: NodeInputs) -> Tensor:
        updated: Tensor = self.cell(inputs.incoming, inputs.own)
        return updated


class GGNN(nn.Module):
    """Spreads annotations, padded to `size`, along and against the edges for some rounds."""

    def __init__(self, size: int, kinds: int, rounds: int) -> None:
        super().__init__()
        self.size, self.rounds = size, rounds
        self.block = GatedBlock(size, 2 * kinds)

    def forward(self, graphs: Graphs, annotations: Tensor) -> Tensor:
        """[nodes, a] to [nodes, size + a]: each node's last state, then its annotations."""
        graphs = graphs.both_ways()
        nodes = functional.pad(annotations, (0, self.size - annotations.shape[1]))
        for _ in range(self.rounds):
            nodes = self.block(graphs, nodes)
        return torch.cat([nodes, annotations], 1)


class GatedReadout(nn.Module):
    """A vector for each graph: the sum of what its nodes say, each through a gate of its own."""

    def __init__(self, width: int, size: int) -> None:
        super().__init__()
        self.layer = nn.Linear(width, 2 * size)

    def forward(self, graphs: Graphs, nodes: Tensor) -> Tensor:
        gate, value = self.layer(nodes).chunk(2, 1)
        return graphs.pool(gate.sigmoid() * value.tanh())


class GGSNN(nn.Module):
    """Emits one node a step, or one of `classes` for the whole graph. With one step it is a GGNN with an output.

    Each step propagates afresh from the given annotations and from latent ones, which the step before wrote. The
    paper leaves the latent ones to track the output; here a node is also told that it was emitted, and when.
    """

    LATENT = 2

    def __init__(self, annotations: int, size: int, kinds: int, rounds: int, classes: int = 0) -> None:
        super().__init__()
        width = size + annotations + self.LATENT + 2
        self.propagate = GGNN(size, kinds, rounds)
        self.annotate = nn.Linear(width, self.LATENT)
        self.readout = GatedReadout(width, size) if classes else None
        self.output = nn.Linear(size, classes) if classes else _scorer(width, size)

    def forward(
        self,
        graphs: Graphs,
        annotations: Tensor,
        steps: int,
        targets: Tensor | None = None,
        allowed: Tensor | None = None,
        distinct: bool = False,
    ) -> Tensor:
        """Log-probabilities [graphs, steps, choices], over the classes or the nodes in order within their graph.

        The likeliest node is emitted, unless `targets` [graphs, steps] says which (-1 for none). Only `allowed`
        nodes can be, and each just once if `distinct`.
        """
        place = torch.arange(len(annotations), device=annotations.device)
        place = place - torch.searchsorted(graphs.owners, graphs.owners)
        latent = annotations.new_zeros(len(annotations), self.LATENT)
        latest = emitted = torch.zeros_like(place, dtype=torch.bool)
        barred = emitted if allowed is None else ~allowed
        outputs = []
        for step in range(steps):
            nodes = self.propagate(graphs, torch.cat([annotations, latent, latest[:, None], emitted[:, None]], 1))
            outputs.append(self._scores(graphs, nodes, barred | emitted if distinct else barred).log_softmax(1))
            latent = self.annotate(nodes).sigmoid()
            if self.readout is None:
                chosen = outputs[-1].argmax(1) if targets is None else targets[:, step]
                latest = place == chosen[graphs.owners]
                emitted = emitted | latest
        return torch.stack(outputs, 1)

    def _scores(self, graphs: Graphs, nodes: Tensor, barred: Tensor) -> Tensor:
        scores: Tensor
        if self.readout is None:
            flat = self.output(nodes)[:, 0].masked_fill(barred, BARRED)
            scores, _ = to_dense_batch(flat, graphs.owners, BARRED, batch_size=graphs.size)
        else:
            scores = self.output(self.readout(graphs, nodes))
        return scores

    def loss(self, graphs: Graphs, annotations: Tensor, targets: Tensor) -> Tensor:
        """The mean negative log-likelihood of `targets` [graphs, steps], leaving out those that are -1."""
        outputs = self(graphs, annotations, targets.shape[1], targets)
        return functional.nll_loss(outputs.flatten(0, 1), targets.flatten(), ignore_index=-1)


def _scorer(width: int, size: int) -> nn.Module:
    return nn.Sequential(nn.Linear(width, size), nn.Tanh(), nn.Linear(size, 1))
