"""Early warning: each user's risk, the users most at risk, and the labels that it learns from."""

import asyncio
import time
import weakref
from operator import itemgetter
from typing import Annotated, Literal, NotRequired

import numpy as np
from fastapi import APIRouter, Query, Request
from pydantic import ConfigDict, Field, model_validator, with_config
from typing_extensions import TypedDict

from ...models.risk.features import DAY
from ...models.risk.forecast import KINDS, Forecast, Kind, live_moments
from ...models.risk.watchlist import Watchlist
from ...models.state import State
from ...storage import limits, records
from ...storage.arrays import Ints
from ..engine.engine import Engine
from .context import Live
from .fields import Count, Id, Label, Offset, Strict, Timestamp
from .replies import Json, Problem, ProblemsError
from .rows import RowReader

router = APIRouter(tags=["risk"])


class RiskQuery(Strict):
    user: Id | None = Field(None, description="Leave it out to list the users most at risk.")
    at: Timestamp | None = Field(None, description="The time to judge churn from. The stream's own clock by default.")
    k: Count = 10
    by: Kind | None = Field(None, description="What orders the list: state_change if it has scores, or else churn.")
    min_offset: Offset = 0

    @model_validator(mode="after")
    def _orders_a_list(self) -> "RiskQuery":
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


class Watch:
    """A server's watchlists. Requests take turns at them, and others are served in their pauses."""

    def __init__(self) -> None:
        self._turn = asyncio.Lock()
        self._lists: dict[
            Kind, tuple[weakref.ref[State], Watchlist]
        ] = {}  # weak, so that a rebuild frees the old state

    async def top(self, state: State, forecast: Forecast, kind: Kind, at: float, k: int) -> Ints:
        async with self._turn:
            # A list that is interrupted has missed some news, so it is put back only when whole.
            kept = self._lists.pop(kind, None)
            watchlist = kept[1] if kept and kept[0]() is state else Watchlist(kind)
            steps = watchlist.top(state, forecast, at, k)
            try:
                while True:
                    next(steps)
                    await asyncio.sleep(0)
            except StopIteration as end:
                self._lists[kind] = weakref.ref(state), watchlist
                users: Ints = end.value
                return users


@router.get("/v1/risk", response_model=Risk)
async def get_risk(engine: Live, request: Request, asked: Annotated[RiskQuery, Query()]) -> Json:
    """The probabilities of a state change and of churn. Where one is null, `reasons` says why."""
    await engine.reach(asked.min_offset)
    if asked.user is None:
        return Json(await _most_at_risk(engine, request.app.state.watch, asked))
    state = engine.state
    forecast, reply = _opening(state, asked)
    row = state.graph.find_user(asked.user)
    found = _scored(state, forecast, np.array([row] if row >= 0 else [], np.int32), reply["at"])
    if not found:
        reply["reasons"] = dict.fromkeys(KINDS, "this user has no events") | reply["reasons"]
    return Json({**dict.fromkeys(UserRisk.__annotations__), **(found[0] if found else {}), "user": asked.user, **reply})


async def _most_at_risk(engine: Engine, watch: Watch, asked: RiskQuery) -> Risk:
    while True:
        state = engine.state
        forecast, reply = _opening(state, asked)
        by = asked.by or next(iter(forecast.heads), KINDS[0])
        if by not in forecast.heads:
            return {"users": [], "by": by, **reply}
        rows = await watch.top(state, forecast, by, reply["at"], asked.k)
        if engine.state is state:  # one that was swapped out meanwhile has not heard of the latest erasures
            users = sorted(_scored(state, forecast, rows, reply["at"]), key=itemgetter(by), reverse=True)
            return {"users": users, "by": by, **reply}


def _opening(state: State, asked: RiskQuery) -> tuple[Forecast, Risk]:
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


@with_config(ConfigDict(extra="forbid"))
class LabelRow(TypedDict):
    user: Id
    label: Label
    timestamp: NotRequired[Timestamp | None]


class Labelled(TypedDict):
    accepted: int
    offset: int
    rejected: NotRequired[list[Problem]]


reader = RowReader(LabelRow)


@router.post("/v1/labels", response_model=Labelled, openapi_extra=reader.openapi)
async def post_labels(engine: Live, request: Request, on_error: Literal["reject", "skip"] = "reject") -> Json:
    """Report a state change (1), or that there was none (0). It marks the user's latest event by that time."""
    labels, problems = _placed(engine.state, *reader.read(await request.body()))
    if problems and on_error == "reject":
        raise ProblemsError(problems)
    offset = (await engine.write(labels)).offset if labels.users else engine.offset
    reply = Labelled(accepted=len(labels.users), offset=offset)
    if on_error == "skip":
        reply["rejected"] = problems
    return Json(reply)


def _placed(state: State, rows: list[LabelRow], problems: list[Problem]) -> tuple[records.Labels, list[Problem]]:
    """Move to the problems the rows that have no event to mark, since nothing could be learned from them."""
    labels, now, times = records.Labels([], [], []), time.time(), state.graph.edges.time
    numbers = sorted(set(range(len(rows) + len(problems))) - {problem["row"] for problem in problems})
    for number, row in zip(numbers, rows, strict=True):
        user, at = state.graph.find_user(row["user"]), row.get("timestamp")
        if user < 0 or not len(history := state.signals.by_user.of(user)):
            problems.append(Problem(row=number, field="user", message="has no events; send one before the label"))
        elif at is not None and at < times[history[0]]:
            problems.append(Problem(row=number, field="timestamp", message="is before this user's first event"))
        else:
            latest = max(now, float(times[history[-1]]))  # their clock may have run ahead of ours
            labels.users.append(row["user"])
            labels.times.append(latest if at is None or at > now + limits.FUTURE_SECONDS else at)
            labels.labels.append(int(row["label"]))
    return labels, sorted(problems, key=lambda problem: problem["row"] or 0)
