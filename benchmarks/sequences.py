"""The next three items, by each method of `/v1/predict/sequence`: `python -m benchmarks.sequences DATA_FOLDER`.

A version is trained on the first 80% of a stream. Events of the next 10%, on which the default is chosen, are asked
about at their own time, if their user has two more to come. The times of those two are not given.
"""

import time
from typing import get_args

import numpy as np

from nextedge.models.evaluation.queries import ask, at_own_time
from nextedge.models.evaluation.stream import cuts
from nextedge.models.graphnets.history.histories import TrainingHistories
from nextedge.models.graphnets.history.kinds import TrainingConfiguration
from nextedge.models.ranking.pipeline import Ranker
from nextedge.models.ranking.sequences import Method, predict_sequence
from nextedge.models.state.state import State
from nextedge.models.training.pipeline import train

from .interactions import chosen_sets

N, SAMPLE = 3, 2_000


def futures(graph, start, stop):
    """A sample of the edges in this range, in order, and for each the N items of its user from there on."""
    histories = TrainingHistories(graph.edges.user[start:stop], graph.edges.item[start:stop])
    items = histories.around(histories.times.argsort(), 0, N - 1)
    chosen = np.sort(np.random.default_rng(0).permutation(np.flatnonzero(items[:, -1] >= 0))[:SAMPLE])
    return start + chosen, items[chosen]


def measure(state, method, edges, truths):
    """The share of exact hits at each place with repeats allowed, of items found without, and the median CPU time."""
    ranker, exact, found, times = Ranker(state), [], [], []
    for (_, query, _), truth in zip(ask([state], at_own_time(edges)), truths, strict=True):
        exact.append(predict_sequence(ranker, query, N, method, distinct=False).items == truth)
        started = time.thread_time()
        distinct = predict_sequence(ranker, query, N, method, distinct=True).items
        times.append(time.thread_time() - started)
        found.append(np.isin(np.unique(truth), distinct).mean())
    return [*np.mean(exact, axis=0), np.mean(found)], np.median(times)


def main():
    print("| Data | Method | First | Second | Third | Found | Time |\n|---|---" + "|--:" * 5 + "|")
    for name, ledger in chosen_sets(__doc__):
        trained, start, stop = cuts(ledger.graph.size, validation=True)
        version = train(ledger, trained, None, networks=TrainingConfiguration(sequence=True)).version
        edges, truths = futures(ledger.graph, start, stop)
        for method in get_args(Method):
            shares, seconds = measure(State.of(ledger, version, trained), method, edges, truths)
            figures = " | ".join(f"{share:.3f}" for share in shares)
            print(f"| {name} | {method} | {figures} | {1e3 * seconds:.1f} ms |", flush=True)


if __name__ == "__main__":
    main()
