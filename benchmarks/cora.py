"""GCN and GAT on Cora's standard split: `python -m benchmarks.cora DATA_FOLDER`.

The folder holds `cora.npz` (Sen et al. 2008; split by Yang, Cohen, Salakhutdinov 2016). Training is that of
`nextedge classify` with its defaults, on the 140 training labels; the validation labels are not read.
"""

import argparse
from pathlib import Path

import numpy as np

from nextedge.models.graphnets.nodes.classify import ClassifierOptions, infer
from nextedge.models.graphnets.nodes.neighbours import Neighbours


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seeds", type=int, default=10)
    options = parser.parse_args()
    cora = dict(np.load(options.folder / "cora.npz"))
    graph, words, test = Neighbours(cora["edges"], len(cora["y"]), False), cora["x"].astype(np.float32), cora["test"]
    labels = np.full(len(words), -1)
    labels[cora["train"]] = cora["y"][cora["train"]]
    for name, model, features in ("GCN", "gcn", words), ("GAT", "gat", words), ("GCN, no features", "gcn", None):
        runs = (infer(graph, labels, features, ClassifierOptions(model, seed=seed)) for seed in range(options.seeds))
        scores = [np.mean(logits.argmax(1).numpy()[test] == cora["y"][test]) for logits in runs]
        print(f"{name}: {np.mean(scores):.1%} ± {np.std(scores):.1%}", flush=True)


if __name__ == "__main__":
    main()
