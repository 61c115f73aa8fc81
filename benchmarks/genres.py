"""Film genres from who rated what: `python -m benchmarks.genres DATA_FOLDER`.

The folder holds MovieLens 100K (Harper and Konstan) as `ml-100k.csv` and `ml-100k.items.csv`. Films of a single genre
are the labels. The figures are the check that `nextedge classify --store` prints, on the fifth that it holds out.
"""

import argparse
from pathlib import Path

import numpy as np
import polars as pl

from nextedge.models.graphnets.nodes.classify import ClassifierOptions
from nextedge.models.graphnets.nodes.segments import categories_of, classify_graph
from nextedge.service.jobs.evaluation import ledger_of
from nextedge.storage.files.events import read_events
from nextedge.storage.log.records import Item, Items


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seeds", type=int, default=5)
    options = parser.parse_args()
    ledger = ledger_of(read_events(options.folder / "ml-100k.csv"), {})
    films = pl.read_csv(options.folder / "ml-100k.items.csv", infer_schema=False).select("item", "genres").drop_nulls()
    single = [Item(item, categories=[genres]) for item, genres in films.rows() if " " not in genres]
    ledger.enter(Items(single))
    graph, labels = ledger.graph, categories_of(ledger.graph)
    for model in "gcn", "gat":
        checks = [
            classify_graph(graph, labels, ClassifierOptions(model, seed=seed))[1].check for seed in range(options.seeds)
        ]
        scores, majority = [check.accuracy for check in checks], np.mean([check.majority for check in checks])
        print(
            f"{model.upper()}: {np.mean(scores):.1%} ± {np.std(scores):.1%} on {checks[0].labels} of {len(single)} "
            f"films; the commonest genre: {majority:.1%}",
            flush=True,
        )


if __name__ == "__main__":
    main()
