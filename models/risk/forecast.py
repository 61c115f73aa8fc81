"""The fitted heads as a version stores them, and their scores for a live state."""

import json
from dataclasses import dataclass, field
from typing import Literal, get_args

import numpy as np

from ...storage.artifacts.registry import Tensors
from ...storage.compute.arrays import Doubles, Floats, Ints
from ..state.state import State
from ..state.version import Version
from .features import Histories, Moments
from .head import Head

EXTRA = "risk"
Kind = Literal["state_change", "churn"]
KINDS: tuple[Kind, ...] = get_args(Kind)


@dataclass(frozen=True)
class Forecast:
    """Each kind has a head, or else a reason why not."""

    heads: dict[Kind, Head] = field(default_factory=dict)
    reasons: dict[Kind, str] = field(default_factory=dict)
    horizon: float = 0.0  # seconds
    labels: int = 0  # how many training found, on events and apart from them

    def tensors(self) -> Tensors:
        facts = json.dumps({"reasons": self.reasons, "horizon": self.horizon, "labels": self.labels}).encode()
        heads = {f"{kind}.{name}": part for kind, head in self.heads.items() for name, part in head._asdict().items()}
        return {**heads, "facts": np.frombuffer(facts, np.uint8)}

    @staticmethod
    def of(version: Version) -> Forecast:
        if (tensors := version.extras.get(EXTRA)) is None:
            return Forecast(reasons=dict.fromkeys(KINDS, "no trained version with early warning is live yet"))
        facts = json.loads(tensors["facts"].tobytes())
        fitted = (kind for kind in KINDS if kind not in facts["reasons"])
        return Forecast({kind: Head(*(tensors[f"{kind}.{n}"] for n in Head._fields)) for kind in fitted}, **facts)

    def probabilities(self, kind: Kind, state: State, moments: Moments) -> Doubles:
        """A state change is judged as of the user's latest event, as it was learned. Only churn moves with time."""
        if kind == "state_change":
            moments = moments._replace(at=state.graph.edges.time[moments.latest])
        return self.heads[kind].probabilities(live_features(state, moments))


def live_histories(state: State) -> Histories:
    return Histories(state.graph.edges, state.signals.by_user, state.signals.by_item)


def live_moments(state: State, users: Ints, at: float) -> Moments:
    """For those of `users` who have any event."""
    latest = live_histories(state).latest_by(users, np.full(len(users), np.inf))
    known = latest >= 0
    return Moments(users[known], latest[known], np.full(np.count_nonzero(known), float(at)))


def live_features(state: State, moments: Moments) -> Floats:
    vectors = state.user_vectors(moments.users)
    return live_histories(state).features(moments, vectors, state.jodie.vectors, state.version)
