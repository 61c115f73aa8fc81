"""The handlers that read a body of rows, or that choose the form of a request for the engine."""

from typing import Annotated, Any, Literal

from fastapi import Body
from pydantic import BaseModel, BeforeValidator

from ....storage import limits
from ....storage.errors import InputError
from ...engine.engine import Engine
from ...engine.requests.predictions import PredictBody, PredictQuery
from ...engine.requests.scenarios import RecommendBody, RecommendQuery
from ...engine.topics.catalogue import ItemPatch, ItemUpdate, Upserted
from ...engine.topics.event_types import Declarations
from ...engine.topics.events import Event, Ingested
from ...engine.topics.labels import Labelled, LabelRow
from ...engine.topics.predictions import PredictionReply
from ...engine.topics.recommendations import Recommendation
from ...engine.topics.topic import Written
from ..bodies.rows import RowReader

EVENTS, LABELS, ITEMS, PATCHES = RowReader(Event), RowReader(LabelRow), RowReader(ItemUpdate), RowReader(ItemPatch)
_OnError = Literal["reject", "skip"]


def _check_on_error(given: Any) -> Any:
    if given not in ("", "reject", "skip"):
        raise InputError("on_error: must be reject or skip")
    return given or "reject"


class IngestQuery(BaseModel):
    on_error: Annotated[_OnError, BeforeValidator(_check_on_error)] = "reject"


async def post_events(engine: Engine, body: bytes, asked: IngestQuery) -> Ingested:
    """Store one event or an array of them. The reply comes once they are on disk and visible."""
    engine.check_room()
    rows, problems = await EVENTS.read(body, skip := asked.on_error == "skip")
    return await engine.ingest(rows, problems, skip)


async def post_labels(engine: Engine, body: bytes, on_error: _OnError = "reject") -> Labelled:
    """Report a state change (1), or that there was none (0). It marks the user's latest event by that time."""
    rows, problems = await LABELS.read(body, skip := on_error == "skip")
    return await engine.add_labels(rows, problems, skip)


async def upsert_items(engine: Engine, body: bytes) -> Upserted:
    """Add or update an item or an array of them. A field left out stays as it was. `available: false` hides an item."""
    return await engine.update_items(await ITEMS.read_whole(body), merge=False)


async def patch_items(engine: Engine, body: bytes) -> Upserted:
    """As `POST`, but an item keeps the attributes that are not named, and `null` removes one."""
    return await engine.update_items(await PATCHES.read_whole(body), merge=True)


async def set_event_types(
    engine: Engine, types: Annotated[Declarations, Body(embed=True, max_length=limits.EVENT_TYPES)]
) -> Written:
    """Declare these types, for past events too. A `negative_below` that is left out stays as it was."""
    return await engine.set_event_types(types)


async def predict(engine: Engine, asked: PredictQuery) -> PredictionReply:
    """What a user will touch next. An unknown user gets trending items."""
    return await engine.predict(asked)


async def predict_with_filters(engine: Engine, asked: PredictBody) -> PredictionReply:
    """The same, with richer filters, a list of candidates, or an anonymous history."""
    return await engine.predict(asked)


async def recommend(engine: Engine, asked: RecommendQuery) -> Recommendation:
    """A list for a slot on a page, by a scenario: for-you, similar, together, buy-again, trending, new, or your own."""
    return await engine.recommend(asked)


async def recommend_with_rules(engine: Engine, asked: RecommendBody) -> Recommendation:
    """The same, with any rule, or an anonymous history."""
    return await engine.recommend(asked)
