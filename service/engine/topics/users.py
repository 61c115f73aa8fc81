"""Merging and erasing users."""

import time

from ....storage.errors import ConflictError, NotFoundError
from ....storage.graph.visitors import check_merge
from ....storage.ids import digest, digests
from ....storage.log import records
from ..requests.fields import Id, Strict
from .topic import Topic, Written


class MergeBody(Strict):
    visitor: Id
    user: Id


class UserTopic(Topic):
    async def merge(self, visitor: str, user: str, at: float | None = None) -> int:
        """Returns an offset at which the merge is in effect. It is dropped if either was erased after `at`."""
        async with self._live.merging:
            await self._live.until_current()
            offset, graph = self._live.offset, self._live.state.graph
            erased_at = float(graph.erased_at([visitor, user]).max())
            # An import may be undone, and must not take along a merge that has been acknowledged here.
            new = check_merge(graph, visitor, user) or digest(visitor) in self._live.state.ledger.imported_links
            if new and (at is None or at > erased_at):
                offset, _ = await self._live.write(records.Merge(visitor, user, max(time.time(), erased_at + 1e-3)))
                if self._live.state.graph.find_user(visitor) != self._live.state.graph.find_user(user):
                    raise ConflictError("visitor: it has already been merged into another user")
        return offset

    async def merge_visitor(self, asked: MergeBody) -> Written:
        """At login: the visitor's history becomes the user's, and so do later events under the visitor's ID."""
        return {"offset": await self.merge(asked.visitor, asked.user)}

    async def undo_merge(self, visitor: Id) -> Written:
        """The visitor gets back every event that was sent under its ID, and the visitors that were merged into it."""
        await self._live.until_current()
        if self._live.state.graph.users.find(visitor) not in self._live.state.graph.merged_into:
            raise NotFoundError("visitor: it has not been merged into anybody")
        undoing = records.UndoMerge(digest(visitor), float(self._live.state.graph.erased_at([visitor])[0]))
        return {"offset": await self._live.rebuild_with(undoing)}

    async def erase_user(self, user: Id) -> Written:
        """The user leaves every answer at once, and the store's files at the next compaction."""
        await self._live.until_current()  # a merge that is being undone must not take its visitor along
        state, at = self._live.state, time.time()
        if (row := state.graph.find_user(user)) >= 0:
            at = max(at, state.last_time(row))  # their clock may have run ahead of ours
        keys = digests(state.graph.names_of(user)).tolist()
        return {"offset": (await self._live.write(records.Erase(at, user, keys))).offset}
