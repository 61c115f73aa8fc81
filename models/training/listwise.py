"""Fitting the ranker: a softmax over each event's candidates, as the serving code retrieves and featurizes them."""

from collections import Counter
from collections.abc import Callable
from itertools import batched, pairwise
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from ...storage.compute.arrays import Floats, Ints, Mask
from ...storage.feedback import PURCHASE, intent_of
from ...storage.graph.graph import Graph
from ..evaluation.queries import EvaluationQuery, after_previous, ask, at_own_time, likes_in
from ..progress import Progress
from ..ranking.jodie_model import JodieFeature
from ..ranking.pipeline import Ranker
from ..ranking.scorer import FEATURES, HAND_SET, HIDDEN, ROWS
from ..state.state import State
from ..state.version import RankerWeights

EVENTS = 60_000
_EARLY = 0.2  # the share of events that are also asked just after the user's previous one
_HARD, _SAMPLED = 20, 19
_LIST = 1 + _HARD + _SAMPLED
_BATCH, _PASSES, _RATE, _DECAY = 128, 8, 0.01, 0.7
_FOCUS = 0.15  # the loss is -p^q / q: near 0 it is the log loss, and above that hopeless lists weigh less
_FEWEST = 50  # lists
_REFIT = 0.35  # of the steps, to go on without the embeddings' features
_GOALS, _GOAL_EVENTS = 3, 6_000  # types; events of each
_GOAL_LEAD = 8  # how many of the user's events before it one of those is also asked
_DOMINANT = 0.9  # of the targets. The default ranker already is that of such a type

Rankers = dict[int, RankerWeights]
"""By the event type that each is for, or by -1 for any."""


class Lists(NamedTuple):
    """The right item comes first, then the likeliest wrong ones by heuristic score, then a sample of the others."""

    features: NDArray[np.float16]  # [lists, _LIST, features]
    offsets: Floats  # the log of how many candidates each entry stands for
    goals: Ints  # for each list, the event type that it teaches, or -1 for any


def goal_types(graph: Graph, start: int, stop: int) -> list[int]:
    """The commonest target types of a range, if it has several, each with the first row of all its spellings."""
    uses: Counter[int] = Counter()
    for row, count in enumerate(np.bincount(graph.edges.type[likes_in(graph, start, stop, stop)]).tolist()):
        uses[graph.find_types(graph.types.names[row])[0]] += count
    wanted = [row for row, count in uses.most_common() if row and _FEWEST <= count < _DOMINANT * uses.total()]
    return sorted(wanted, key=lambda row: intent_of(graph.types.names[row]) != PURCHASE)[:_GOALS]


def _goal_queries(graph: Graph, start: int, stop: int, goal: int, most: int, seed: int) -> list[EvaluationQuery]:
    """Events of one type, at their own time and from a few events before, since an app asks all along a session."""
    random, edges = np.random.default_rng(seed), likes_in(graph, start, stop, stop)
    edges = random.permutation(edges[np.isin(graph.edges.type[edges], graph.find_types(graph.types.names[goal]))])[
        :most
    ]
    queries = at_own_time(edges) + after_previous(graph, edges, start, random.integers(1, _GOAL_LEAD + 1, len(edges)))
    return [query._replace(goal=goal) for query in queries]


def collect(
    state: State, start: int, stop: int, goals: list[int], share: float, seed: int, progress: Progress
) -> Lists:
    """Featurize the events of a range, which the state then has passed. Those not retrieved are dropped.

    The range is this `share` of all that examples come from.
    """
    graph, ranker, random = state.graph, Ranker(state), np.random.default_rng(seed)
    edges = likes_in(graph, start, stop, EVENTS, seed)
    queries = at_own_time(edges) + after_previous(graph, edges[random.random(len(edges)) < _EARLY], start)
    for goal in goals:
        queries += _goal_queries(graph, start, stop, goal, int(share * _GOAL_EVENTS), seed)
    taught = np.zeros(len(queries), np.int32)
    features = np.zeros((len(queries), _LIST, len(FEATURES)), np.float16)
    offsets, lists = np.full((len(queries), _LIST), -1e4, np.float32), 0
    for number, (asked, query, item) in enumerate(ask([state], queries)):
        candidates = ranker.featurize(query)
        count, found = len(candidates), (candidates == item).nonzero()[0]
        if len(found):
            order = (-ranker.buffers.features[ROWS["heuristic_score"], :count]).argsort()
            order = order[order != found[0]]
            stride = max(1.0, (count - 1 - _HARD) / _SAMPLED)
            sampled = np.arange(_HARD + random.random() * stride, count - 1, stride).astype(np.intp)[:_SAMPLED]
            slots = np.concatenate([found, order[:_HARD], order[sampled]])
            features[lists, : len(slots)] = ranker.buffers.features.take(slots, 1).T
            offsets[lists, : len(slots)] = 0.0
            offsets[lists, 1 + _HARD : len(slots)] = np.log(stride)
            taught[lists], lists = asked.goal, lists + 1
        if number % 500 == 0:
            progress("Ranker's examples", number / len(queries))
    progress("Ranker's examples", 1.0)
    return Lists(features[:lists], offsets[:lists], taught[:lists])


def fit(parts: list[Lists], seed: int, progress: Progress) -> tuple[Rankers, Rankers]:
    """A ranker for each goal that has enough lists, and one that reads no embeddings. It empties `parts`."""
    by_goal: dict[int, list[Lists]] = {}
    while parts:
        part = parts.pop(0)
        for goal in np.unique(part.goals).tolist():
            own = Lists._make(column[part.goals == goal] for column in part) if part.goals.max() >= 0 else part
            by_goal.setdefault(goal, []).append(own)
    pairs = {goal: pair for goal, lists in by_goal.items() if (pair := _fit(lists, seed, progress))}
    return {goal: pair[0] for goal, pair in pairs.items()}, {goal: pair[1] for goal, pair in pairs.items()}


def _fit(parts: list[Lists], seed: int, progress: Progress) -> tuple[RankerWeights, RankerWeights] | None:
    lists = Lists._make(map(np.concatenate, zip(*parts, strict=True))) if len(parts) > 1 else parts[0]
    parts.clear()
    stride = max(1, len(lists.offsets) // 3_000)
    sample = lists.features[::stride][lists.offsets[::stride] >= 0].astype(np.float32)
    if len(lists.offsets) < _FEWEST or not len(columns := np.flatnonzero(sample.std(0, np.float64) > 1e-3)):
        return None
    sample, names = sample[:, columns], np.take(list(FEATURES), columns)
    scaling = np.stack([sample.min(0), sample.max(0), sample.mean(0), 1 / np.maximum(sample.std(0), 0.1)], 1)
    low, high, mean, scale = torch.from_numpy(scaling.T.copy())
    features, offsets = torch.from_numpy(lists.features), torch.from_numpy(lists.offsets)
    for chunk in features.split(1_024):  # in place, since they take hundreds of megabytes
        chunk[:, :, : len(columns)] = (chunk[:, :, columns].float().clamp(low, high) - mean) * scale
    features, steps = features[:, :, : len(columns)], max(300, _PASSES * len(offsets) // _BATCH)

    torch.manual_seed(seed)
    network = _Network(len(columns))
    _descend(network, features, offsets, steps, lambda done: progress("Ranker", done))
    full = network.weights(names, scaling, np.ones(len(names), np.bool_))
    if (kept := np.array([not isinstance(FEATURES[name], JodieFeature) for name in names])).all() or not kept.any():
        return full, full if kept.any() else HAND_SET
    features[:, :, ~kept] = 0
    _descend(network, features, offsets, int(steps * _REFIT), lambda done: progress("Ranker without embeddings", done))
    return full, network.weights(names, scaling, kept)


class _Network(torch.nn.Module):
    """The scorer in torch."""

    def __init__(self, inputs: int) -> None:
        super().__init__()
        self.layers = torch.nn.ModuleList(torch.nn.Linear(*sizes) for sizes in pairwise((inputs, *HIDDEN)))
        self.outputs = torch.nn.ParameterList(torch.zeros(size) for size in (inputs, *HIDDEN))

    def forward(self, hidden: Tensor) -> Tensor:
        logits: Tensor = hidden @ self.outputs[0]
        for layer, weights in zip(self.layers, list(self.outputs)[1:], strict=True):
            hidden = layer(hidden).relu_()
            logits = torch.addmv(logits, hidden, weights)
        return logits

    def weights(self, names: NDArray[np.str_], scaling: Floats, kept: Mask) -> RankerWeights:
        """Those of the inputs that are `kept`."""
        tensors = [each.numpy(force=True) for each in self.layers.parameters()]
        first, second = (np.vstack([weight.T, bias]) for weight, bias in batched(tensors, 2, strict=True))
        output, dropped = torch.cat(list(self.outputs)).numpy(force=True), np.flatnonzero(~kept)
        first, output = np.ascontiguousarray(np.delete(first, dropped, 0)), np.delete(output, dropped)
        return RankerWeights(names[kept].tolist(), scaling[kept], first, np.ascontiguousarray(second), output)


def _descend(network: _Network, features: Tensor, offsets: Tensor, steps: int, report: Callable[[float], None]) -> None:
    optimiser = torch.optim.AdamW(network.parameters(), weight_decay=_DECAY, fused=True)
    for step in range(steps):
        if (place := step % -(-len(offsets) // _BATCH)) == 0:
            batches = torch.randperm(len(offsets)).split(_BATCH)
        logits = network(features[batches[place]].float().flatten(0, 1))
        optimiser.zero_grad()
        right = (logits.view(-1, _LIST) + offsets[batches[place]]).log_softmax(1)[:, 0]
        (-(right * _FOCUS).exp().mean() / _FOCUS).backward()
        optimiser.param_groups[0]["lr"] = _RATE * min((step + 1) / 30, 1 - step / steps)
        optimiser.step()
        if step % 20 == 0:
            report(step / steps)
