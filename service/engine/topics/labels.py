"""Taking in the labels that early warning learns from."""

import time
from typing import NotRequired, TypedDict

from pydantic import ConfigDict, with_config

from ....models.state.state import State
from ....storage import limits
from ....storage.log import records
from ..requests.fields import Id, Label, Timestamp
from ..requests.problems import Problem, ProblemsError, by_row, numbered
from .topic import Topic


@with_config(ConfigDict(extra="forbid"))
class LabelRow(TypedDict):
    user: Id
    label: Label
    timestamp: NotRequired[Timestamp | None]


class Labelled(TypedDict):
    accepted: int
    offset: int
    rejected: NotRequired[list[Problem]]


class LabelTopic(Topic):
    async def add_labels(self, rows: list[LabelRow], problems: list[Problem], skip: bool) -> Labelled:
        """The arguments are as for `ingest`."""
        labels, problems = _record_of(self._live.state, rows, problems)
        if problems and not skip:
            raise ProblemsError(problems)
        offset = (await self._live.write(labels)).offset if labels.users else self._live.offset
        reply = Labelled(accepted=len(labels.users), offset=offset)
        if skip:
            reply["rejected"] = problems
        return reply


def _record_of(state: State, rows: list[LabelRow], problems: list[Problem]) -> tuple[records.Labels, list[Problem]]:
    """A row that has no event to mark becomes a problem, since nothing could be learned from it."""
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
