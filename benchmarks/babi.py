"""GGNN on bAbI 4, 15, 16 and 18, and GGS-NN on 19: `python -m benchmarks.babi DATA_FOLDER`.

The folder holds `babi.tar.gz`: ten folds of the tasks (Weston et al. 2015) as graphs (Li et al. 2016).
"""

import argparse
import random
import tarfile
from pathlib import Path

import numpy as np

from nextedge.models.graphnets.block import Graphs

from .graph_tasks import Question, accuracy, batch, fit, marks

# Training questions, steps, and the network. Task 19's classes are four directions and "stop".
TASKS = {
    4: (50, 100, {"size": 12, "kinds": 2, "rounds": 2}),
    15: (50, 100, {"size": 12, "kinds": 2, "rounds": 3}),
    16: (50, 200, {"size": 10, "kinds": 2, "rounds": 3}),
    18: (50, 400, {"size": 6, "kinds": 1, "rounds": 2, "classes": 2}),
    19: (250, 400, {"size": 16, "kinds": 4, "rounds": 3, "classes": 5}),
}
VALIDATION, STARTS = 50, {16: 2, 18: 5, 19: 2}


def parse(text, task):
    """Lines are `source kind target` or `? kind arguments answer`, from 1. A blank line ends a story."""
    for story in text.strip().split("\n\n"):
        lines = [(line[0] == "?", [int(word) - 1 for word in line.lstrip("?").split()]) for line in story.splitlines()]
        facts = np.array([numbers for asked, numbers in lines if not asked])
        for kind, *rest in (numbers for asked, numbers in lines if asked):
            arguments, answer = (rest[:2], [*rest[2:], 4]) if task == 19 else (rest[:-1], rest[-1:])
            nodes = max(facts[:, ::2].max(), *arguments) + 1
            marked = {kind: arguments[0]} if task == 4 else dict(enumerate(arguments))
            annotations = marks(nodes, 4 if task == 4 else len(arguments), marked)
            yield Question(Graphs.single(nodes, facts[:, ::2], facts[:, 1]), annotations, answer)


def score(files, task, fold):
    """Of several starts, the one with the least validation loss is tested."""
    count, steps, shape = TASKS[task]
    train, test = (
        list(parse(files[f"babi/processed_{fold}/{part}/{task}_graphs.txt"], task)) for part in ("train", "test")
    )
    random.Random(fold).shuffle(train)
    starts = STARTS.get(task, 1)
    networks = [fit(train[:count], steps, starts * fold + start, **shape) for start in range(starts)]
    return accuracy(min(networks, key=lambda network: network.loss(*batch(train[-VALIDATION:])).item()), test)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--tasks", type=int, nargs="+", default=list(TASKS))
    parser.add_argument("--folds", type=int, default=10)
    options = parser.parse_args()
    with tarfile.open(options.folder / "babi.tar.gz") as archive:
        files = {member.name: archive.extractfile(member).read().decode() for member in archive if member.isfile()}
    for task in options.tasks:
        scores = [score(files, task, fold + 1) for fold in range(options.folds)]
        print(
            f"bAbI {task}, {TASKS[task][0]} examples: mean {np.mean(scores):.2%}, worst {min(scores):.2%}", flush=True
        )


if __name__ == "__main__":
    main()
