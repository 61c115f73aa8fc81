"""Lists for the slots of a page, and the users to offer an item to."""

import base64
import secrets
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from itertools import count
from typing import TypedDict

import numpy as np

from ....models.recommending.audience import audience
from ....models.recommending.lists import short_digests
from ....models.recommending.reasons import REASONS
from ....storage import limits
from ....storage.errors import InputError
from ....storage.graph.graph import Graph
from ..plans import Plans
from ..requests.fields import Count, Id, Offset, Strict
from ..requests.lists import metadata_of
from ..requests.nodes import Node
from ..requests.predictions import Warnings, as_warnings
from ..requests.scenarios import RecommendBody, RecommendQuery
from ..slots import fill_slot
from .predictions import SourcedItem
from .topic import Topic
from .vectors import ScoredUser


class Reason(TypedDict):
    code: str
    text: str
    item: str | None
    title: str | None


class Recommended(SourcedItem):
    reason: Reason


class Recommendation(Warnings):
    id: str
    items: list[Recommended]
    scenario: str
    variant: str | None
    model: str | None
    cursor: str | None
    offset: int


class AudienceQuery(Strict):
    item: Id
    k: Count = 10
    min_offset: Offset = 0


class Audience(TypedDict):
    users: list[ScoredUser]


class RecommendationTopic(Topic):
    @cached_property
    def _plans(self) -> Plans:
        return Plans()

    @cached_property
    def _list_ids(self) -> Iterator[str]:
        prefix = secrets.token_hex(8)
        return (f"{prefix}-{number:x}" for number in count())

    async def recommend(self, asked: RecommendBody | RecommendQuery) -> Recommendation:
        await self._live.reach(asked.min_offset)
        recommender, own, shown = self._live.recommender_of(asked.model), asked.own_rules(), _shown_before(asked.cursor)
        state, graph = recommender.ranker.state, recommender.ranker.state.graph
        plan = self._plans.get(state.ledger, asked.scenario, own)
        entries, warnings = fill_slot(
            recommender, plan, asked, own, frozenset(np.frombuffer(shown, "<u4").tolist()) if shown else frozenset()
        )
        names, reasons, items = graph.items.names, dict[tuple[str, int], Reason](), list[Recommended]()
        for row, score, source, code, cited in recommender.with_reasons(entries):
            if (reason := reasons.get((code, cited))) is None:
                reason = reasons[code, cited] = _reason(graph, code, cited)
            items.append({"item": names[row], "score": score, "source": source, "reason": reason})
            if asked.metadata:
                items[-1]["metadata"] = metadata_of(graph, row)
        shown += short_digests(graph, [entry.item for entry in entries]).astype("<u4").tobytes()
        goes_on = len(entries) == asked.k and len(shown) <= 4 * limits.RESULTS
        return {
            "id": next(self._list_ids),
            "items": items,
            "scenario": asked.scenario,
            "variant": None,
            "model": state.model,
            "cursor": base64.urlsafe_b64encode(shown).decode().rstrip("=") if goes_on else None,
            "offset": self._live.offset,
            **as_warnings(warnings),
        }

    async def audience(self, asked: AudienceQuery) -> Audience:
        """The users likeliest to want an item, less those who dislike it, or have it and will not want it again."""
        await self._live.reach(asked.min_offset)
        ranker, graph = self._live.ranker, self._live.state.graph
        rows, scores = audience(ranker, Node(item=asked.item).row(graph), asked.k)
        found = zip(rows.tolist(), scores.tolist(), strict=True)
        return {"users": [ScoredUser(user=graph.users.names[row], score=score) for row, score in found]}


def _shown_before(cursor: str | None) -> bytes:
    """A cursor holds the `short_digests` of all earlier pages, so that any server can go on from it at any time."""
    if not cursor:
        return b""
    with suppress(ValueError):
        shown = base64.b64decode(cursor + "=" * (-len(cursor) % 4), b"-_", validate=True)
        if len(shown) % 4 == 0:
            return shown
    raise InputError("cursor: it is not one that a reply gave")


def _reason(graph: Graph, code: str, cited: int) -> Reason:
    if cited < 0:
        return {"code": code, "text": REASONS[code], "item": None, "title": None}
    item, title = graph.items.names[cited], graph.catalogue.title(cited)
    return {"code": code, "text": REASONS[code].format(title or item), "item": item, "title": title}
