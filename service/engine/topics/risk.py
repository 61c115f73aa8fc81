"""Early warning: each user's risk, and the users most at risk."""

from functools import cached_property, partial
from operator import itemgetter
from typing import NotRequired, TypedDict

import numpy as np
from pydantic import Field, model_validator

from ....models.risk.features import DAY
from ....models.risk.forecast import KINDS, Forecast, Kind, live_moments
from ....models.state.state import State
from ....storage.compute.arrays import Ints
from ..requests.fields import Count, Id, Offset, Strict, Timestamp
from ..top_risk import TopRiskCache
from .topic import Topic


class RiskQuery(Strict):
    user: Id | None = Field(default=None, description="Leave it out to list the users most at risk.")
    at: Timestamp | None = Field(
        default=None, description="The time to judge churn from. The stream's own clock by default."
    )
    k: Count = 10
    by: Kind | None = Field(
        default=None, description="What orders the list: state_change if it has scores, or else churn."
    )
    min_offset: Offset = 0

    @model_validator(mode="after")
    def _orders_a_list(self) -> RiskQuery:
        if self.user is not None and self.by is not None:
            raise ValueError("give either user or by")
        return self


class UserRisk(TypedDict):
    user: str
    state_change: float | None
    churn: float | None


class Risk(TypedDict):
    user: NotRequired[str]
    state_change: NotRequired[float | None]
    churn: NotRequired[float | None]
    users: NotRequired[list[UserRisk]]
    by: NotRequired[Kind]
    reasons: dict[Kind, str]
    churn_days: float | None
    at: float
    model: str | None


class RiskTopic(Topic):
    @cached_property
    def _top_risk(self) -> TopRiskCache:
        return TopRiskCache()

    async def get_risk(self, asked: RiskQuery) -> Risk:
        """The probabilities of a state change and of churn. Where one is null, `reasons` says why."""
        await self._live.reach(asked.min_offset)
        if asked.user is None:
            return await self._on_one_state(partial(self._most_at_risk, asked))
        state = self._live.state
        forecast, reply = _forecast_and_reply(state, asked)
        row = state.graph.find_user(asked.user)
        if found := _scored(state, forecast, np.array([row] if row >= 0 else [], np.int32), reply["at"]):
            return {"user": asked.user, "state_change": found[0]["state_change"], "churn": found[0]["churn"], **reply}
        reply["reasons"] = dict.fromkeys(KINDS, "this user has no events") | reply["reasons"]
        return {"user": asked.user, "state_change": None, "churn": None, **reply}

    async def _most_at_risk(self, asked: RiskQuery, state: State) -> Risk:
        forecast, reply = _forecast_and_reply(state, asked)
        by = asked.by or next(iter(forecast.heads), KINDS[0])
        if by not in forecast.heads:
            return {"users": [], "by": by, **reply}
        rows = await self._top_risk.top(state, forecast, by, reply["at"], asked.k)
        users = sorted(_scored(state, forecast, rows, reply["at"]), key=itemgetter(by), reverse=True)
        return {"users": users, "by": by, **reply}


def _forecast_and_reply(state: State, asked: RiskQuery) -> tuple[Forecast, Risk]:
    forecast, at = Forecast.of(state.version), state.signals.clock if asked.at is None else asked.at
    return forecast, Risk(reasons=forecast.reasons, churn_days=forecast.horizon / DAY or None, at=at, model=state.model)


def _scored(state: State, forecast: Forecast, rows: Ints, at: float) -> list[UserRisk]:
    moments = live_moments(state, rows, at)
    names = [state.graph.users.names[row] for row in moments.users.tolist()]
    changes, churns = (
        forecast.probabilities(kind, state, moments).tolist() if kind in forecast.heads else [None] * len(names)
        for kind in KINDS
    )
    return [UserRisk(user=a, state_change=b, churn=c) for a, b, c in zip(names, changes, churns, strict=True)]
