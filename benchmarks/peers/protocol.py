"""The next-item protocol for peers: train on 80% of a log, choose settings on the next 10%, test on the last 10%.

Weights stay frozen and histories move: each event is predicted from all that came before it in log order.
"""

import argparse
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

DATA_SETS = ("wikipedia", "ml-100k", "yoochoose-100k", "online-retail")
SEED = 0
TUNING_EVENTS = 3_000
TRENDING_HALF_LIVES = (10, 30, 100, 300, 1_000, 3_000, 10_000, 30_000)
# How many of the user's latest items to leave out of the ranking, ascending from none to all.
EXCLUSIONS = (0, 1, 5, 20, np.inf)
BATCH = 250

Settings = dict[str, Any]
Scorer = Callable[[list[np.ndarray], list[np.ndarray]], np.ndarray]
"""Scores (histories, trained items), from histories (item codes, oldest first, none empty) and their `Log.moments`."""


class Log:
    """Events in time order. Items are coded in order of first appearance, so those in training come first."""

    def __init__(self, folder: Path, name: str) -> None:
        plain = folder / f"{name}.csv"
        table = pd.read_csv(plain if plain.exists() else folder / f"{name}.csv.gz", dtype={"user": str, "item": str})
        table = table.sort_values("timestamp", kind="stable")
        self.name = name
        self.users = pd.factorize(table["user"])[0]
        self.items = pd.factorize(table["item"])[0]
        self.times = table["timestamp"].to_numpy()
        self.train, self.middle, self.test = np.split(np.arange(len(table)), np.array([8, 9]) * len(table) // 10)
        self.trained_items = int(self.items[self.train].max()) + 1
        self.tuning = np.sort(np.random.default_rng(SEED).permutation(self.middle)[:TUNING_EVENTS])
        by_user = pd.Series(self.items).groupby(self.users)
        self.history_lengths = by_user.cumcount().to_numpy()
        self._events = by_user.indices

    def history(self, event: int) -> np.ndarray:
        """The items of this user's earlier events, oldest first, less those that training never saw."""
        return self.items[self._earlier(event)]

    def moments(self, event: int) -> np.ndarray:
        """The times of those, and then the event's own."""
        return self.times[np.append(self._earlier(event), event)]

    def _earlier(self, event: int) -> np.ndarray:
        events = self._events[self.users[event]][: self.history_lengths[event]]
        return events[self.items[events] < self.trained_items]


class Trial(NamedTuple):
    """A trained model, the settings it was given or chose, and its MRR@100 on the tuning events."""

    mrr: float
    settings: Settings
    scorer: Scorer


def rank(scores: np.ndarray, item: int) -> float:
    """The item's place from 1, with ties going to the older item; infinite if it has no score."""
    if item >= len(scores) or scores[item] == -np.inf:
        return np.inf
    return 1.0 + np.count_nonzero(scores[:item] >= scores[item]) + np.count_nonzero(scores[item:] > scores[item])


def mrr(ranks: np.ndarray) -> float:
    return float(np.where(ranks <= 100, 1 / ranks, 0).mean())


def trending_ranks(log: Log, events: np.ndarray, half_life: int) -> np.ndarray:
    """Each event's rank by the count of earlier events, decayed with a half-life in events. `events` ascends."""
    counts = np.zeros(log.items.max() + 1)
    ranks, applied = [], 0
    for event in events:
        counts *= 0.5 ** ((event - applied) / half_life)
        np.add.at(counts, log.items[applied:event], 0.5 ** (np.arange(event - applied, 0, -1) / half_life))
        ranks.append(rank(np.where(counts > 0, counts, -np.inf), log.items[event]))
        applied = event
    return np.array(ranks)


def model_ranks(log: Log, events: np.ndarray, scorer: Scorer) -> dict[float, np.ndarray]:
    """Each event's rank under each of `EXCLUSIONS`; NaN where the user has no usable history."""
    ranks = {excluded: np.full(len(events), np.nan) for excluded in EXCLUSIONS}
    for row, history, scores in _scored(log, events, scorer):
        for excluded in EXCLUSIONS:
            scores[history[max(len(history) - excluded, 0) :]] = -np.inf
            ranks[excluded][row] = rank(scores, log.items[events[row]])
    return ranks


def _scored(log: Log, events: np.ndarray, scorer: Scorer) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
    for start in range(0, len(events), BATCH):
        histories = enumerate(map(log.history, events[start : start + BATCH]), start)
        warm = {row: history for row, history in histories if len(history)}
        if warm:
            scores = scorer(list(warm.values()), [log.moments(events[row]) for row in warm])
            yield from zip(warm, warm.values(), scores, strict=True)


def validate(log: Log, settings: Settings, scorer: Scorer) -> Trial:
    """Score a model on the tuning events (cold users count as misses), and choose which seen items to exclude."""
    ranks = model_ranks(log, log.tuning, scorer)
    excluded = max(EXCLUSIONS, key=lambda excluded: mrr(ranks[excluded]))
    trial = Trial(mrr(ranks[excluded]), settings | {"exclude_last": excluded}, scorer)
    print(f"{log.name} tuning: MRR@100 {trial.mrr:.4f} {trial.settings} at {time.process_time():.0f} CPU s", flush=True)
    return trial


def search(grid: Mapping[str, Sequence[Any]], attempt: Callable[[Settings], Trial], passes: int = 1) -> Trial:
    """Start from each setting's first value; try one setting's other values at a time, and keep the best."""
    chosen = {name: values[0] for name, values in grid.items()}
    best, tried = attempt(chosen), [chosen]
    for name in list(grid) * passes:
        for settings in [chosen | {name: value} for value in grid[name]]:
            if settings not in tried:
                tried.append(settings)
                if (trial := attempt(settings)).mrr > best.mrr:
                    best, chosen = trial, settings
    return best


def report(log: Log, trial: Trial) -> None:
    """Print a trial's accuracy on every test event, with trending for cold users and without."""
    first_events = log.middle[log.history_lengths[log.middle] == 0]
    half_life = max(TRENDING_HALF_LIVES, key=lambda half_life: mrr(trending_ranks(log, first_events, half_life)))
    alone = model_ranks(log, log.test, trial.scorer)[trial.settings["exclude_last"]]
    cold = np.isnan(alone)
    ranks = alone.copy()
    ranks[cold] = trending_ranks(log, log.test[cold], half_life)
    print(
        f"{log.name} test: MRR@100 {mrr(ranks):.4f}, Recall@10 {np.mean(ranks <= 10):.4f} "
        f"({mrr(alone):.4f}, {np.mean(alone <= 10):.4f} without the fallback) on {len(ranks)} events, "
        f"{cold.mean():.1%} cold; {trial.settings}, trending half-life {half_life}",
        flush=True,
    )


def argument_parser(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path, help="holds NAME.csv or NAME.csv.gz, with user, item and timestamp")
    parser.add_argument("--sets", nargs="+", default=DATA_SETS, metavar="NAME")
    return parser
