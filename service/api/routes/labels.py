"""Taking in the labels that early warning learns from."""

import time
from typing import Literal, NotRequired

from fastapi import APIRouter, Request
from pydantic import ConfigDict, with_config
from typing_extensions import TypedDict

from ....models.state.state import State
from ....storage import limits
from ....storage.log import records
from ..context import Live
from ..fields import Id, Label, Timestamp
from ..replies import Json, Problem, ProblemsError
from ..rows import RowReader, by_row, numbered

router = APIRouter(tags=["risk"])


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
    labels, problems = _placed(engine.state, *await reader.read(await request.body(), skip=on_error == "skip"))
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
    for number, row in numbered(rows, problems):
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
    return labels, by_row(problems)
