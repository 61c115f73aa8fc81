"""Merging and erasing users."""

import time
from typing import Annotated

import numpy as np
from fastapi import APIRouter, Query

from ....storage import records
from ....storage.errors import ConflictError, InputError
from ...engine.engine import Engine
from ..context import Live, query_of_only
from ..fields import Id, Strict
from ..replies import Json, Written

router = APIRouter(tags=["users"])

# What broken tracking code sends for everybody.
_PLACEHOLDERS = {"", "undefined", "null", "none", "nil", "nan", "anonymous", "guest", "unknown", "[object object]"}


class MergeBody(Strict):
    visitor: Id
    user: Id


async def merge(engine: Engine, visitor: str, user: str, at: float | None = None) -> int:
    """Returns an offset at which the merge is in effect. One dated `at`, before either was erased, is dropped."""
    for field, name in (("visitor", visitor), ("user", user)):
        if name.strip().strip("\"'").lower() in _PLACEHOLDERS:
            raise InputError(
                f"{field}: {name.strip()!r} is a placeholder that many people share, so merging would fuse them"
            )
    offset, graph = engine.offset, engine.state.graph
    if at is not None and graph.buried([visitor, user], np.full(2, at)).any():
        return offset
    if visitor != user and not graph.find_user(visitor) == graph.find_user(user) >= 0:
        if graph.users.find(visitor) not in graph.merged_into:
            offset, _ = await engine.write(records.Merge(visitor, user, time.time()))
        if engine.state.graph.find_user(visitor) != engine.state.graph.find_user(user):
            raise ConflictError("visitor: it has already been merged into another user")
    return offset


@router.post("/v1/users/merge", response_model=Written)
async def merge_visitor(engine: Live, asked: MergeBody) -> Json:
    """At login: the visitor's history becomes the user's, and so do later events under the visitor's ID."""
    return Json({"offset": await merge(engine, asked.visitor, asked.user)})


@router.delete("/v1/users", response_model=Written, dependencies=query_of_only("user"))
async def erase_user(engine: Live, user: Annotated[Id, Query()]) -> Json:
    """The user leaves every answer at once, and the store's files at the next compaction."""
    state, at = engine.state, time.time()
    if (row := state.graph.find_user(user)) >= 0:
        at = max(at, float(state.dynamics.vectors.user_times[row]))  # their clock may have run ahead of ours
    return Json({"offset": (await engine.write(records.Erase(at, user))).offset})
