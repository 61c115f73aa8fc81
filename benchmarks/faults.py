"""The whole fault suite: `python -m benchmarks.faults [--seed N] [--kind KIND]`. It needs redis-server on the PATH."""

import argparse
import random
import sys
from collections import Counter
from pathlib import Path
from tempfile import TemporaryDirectory

from faults.trial import trial
from harness import run
from streams import shop_events, write_csv

from .rows import Row, print_table

_ANYWHERE = {
    "kill_server": 8,
    "kill_trainer": 2,
    "corrupt_snapshot": 4,
    "corrupt_model": 3,
    "kill_in_swap": 5,
    "kill_in_compaction": 4,
    "kill_in_import": 4,
    "kill_in_undo": 4,
    "damage_record": 3,
    "cap_memory": 2,
}
PLANS = {
    "embedded": {**_ANYWHERE, "kill_server": 14, "fill_disk": 19},
    "redis": {**_ANYWHERE, "kill_redis": 24, "drop_reply": 26, "fill_disk": 12, "redis_away": 3},
    "sentinel": {**_ANYWHERE, "kill_redis": 10, "fail_over": 12, "fail_over_from_a_hang": 8},
}


def survive(kind: str, seed: int) -> Row:
    """Raises at the first broken promise."""
    faults = list(Counter(PLANS[kind]).elements())
    random.Random(seed).shuffle(faults)
    with TemporaryDirectory() as scratch:
        folder, survived = Path(scratch), []
        run("import", write_csv(folder / "shop.csv", shop_events(3_000)), store=folder / "start")
        run("train", store=folder / "start")
        run("backup", folder / "backup", store=folder / "start")
        for outcome in trial(kind, faults, folder / kind, folder / "backup", seed):
            survived.append(outcome)
            print(f"{kind} {len(survived)}/{len(faults)}: {outcome[0]}", file=sys.stderr, flush=True)
    figure = f"{len(survived)} faults survived, {survived[-1][1]:,} events acknowledged"
    return Row(f"Faults, {kind}", figure, "", None, "none lost or doubled; replicas agree")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--kind", choices=PLANS, action="append")
    asked = parser.parse_args()
    print_table(survive(kind, asked.seed) for kind in asked.kind or PLANS)
