"""What each history encoder adds to the ranker, and what it costs: `python -m benchmarks.encoders DATA_FOLDER`.

Training and questions are those of `nextedge evaluate --encoder`. All versions answer the same events, so that the
gain's interval is paired. It covers the choice of events, not the seed. Times are CPU time.
"""

import time

import numpy as np

from nextedge.models.evaluation import metrics
from nextedge.models.evaluation.queries import ask, at_own_time, targets_in
from nextedge.models.evaluation.stream import cuts
from nextedge.models.graphnets.history.kinds import ENCODERS, TrainingConfiguration
from nextedge.models.ranking.pipeline import Ranker
from nextedge.models.state.state import State
from nextedge.models.training.pipeline import train

from .interactions import chosen_sets

SAMPLE = 20_000  # events, as in `nextedge evaluate`


def trained(ledger, stop, encoder):
    started = time.process_time()
    return train(ledger, stop, None, networks=TrainingConfiguration(encoder)).version, time.process_time() - started


def answer(ledger, version, edges):
    """Each event's rank, and the median time of a ranking in microseconds."""
    ranker, ranks, times = Ranker(State.of(ledger, version, cuts(ledger.graph.size, False)[0])), [], []
    for _, query, item in ask([ranker.state], at_own_time(edges)):
        started = time.thread_time()
        ranked = ranker.rank(query, metrics.DEPTH).items
        times.append(time.thread_time() - started)
        ranks.append(metrics.rank_of(item, ranked))
    return np.array(ranks), 1e6 * np.median(times)


def gain(ranks, plain, users):
    differences = metrics.reciprocal(ranks) - metrics.reciprocal(plain)
    low, high = metrics.interval(differences + 0.5, users)  # shifted, since the bounds stop at 0 and 1
    return f"{differences.mean():+.4f} ± {(high - low) / 2:.4f}"


def main():
    print("| Data | Encoder | MRR@100 | Gain | Recall@10 | Training | Ranking |\n|---|---" + "|--:" * 5 + "|")
    for number, (name, ledger) in enumerate(chosen_sets(__doc__)):
        graph, (stop, first, last) = ledger.graph, cuts(ledger.graph.size, validation=False)
        if not number:
            trained(ledger, 300, "attention")  # so that no run pays for loading kernels and libraries
        edges, plain = targets_in(graph, first, last, SAMPLE), None
        for encoder in None, *ENCODERS:
            version, seconds = trained(ledger, stop, encoder)
            ranks, latency = answer(ledger, version, edges)
            plain = plain if encoder else ranks
            better = gain(ranks, plain, graph.edges.user[edges]) if encoder else ""
            figures = f"{metrics.reciprocal(ranks).mean():.4f} | {better} | {metrics.recall(ranks, 10).mean():.3f}"
            print(f"| {name} | {encoder or 'none'} | {figures} | {seconds:.0f} s | {latency:.0f} µs |", flush=True)


if __name__ == "__main__":
    main()
