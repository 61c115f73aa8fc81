"""Learns how states spread over a contact graph, fills in unobserved nodes, and forecasts.

States are numbered from 0. An outbreak is an array [steps, nodes] of them, with -1 where a node was not observed.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from ....storage.compute.arrays import Floats, Indexes
from ....storage.errors import InputError
from ...progress import Progress, silent
from ..block import Block, Graphs, NodeInputs, simple_edges
from ..descent import descend, find_device, seeded

ROUNDS, STEPS, BATCH = 6, 100, 2048  # rounds of expectation-maximisation, and descent within each
SWEEPS = 4
PRIOR = 30.0  # how firmly contacts act independently, and the population not at all, until the data says otherwise
RUNS, RUNS_AT_ONCE = 100, 10  # simulations behind a forecast


class Dynamics(Block):
    """One step of a Markov process on a graph. Nodes are [nodes, ..., states]: chances of each state.

    An edge carries its sender's state, and the global attribute is each state's share of the nodes. From these the
    node update makes a rate for each change of state: a base rate, one for each contact, and one for the population,
    all learned. A small network scales the contacts' part, for spread that needs several contacts or saturates.
    """

    def __init__(self, states: int) -> None:
        super().__init__()
        self.states = states
        self.log_base = nn.Parameter(torch.full((states, states), -3.0))
        self.log_contact = nn.Parameter(torch.full((states, states * states), -6.0))
        self.log_population = nn.Parameter(torch.full((states, states * states), -6.0))
        self.response = nn.Sequential(nn.Linear(states, 16), nn.Tanh(), nn.Linear(16, states * states, bias=False))

    def update_edges(self, graphs: Graphs, nodes: Tensor) -> Tensor:
        return nodes.index_select(0, graphs.senders)

    def update_globals(self, graphs: Graphs, nodes: Tensor) -> Tensor:
        return graphs.pool(nodes, "mean")

    def update_nodes(self, inputs: NodeInputs) -> Tensor:
        return (inputs.own[..., None] * self.transitions(inputs.incoming, inputs.shared)).sum(-2)

    def transitions(self, contacts: Tensor, shares: Tensor) -> Tensor:
        """[..., from, to]: the chance of each next state, with the changes as competing risks."""
        driven = contacts @ self.log_contact.exp() * self.response(contacts.log1p()).exp()
        rates = (driven + shares @ self.log_population.exp()).unflatten(-1, self.log_base.shape) + self.log_base.exp()
        stay = torch.eye(self.states, device=rates.device)
        rates = rates * (1 - stay)
        total = rates.sum(-1, keepdim=True) + 1e-20
        chances: Tensor = stay * (-total).exp() - rates / total * (-total).expm1()
        return chances + 1e-12  # so that no observation is impossible


class SpreadForecast(NamedTuple):
    chances: Floats  # [steps, nodes, states]
    totals: Floats  # [steps, runs, states]: nodes in each state, in each simulation


def contact_graph(edges: Indexes, nodes: int, directed: bool = False) -> Graphs:
    return Graphs.single(nodes, simple_edges(edges, nodes, directed))


def fit_dynamics(
    graph: Graphs,
    outbreaks: Sequence[Indexes],
    states: int,
    device: str = "cpu",
    seed: int = 0,
    progress: Progress = silent,
) -> Dynamics:
    """Maximise the likelihood of the outbreaks, by expectation-maximisation where nodes went unobserved."""
    if not any(((outbreak >= 0).sum(0) > 1).any() for outbreak in outbreaks):
        raise InputError("no node is observed at two steps, so there is no change to learn from")
    with seeded(seed):
        dynamics = Dynamics(states).to(find_device(device))
        trails = [_Beliefs(dynamics, graph, outbreak) for outbreak in outbreaks]
        for turn in range(ROUNDS):
            if turn == 0 or any(trail.hidden for trail in trails):
                evidence = [torch.cat(part) for part in zip(*(trail.evidence() for trail in trails), strict=True)]
            rate = 0.2 * (1 - turn / ROUNDS) ** 2
            descend(
                [_optimizer(dynamics, rate, len(evidence[0]))],
                partial(_negative_log_posterior, dynamics, *evidence),
                STEPS,
            )
            progress("learning", (turn + 1) / ROUNDS)
    return dynamics.requires_grad_(False)


def _optimizer(dynamics: Dynamics, rate: float, rows: int) -> torch.optim.Optimizer:
    decay = PRIOR / min(rows, 10 * BATCH)  # beyond that, the noise of the batches is what it has to hold down
    response: dict[str, Any] = {"params": dynamics.response.parameters(), "lr": rate / 10, "weight_decay": decay}
    return torch.optim.Adam([{"params": dynamics.parameters(recurse=False)}, response], rate, (0.9, 0.98), fused=True)


def _negative_log_posterior(dynamics: Dynamics, contacts: Tensor, shares: Tensor, moves: Tensor) -> Tensor:
    rows = torch.randint(len(moves), (BATCH,), device=moves.device)
    likelihood = (moves[rows] * dynamics.transitions(contacts[rows], shares[rows]).log()).sum() / BATCH
    return PRIOR * dynamics.log_population.exp().sum() / len(moves) - likelihood


def fill_in(dynamics: Dynamics, graph: Graphs, outbreak: Indexes) -> Floats:
    """[steps, nodes, states]: the chance of each state, which is 0 or 1 where the node was observed."""
    trail = _Beliefs(dynamics, graph, outbreak)
    for _ in range(SWEEPS if trail.hidden else 0):
        trail.evidence()
    return trail.beliefs.cpu().numpy()


@torch.no_grad()
def forecast(
    dynamics: Dynamics, graph: Graphs, start: Floats, steps: int, seed: int = 0, progress: Progress = silent
) -> SpreadForecast:
    """Simulate the `steps` that follow the chances `start` [nodes, states]."""
    device = dynamics.log_base.device
    graph = graph.to(device)
    chances, totals = torch.zeros(steps, *start.shape), torch.zeros(steps, RUNS, dynamics.states)
    with seeded(seed):
        for first in range(0, RUNS, RUNS_AT_ONCE):
            nodes = _draw(torch.tensor(start, device=device)[:, None].expand(-1, RUNS_AT_ONCE, -1))
            for step in range(steps):
                following = dynamics(graph, nodes)
                nodes = _draw(following)
                chances[step] += following.sum(1).cpu() / RUNS
                totals[step, first : first + RUNS_AT_ONCE] = nodes.sum(0).cpu()
            progress("forecasting", (first + RUNS_AT_ONCE) / RUNS)
    return SpreadForecast(chances.numpy(), totals.numpy())


def _draw(chances: Tensor) -> Tensor:
    states = (chances.cumsum(-1)[..., :-1] < torch.rand_like(chances[..., :1])).sum(-1)
    return functional.one_hot(states, chances.shape[-1]).float()


class _Beliefs:
    """Beliefs about one outbreak. Each node is a hidden Markov chain, driven by the beliefs about its contacts."""

    def __init__(self, dynamics: Dynamics, graph: Graphs, outbreak: Indexes) -> None:
        device = dynamics.log_base.device
        self.dynamics, self.graph = dynamics, graph.to(device)
        states = torch.tensor(outbreak, dtype=torch.int64, device=device)
        seen = states >= 0
        self.hidden = not seen.all()
        observed = functional.one_hot(states + 1, dynamics.states + 1)[..., 1:].float()
        self.possible = observed + ~seen[..., None]
        shares = _normalised(observed.sum(1, keepdim=True) + 1e-6)
        self.prior, self.beliefs = shares[0], _normalised(self.possible * shares)
        # Only a step between two sightings of a node says anything about the dynamics.
        self.telling = (seen.cumsum(0) > 0)[:-1] & (seen.cumsum(0) < seen.sum(0))[:-1]

    @torch.no_grad()
    def evidence(self) -> tuple[Tensor, Tensor, Tensor]:
        """Refresh the beliefs by forward-backward. For each telling step: contacts, shares, and moves [from, to]."""
        around = [self.dynamics.gather(self.graph, beliefs) for beliefs in self.beliefs[:-1]]
        moves = torch.stack([self.dynamics.transitions(inputs.incoming, inputs.shared) for inputs in around])
        ahead = self.possible.clone()  # how well each state explains the node's sightings from then on
        for step in reversed(range(len(moves))):
            ahead[step] = _normalised(ahead[step] * (moves[step] * ahead[step + 1, :, None]).sum(2))
        self.beliefs[0] = _normalised(self.prior * ahead[0])
        for step in range(len(moves)):
            moves[step] = self.beliefs[step, :, :, None] * _normalised(moves[step] * ahead[step + 1, :, None])
            self.beliefs[step + 1] = _normalised(moves[step].sum(1))
        _, contacts, shares = (torch.stack(part)[self.telling] for part in zip(*around, strict=True))
        return contacts, shares, moves[self.telling]


def _normalised(weights: Tensor) -> Tensor:
    return weights / weights.sum(-1, keepdim=True)
