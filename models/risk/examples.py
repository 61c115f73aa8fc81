"""Drawing moments whose outcome is known, from the first edges of a graph in time order."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...storage.compute.arrays import Doubles, Mask
from ...storage.graph.graph import Graph, Label
from .features import DAY, Histories, Moments

FEWEST = 20  # of each outcome
HORIZONS = 3  # of history: one to see the fitted outcomes, one to see the held-out ones, and one to draw from
MOMENTS = 30_000
_HELD_OUT = 0.25
_DRAWS = 10 * MOMENTS
_LONGEST_SILENCE = 8  # horizons


class NotEnoughError(Exception):
    """The log cannot support a head. The message is shown in place of a score."""


class Examples(NamedTuple):
    moments: Moments
    outcomes: Mask
    weights: Doubles  # how many moments each stands for
    earlier: Mask  # to fit on
    later: Mask  # held out


def labels_of(histories: Histories, labels: list[Label], stop: int) -> NDArray[np.int8]:
    """For each edge 1, 0, or -1 for none. A label sent apart marks its user's latest event by then. The last wins."""
    edges = histories.edges
    marks = edges.label[:stop].copy()
    if labels:
        users, times, given = (np.array(column) for column in zip(*labels, strict=True))
        latest = histories.latest_by(users.astype(np.int32), times)
        marks[latest[latest >= 0]] = given[latest >= 0]
    return marks


def state_changes(graph: Graph, marks: NDArray[np.int8], random: np.random.Generator) -> Examples:
    """Moments just after events. Unlabelled events count as 0, but only while labels were being given."""
    positives, labelled = np.flatnonzero(marks == 1), np.flatnonzero(marks >= 0)
    if len(positives) < FEWEST:
        raise NotEnoughError(f"too few labels: training needs {FEWEST} state changes, and found {len(positives)}")
    negatives = labelled[0] + np.flatnonzero(marks[labelled[0] : labelled[-1] + 1] != 1)
    split = positives[-int(len(positives) * _HELD_OUT)]
    if min(np.count_nonzero(negatives < split), np.count_nonzero(negatives > split)) < FEWEST:
        raise NotEnoughError("too few events without a state change lie between the first label and the last")
    ones, zeros = _some(positives, MOMENTS // 3, random), _some(negatives, 2 * MOMENTS // 3, random)
    latest = np.sort(np.concatenate([ones, zeros])).astype(np.int32)
    outcomes = marks[latest] == 1
    weights = np.where(outcomes, len(positives) / len(ones), len(negatives) / len(zeros))
    moments = Moments(graph.edges.user[latest], latest, graph.edges.time[latest])
    return Examples(moments, outcomes, weights, latest < split, latest >= split)


def silences(histories: Histories, stop: int, horizon: float, random: np.random.Generator) -> Examples:
    """Moments at and after events. The outcome is that the user has no event in the next `horizon` seconds."""
    edges, days = histories.edges, horizon / DAY
    end = edges.time[max(0, stop - 2)]  # as with the stream's clock, one stray event cannot move it
    if (span := (end - edges.time[0]) / DAY) < HORIZONS * days:
        raise NotEnoughError(
            f"too short a history: a horizon of {days:g} days needs {HORIZONS * days:g}, and training found {span:.3g}"
        )
    latest = random.integers(stop, size=min(_DRAWS, 10 * stop), dtype=np.int32)
    at = edges.time[latest] + horizon * _waits(len(latest), random)
    # A moment whose horizon passes the end is left out even if the user came back: to keep it would favour returns.
    drawn = np.flatnonzero((at + horizon <= end) & (histories.latest_by(edges.user[latest], at) == latest))[:MOMENTS]
    moments = Moments(edges.user[latest[drawn]], latest[drawn], at[drawn])
    outcomes = histories.latest_by(moments.users, moments.at + horizon) == moments.latest
    split = np.quantile(moments.at, 1 - _HELD_OUT) if len(drawn) else end
    earlier, later = moments.at + horizon <= split, moments.at >= split
    for part in (earlier, later):
        for outcome, did in ((True, "stayed silent for"), (False, "came back within")):
            if len(np.unique(moments.latest[part & (outcomes == outcome)])) < FEWEST:
                raise NotEnoughError(f"too few users {did} {days:g} days, either early or late in the history")
    return Examples(moments, outcomes, np.ones(len(drawn)), earlier, later)


def _waits(count: int, random: np.random.Generator) -> Doubles:
    """In horizons: none at all, moments, within one, and beyond."""
    share = random.random(count)
    return np.choose(random.integers(4, size=count), [0 * share, 1e-5**share, share, _LONGEST_SILENCE * share**2])


def _some(rows: NDArray[np.intp], most: int, random: np.random.Generator) -> NDArray[np.intp]:
    return rows if len(rows) <= most else random.choice(rows, most, replace=False)
