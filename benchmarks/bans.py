"""Early warning on real logs: `python -m benchmarks.bans DATA_FOLDER`.

Each log is cut 60/20/20 by time. The embeddings come from the first part, and the third is only scored. For bans, the
head's weights come from the first part, and the second chooses the penalties and calibrates. For churn, training
divides the first two parts as it would any log. Intervals are 95%, from resampling users.
"""

import argparse
from pathlib import Path

import numpy as np
from sklearn.metrics import roc_auc_score

from nextedge.models.progress import silent
from nextedge.models.risk.examples import labels_of, state_changes
from nextedge.models.risk.features import COUNTED, DAY, EVENTS, SILENCE, Moments
from nextedge.models.risk.fitting import WeightedSample, fit_head
from nextedge.models.risk.training import fit_forecast, histories_of, past_features
from nextedge.models.training.embeddings import Embedder
from nextedge.storage.files.events import read_events, with_all_columns
from nextedge.storage.ledger.ledger import Ledger
from nextedge.storage.log.records import Events

CHURN_DAYS = {"online-retail": 30, "completejourney": 14}
RESAMPLES, SNAPSHOTS = 1_000, 5


def load(folder, name):
    frame, ledger = with_all_columns(read_events(next(folder.glob(f"{name}.csv*"))).whole), Ledger()
    times, labels = frame["timestamp"].to_numpy(), frame["label"].fill_null(-1).to_numpy()
    ledger.enter(Events(frame["user"].to_list(), frame["item"].to_list(), times, labels=labels))
    return ledger.graph, int(0.6 * len(frame)), int(0.8 * len(frame))


def embedded(graph, stop):
    return Embedder(graph, stop, "cpu", 0).fit(stop, silent)


def print_aucs(scores, outcomes, users):
    """The first of `scores` is the product's, and each of the others is also compared with it."""
    random, users = np.random.default_rng(0), np.unique(users, return_inverse=True)[1]
    count = users.max() + 1
    weights = (np.bincount(random.integers(count, size=count), minlength=count)[users] for _ in range(RESAMPLES))
    resampled = np.array(
        [[roc_auc_score(outcomes, score, sample_weight=each) for score in scores.values()] for each in weights]
    ).T
    print("| Score | AUC | Interval | Interval of nextedge's lead |\n|---|--:|--:|--:|")
    for number, (name, score) in enumerate(scores.items()):
        own, lead = np.quantile([resampled[number], resampled[0] - resampled[number]], [0.025, 0.975], axis=1).T
        led = "{:+.3f} to {:+.3f}".format(*lead) if number else ""
        print(f"| {name} | {roc_auc_score(outcomes, score):.3f} | {own[0]:.3f} to {own[1]:.3f} | {led} |")


def print_calibration(chances, outcomes, quantiles):
    print("\n| Scores, by rank | Predicted | Observed | Positives |\n|---|--:|--:|--:|")
    groups = np.split(chances.argsort(), [int(quantile * len(chances)) for quantile in quantiles])
    for low, high, rows in zip([0, *quantiles], [*quantiles, 1], groups, strict=True):
        seen = outcomes[rows]
        print(f"| {low:.0%} to {high:.0%} | {chances[rows].mean():.2%} | {seen.mean():.2%} | {seen.sum():,} |")
    print(f"| All | {chances.mean():.2%} | {outcomes.mean():.2%} | {outcomes.sum():,} |", flush=True)


def bans(folder):
    graph, first, second = load(folder, "wikipedia")
    version, edges = embedded(graph, first), graph.edges
    histories = histories_of(graph, graph.size)
    known = state_changes(graph, labels_of(histories, [], second), np.random.default_rng(0))
    tested = np.arange(second, graph.size, dtype=np.int32)
    moments, outcomes = Moments(edges.user[tested], tested, edges.time[tested]), edges.label[tested] == 1
    features, test = past_features(graph, version, histories, [known.moments, moments])

    def scores(columns):
        parts = known.moments.latest < first, known.moments.latest >= first
        head = fit_head(*(WeightedSample(features[p] * columns, known.outcomes[p], known.weights[p]) for p in parts))
        return head.probabilities(test * columns)

    counted = np.arange(test.shape[1]) >= COUNTED
    chances = scores(np.ones_like(counted))
    baselines = {
        "Counts alone": scores(counted),
        "Vectors alone": scores(~counted),
        "Fewest events so far": -test[:, EVENTS],
    }
    print(f"Bans on wikipedia: {len(tested):,} events. The goal is an AUC of .90.\n")
    print_aucs({"nextedge": chances, **baselines}, outcomes, moments.users)
    print_calibration(chances, outcomes, [0.8, 0.9, 0.95])


def churn(folder, name, days):
    """At evenly spaced times of the last part, score every user who had an event within the horizon."""
    graph, first, second = load(folder, name)
    version, times, horizon = embedded(graph, first), graph.edges.time, days * DAY
    forecast, _ = fit_forecast(graph, version, second, horizon)
    histories = histories_of(graph, graph.size)
    at = np.linspace(times[second], times[graph.size - 1] - horizon, SNAPSHOTS).repeat(len(graph.users))
    users = np.tile(np.arange(len(graph.users), dtype=np.int32), SNAPSHOTS)
    latest = histories.latest_by(users, at)
    active = (latest >= 0) & (times[latest] > at - horizon)
    moments = Moments(users[active], latest[active], at[active])
    outcomes = histories.latest_by(moments.users, moments.at + horizon) == moments.latest
    (test,) = past_features(graph, version, histories, [moments])
    chances = forecast.heads["churn"].probabilities(test)
    print(f"\nChurn over {days} days on {name}: {len(outcomes):,} moments.\n")
    baselines = {"Longest silence": test[:, SILENCE], "Fewest events so far": -test[:, EVENTS]}
    print_aucs({"nextedge": chances, **baselines}, outcomes, moments.users)
    print_calibration(chances, outcomes, [0.25, 0.5, 0.75])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    bans(folder)
    for name, days in CHURN_DAYS.items():
        churn(folder, name, days)


if __name__ == "__main__":
    main()
