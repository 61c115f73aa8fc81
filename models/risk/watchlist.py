"""The users most at risk, without scoring everybody at each request."""

import math
from collections.abc import Generator, Iterator
from dataclasses import dataclass, field
from itertools import islice

import numpy as np

from ...storage import limits
from ...storage.compute.arrays import Doubles, Ints, grown
from ..state.state import State
from .features import Moments
from .forecast import Forecast, Kind, live_moments

SHORTLIST = 2 * limits.RESULTS
_SLICE = 1_024  # users scored between two pauses
_NEWS = 100_000  # more, and merging them into the shortlist would be too long a step
_DRIFT = 0.01  # of the horizon: how far the time may move before all users are scored again


@dataclass
class Watchlist:
    """For one kind of risk and one state. After a full pass, only the shortlist and users with news are scored.

    A user is watched while their latest event is within the horizon, and no state change was reported since it.
    """

    kind: Kind
    _users: Ints = field(default_factory=lambda: np.zeros(0, np.int32))  # the shortlist, highest score first
    _floor: float = math.inf  # nobody off the shortlist scored higher
    _passed_at: float = -math.inf
    _edges: int = 0  # how many are accounted for
    _labels: int = 0
    _merges: int = 0
    _changes: Doubles = field(default_factory=lambda: np.zeros(0))  # each user's last label's time, negated for a 0

    def top(self, state: State, forecast: Forecast, at: float, k: int) -> Generator[None, None, Ints]:
        """Returns the `k` users, riskiest first. It pauses every few milliseconds, and the state may move meanwhile."""
        news = yield from self._news(state)
        if news is not None and abs(at - self._passed_at) <= _DRIFT * forecast.horizon:
            scores = yield from self._rank(state, forecast, at, np.union1d(self._users, news))
            if self._floor == -math.inf or np.count_nonzero(scores >= self._floor) >= k:
                return self._users[:k]
        self._floor = self._passed_at = -math.inf
        yield from self._rank(state, forecast, at, np.arange(state.jodie.users, dtype=np.int32))
        self._passed_at = at
        return self._users[:k]

    def _news(self, state: State) -> Generator[None, None, Ints | None]:
        """The users with an event, label or merge since the last call. None if a full pass is the better way."""
        graph, applied = state.graph, state.signals.applied
        users = [graph.edges.user[self._edges : applied]]
        while labels := graph.labels[self._labels : self._labels + _SLICE]:
            self._changes = grown(self._changes, len(graph.users))
            users.append(np.array([label.user for label in labels], np.int32))
            for user, time, label in labels:
                if time >= abs(self._changes[user]):
                    self._changes[user] = time if label else -time
            self._labels += len(labels)
            yield
        merges = len(graph.merged_into) + len(graph.gone)  # an erasure moves visitors from the one to the other
        visitors = islice(reversed(graph.merged_into), merges - self._merges)
        users.append(np.fromiter(map(graph.merged_into.owner, visitors), np.int32))
        self._edges, self._merges = applied, merges
        return np.concatenate(users) if sum(map(len, users)) <= _NEWS else None

    def _rank(self, state: State, forecast: Forecast, at: float, users: Ints) -> Generator[None, None, Doubles]:
        """Make the best of `users` the shortlist, and return its scores."""
        best, scores = users[:0], np.zeros(0)
        for moments in self._watched(state, users, at, forecast.horizon):
            fresh = forecast.probabilities(self.kind, state, moments)
            best, scores = np.append(best, moments.users), np.append(scores, fresh)
            order = np.argsort(-scores, kind="stable")
            self._floor = scores[order[SHORTLIST:]].max(initial=self._floor)
            best, scores = best[order[:SHORTLIST]], scores[order[:SHORTLIST]]
            yield
        self._users = best
        return scores

    def _watched(self, state: State, users: Ints, at: float, horizon: float) -> Iterator[Moments]:
        """In slices, each read from the state only when it is asked for."""
        for start in range(0, len(users), 16 * _SLICE):
            block = live_moments(state, users[start : start + 16 * _SLICE], at)
            active = block.users[state.graph.edges.time[block.latest] > at - horizon]
            for some in np.array_split(active, len(active) // _SLICE + 1):
                moments, edges = live_moments(state, some, at), state.graph.edges
                self._changes = grown(self._changes, len(state.graph.users))
                reported = self._changes[moments.users]
                since = (reported != 0) & (abs(reported) >= edges.time[moments.latest])
                changed = np.where(since, reported > 0, edges.label[moments.latest] == 1)
                yield Moments._make(column[~changed] for column in moments)
