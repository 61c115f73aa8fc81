"""Fitting the ranker: a softmax over each event's candidates, as the serving code retrieves and featurizes them."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from ...storage.compute.arrays import Floats
from ..evaluation.queries import after_previous, ask, at_own_time, likes_in
from ..progress import Progress
from ..ranking.pipeline import Ranker
from ..ranking.scorer import FEATURES, HIDDEN, ROWS
from ..state.state import State
from ..state.version import RankerWeights

EVENTS = 60_000
_EARLY = 0.2  # the share of events that are also asked just after the user's previous one
_HARD, _SAMPLED = 20, 19
_LIST = 1 + _HARD + _SAMPLED
_BATCH, _PASSES, _RATE, _DECAY = 128, 8, 0.01, 0.7
_FOCUS = 0.15  # the loss is -p^q / q: near 0 it is the log loss, and above that hopeless lists weigh less
_FEWEST = 50  # lists


class Lists(NamedTuple):
    """The right item comes first, then the likeliest wrong ones by heuristic score, then a sample of the others."""

    features: NDArray[np.float16]  # [lists, _LIST, features]
    offsets: Floats  # the log of how many candidates each entry stands for


def collect(state: State, start: int, stop: int, seed: int, progress: Progress) -> Lists:
    """Featurize the events of a range, which the state then has passed. Those not retrieved are dropped."""
    graph, ranker, random = state.graph, Ranker(state), np.random.default_rng(seed)
    edges = likes_in(graph, start, stop, EVENTS, seed)
    queries = at_own_time(edges) + after_previous(graph, edges[random.random(len(edges)) < _EARLY], start)
    features = np.zeros((len(queries), _LIST, len(FEATURES)), np.float16)
    offsets, lists = np.full((len(queries), _LIST), -1e4, np.float32), 0
    for number, (_, query, item) in enumerate(ask([state], queries)):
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
            lists += 1
        if number % 500 == 0:
            progress("Ranker's examples", number / len(queries))
    progress("Ranker's examples", 1.0)
    return Lists(features[:lists], offsets[:lists])


def fit(parts: list[Lists], seed: int, progress: Progress) -> RankerWeights | None:
    """None if there are too few lists to learn from. Empties `parts`, to free their memory."""
    lists = Lists._make(map(np.concatenate, zip(*parts, strict=True))) if len(parts) > 1 else parts[0]
    parts.clear()
    stride = max(1, len(lists.offsets) // 3_000)
    sample = lists.features[::stride][lists.offsets[::stride] >= 0].astype(np.float32)
    if len(lists.offsets) < _FEWEST or not len(columns := np.flatnonzero(sample.std(0, np.float64) > 1e-3)):
        return None
    sample = sample[:, columns]
    scaling = np.stack([sample.min(0), sample.max(0), sample.mean(0), 1 / np.maximum(sample.std(0), 0.1)], 1)
    low, high, mean, scale = torch.from_numpy(scaling.T.copy())
    features, offsets = torch.from_numpy(lists.features), torch.from_numpy(lists.offsets)
    for chunk in features.split(1_024):  # in place, since they take hundreds of megabytes
        chunk[:, :, : len(columns)] = (chunk[:, :, columns].float().clamp(low, high) - mean) * scale

    torch.manual_seed(seed)
    layers = [torch.nn.Linear(inputs, outputs) for inputs, outputs in pairwise((len(columns), *HIDDEN))]
    output = [torch.zeros(size, requires_grad=True) for size in (len(columns), *HIDDEN)]
    parameters = [*output, *(parameter for layer in layers for parameter in layer.parameters())]
    steps = max(300, _PASSES * len(offsets) // _BATCH)
    optimiser = torch.optim.AdamW(parameters, weight_decay=_DECAY, fused=True)
    for step in range(steps):
        if (place := step % -(-len(offsets) // _BATCH)) == 0:
            batches = torch.randperm(len(offsets)).split(_BATCH)
        hidden = features.index_select(0, batches[place])[:, :, : len(columns)].float().flatten(0, 1)
        logits = hidden @ output[0]
        for layer, weights in zip(layers, output[1:], strict=True):
            hidden = layer(hidden).relu_()
            logits = torch.addmv(logits, hidden, weights)
        optimiser.zero_grad()
        right = (logits.view(-1, _LIST) + offsets[batches[place]]).log_softmax(1)[:, 0]
        (-(right * _FOCUS).exp().mean() / _FOCUS).backward()
        optimiser.param_groups[0]["lr"] = _RATE * min((step + 1) / 30, 1 - step / steps)
        optimiser.step()
        if step % 20 == 0:
            progress("Ranker", step / steps)
    first, second = (torch.cat([layer.weight.T, layer.bias[None]]).detach().numpy().copy() for layer in layers)
    names = np.take(list(FEATURES), columns).tolist()
    return RankerWeights(names, scaling, first, second, torch.cat(output).detach().numpy())
