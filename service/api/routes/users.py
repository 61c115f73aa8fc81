"""Merging and erasing users."""

import time
from typing import Annotated

from fastapi import APIRouter, Query

from ....storage.errors import ConflictError, NotFoundError
from ....storage.graph.visitors import check_merge
from ....storage.ids import digest, digests
from ....storage.log import records
from ...engine.live import LiveState
from ..context import Live, query_of_only
from ..fields import Id, Strict
from ..replies import Json, Written

router = APIRouter(tags=["users"])


class MergeBody(Strict):
    visitor: Id
    user: Id


async def merge(engine: LiveState, visitor: str, user: str, at: float | None = None) -> int:
    """Returns an offset at which the merge is in effect. One dated `at`, before either was erased, is dropped."""
    async with engine.merging:
        await engine.until_current()
        offset, graph = engine.offset, engine.state.graph
        erased_at = float(graph.erased_at([visitor, user]).max())
        # An import may be undone, and must not take along a merge that has been acknowledged here.
        new = check_merge(graph, visitor, user) or digest(visitor) in engine.state.ledger.imported_links
        if new and (at is None or at > erased_at):
            offset, _ = await engine.write(records.Merge(visitor, user, max(time.time(), erased_at + 1e-3)))
            if engine.state.graph.find_user(visitor) != engine.state.graph.find_user(user):
                raise ConflictError("visitor: it has already been merged into another user")
    return offset


@router.post("/v1/users/merge", response_model=Written)
async def merge_visitor(engine: Live, asked: MergeBody) -> Json:
    """At login: the visitor's history becomes the user's, and so do later events under the visitor's ID."""
    return Json({"offset": await merge(engine, asked.visitor, asked.user)})


@router.delete("/v1/users/merge", response_model=Written, dependencies=query_of_only("visitor"))
async def undo_merge(engine: Live, visitor: Annotated[Id, Query()]) -> Json:
    """The visitor gets back every event that was sent under its ID, and the visitors that were merged into it."""
    await engine.until_current()
    if engine.state.graph.users.find(visitor) not in engine.state.graph.merged_into:
        raise NotFoundError("visitor: it has not been merged into anybody")
    undoing = records.UndoMerge(digest(visitor), float(engine.state.graph.erased_at([visitor])[0]))
    return Json({"offset": await engine.rebuild_with(undoing)})


@router.delete("/v1/users", response_model=Written, dependencies=query_of_only("user"))
async def erase_user(engine: Live, user: Annotated[Id, Query()]) -> Json:
    """The user leaves every answer at once, and the store's files at the next compaction."""
    await engine.until_current()  # a merge that is being undone must not take its visitor along
    state, at = engine.state, time.time()
    if (row := state.graph.find_user(user)) >= 0:
        at = max(at, float(state.jodie.vectors.user_times[row]))  # their clock may have run ahead of ours
    keys = digests(state.graph.names_of(user)).tolist()
    return Json({"offset": (await engine.write(records.Erase(at, user, keys))).offset})
