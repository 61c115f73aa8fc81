"""What choosing candidates loses against scoring every item: `python -m benchmarks.retrieval DATA`."""

import numpy as np

from nextedge.models.evaluation.metrics import DEPTH, rank_of, reciprocal
from nextedge.models.evaluation.queries import ask, at_own_time, targets_in
from nextedge.models.evaluation.stream import cuts
from nextedge.models.ranking.pipeline import Ranker
from nextedge.models.state.state import State
from nextedge.models.training.pipeline import train

from .interactions import chosen_sets

SAMPLE = 1_500

print("| Data | Right item among the candidates | MRR | MRR, all items scored | Loss |\n|---|--:|--:|--:|--:|")
for name, ledger in chosen_sets(__doc__, ("yoochoose-100k", "completejourney")):
    trained, start, stop = cuts(ledger.graph.size, False)
    state = State.of(ledger, train(ledger, trained, None).version, trained)
    ranker, ranks, found = Ranker(state), [], []
    for _, query, item in ask([state], at_own_time(targets_in(ledger.graph, start, stop, SAMPLE))):
        found.append(item in ranker.featurize(query))
        known = np.flatnonzero(state.signals.counts.items["links"]).astype(np.int32)
        ranks.append(
            [rank_of(item, ranker.rank(each, DEPTH).items) for each in (query, query._replace(candidates=known))]
        )
    ours, exact = reciprocal(np.array(ranks)).mean(axis=0)
    print(f"| {name} | {np.mean(found):.0%} | {ours:.4f} | {exact:.4f} | {1 - ours / exact:.1%} |", flush=True)
