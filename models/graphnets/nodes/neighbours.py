"""A graph's neighbour lists, from which a layer takes all that it needs, or a sample."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ....storage.compute.arrays import Floats, Indexes
from ..block import simple_edges


class Hop(NamedTuple):
    """What one layer reads to compute some nodes."""

    nodes: Indexes  # ascending; the other fields index into it
    wanted: Tensor
    edges: Tensor  # [2, edges], senders over receivers, with a loop at each wanted node
    weights: Tensor  # GCN's normalisation in the whole graph, scaled up for the edges that were not sampled


class Neighbours:
    def __init__(self, edges: Indexes, nodes: int, directed: bool) -> None:
        self.senders, self.receivers = simple_edges(edges, nodes, directed).T
        self.degrees = np.bincount(self.receivers, minlength=nodes)
        self.starts = self.degrees.cumsum() - self.degrees
        self.scales = ((self.degrees + 1) ** -0.5).astype(np.float32)

    def hop(self, wanted: Indexes, fanout: int | None = None) -> Hop:
        """The edges into `wanted`: all, or `fanout` each, evenly spaced from a start that torch's generator draws."""
        degrees = self.degrees[wanted]
        taken = degrees if fanout is None else degrees.clip(max=fanout)
        owners = np.repeat(np.arange(len(wanted)), taken)
        stride = degrees[owners] / taken[owners]
        turns = np.arange(len(owners)) - (taken.cumsum() - taken)[owners] + torch.rand(len(wanted)).numpy()[owners]
        senders = np.append(wanted, self.senders[self.starts[wanted[owners]] + (turns * stride).astype(np.int64)])
        owners = np.append(np.arange(len(wanted)), owners)
        weights = self.scales[senders] * self.scales[wanted[owners]] * np.append(np.ones(len(wanted)), stride)
        nodes, local = np.unique(senders, return_inverse=True)
        edges = torch.tensor(np.stack([local, local[owners]]))
        return Hop(nodes, edges[0, : len(wanted)], edges, torch.tensor(weights, dtype=torch.float32))

    def sweep(self, edges: int) -> Iterator[Hop]:
        """Whole hops of about `edges` edges, for every node in order."""
        part = (self.degrees + 1).cumsum() // edges
        return (self.hop(wanted) for wanted in np.split(np.arange(len(part)), np.flatnonzero(np.diff(part)) + 1))

    def diffuse(self, values: Floats, rounds: int, damping: float) -> Floats:
        """Label spreading (Zhou et al. 2004) of [nodes, columns], scaled so that a row that was reached sums to 1."""
        weights = torch.tensor(damping * self.scales[self.senders] * self.scales[self.receivers])
        pairs = torch.tensor(np.stack([self.receivers, self.senders]))
        shape = len(values), len(values)
        matrix = torch.sparse_coo_tensor(pairs, weights, shape, is_coalesced=True, check_invariants=False)
        spread = start = torch.tensor(values)
        for _ in range(rounds):
            spread = torch.addmm(start, matrix, spread)
        return torch.nn.functional.normalize(spread, p=1, eps=1e-37).numpy()
