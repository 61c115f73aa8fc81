"""The graph-network block (Battaglia et al. 2018), and the batches of graphs that it runs on."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from torch import Tensor, nn
from torch_geometric.utils import scatter


class Graphs(NamedTuple):
    """Graphs laid end to end, as one graph with no edges between its parts."""

    senders: Tensor  # [edges]
    receivers: Tensor  # [edges]
    kinds: Tensor  # [edges]
    weights: Tensor  # [edges]
    owners: Tensor  # [nodes], the graph that each node is in, ascending
    size: int  # how many graphs

    @staticmethod
    def single(nodes: int, edges: ArrayLike, kinds: ArrayLike = 0, weights: ArrayLike = 1.0) -> Graphs:
        """One graph, from [edges, 2] pairs of sender and receiver."""
        senders, receivers = torch.tensor(np.reshape(edges, (-1, 2)), dtype=torch.int64).T.contiguous()
        typed = torch.tensor(np.broadcast_to(kinds, len(senders)), dtype=torch.int64)
        weighted = torch.tensor(np.broadcast_to(weights, len(senders)), dtype=torch.float32)
        return Graphs(senders, receivers, typed, weighted, torch.zeros(nodes, dtype=torch.int64), 1)

    @staticmethod
    def join(singles: Sequence[Graphs]) -> Graphs:
        nodes = torch.tensor([len(graph.owners) for graph in singles])
        shift = (nodes.cumsum(0) - nodes).repeat_interleave(torch.tensor([len(graph.kinds) for graph in singles]))
        senders, receivers, kinds, weights = map(torch.cat, zip(*(graph[:4] for graph in singles), strict=True))
        owners = torch.repeat_interleave(nodes)
        return Graphs(senders + shift, receivers + shift, kinds, weights, owners, len(singles))

    def to(self, device: torch.device) -> Graphs:
        senders, receivers, kinds, weights, owners = (tensor.to(device) for tensor in self[:5])
        return Graphs(senders, receivers, kinds, weights, owners, self.size)

    def both_ways(self) -> Graphs:
        """Kind k becomes 2k, and each edge gains a reverse of kind 2k + 1."""
        return self._replace(
            senders=torch.cat([self.senders, self.receivers]),
            receivers=torch.cat([self.receivers, self.senders]),
            kinds=torch.cat([2 * self.kinds, 2 * self.kinds + 1]),
            weights=self.weights.repeat(2),
        )

    def pool(self, nodes: Tensor, reduce: str = "sum") -> Tensor:
        """[nodes, ...] to [graphs, ...]."""
        pooled: Tensor = scatter(nodes, self.owners, 0, self.size, reduce)
        return pooled


def simple_edges(edges: NDArray[np.integer], nodes: int, directed: bool) -> NDArray[np.int64]:
    """[edges, 2] pairs without loops or repeats, by receiver. Unless `directed`, each is there in both directions."""
    pairs = edges[edges[:, 0] != edges[:, 1]].astype(np.int64)
    if not directed:
        pairs = np.concatenate([pairs, pairs[:, ::-1]])
    codes = np.sort(pairs[:, 1] * nodes + pairs[:, 0])
    receivers, senders = np.divmod(codes[np.diff(codes, prepend=-1) > 0], nodes)
    return np.column_stack([senders, receivers])


class NodeInputs(NamedTuple):
    """All that the update of a node may read. Each is [nodes, ...]."""

    own: Tensor
    incoming: Tensor
    shared: Tensor  # the global attribute of the node's graph


class Block(nn.Module, ABC):
    """One round of edge, global and node updates; subclasses say what each is.

    The paper updates the global attribute last. Here it comes before the nodes, so that one round can use it.
    """

    def forward(self, graphs: Graphs, nodes: Tensor) -> Tensor:
        return self.update_nodes(self.gather(graphs, nodes))

    def gather(self, graphs: Graphs, nodes: Tensor) -> NodeInputs:
        messages = self.update_edges(graphs, nodes)
        incoming = messages.new_zeros(len(nodes), *messages.shape[1:]).index_add_(0, graphs.receivers, messages)
        return NodeInputs(nodes, incoming, self.update_globals(graphs, nodes)[graphs.owners])

    @abstractmethod
    def update_edges(self, graphs: Graphs, nodes: Tensor) -> Tensor:
        """The message on each edge. A node receives their sum."""

    def update_globals(self, graphs: Graphs, nodes: Tensor) -> Tensor:
        """The attribute of each graph; by default, an empty one."""
        return nodes.new_empty(graphs.size, 0)

    @abstractmethod
    def update_nodes(self, inputs: NodeInputs) -> Tensor: ...
