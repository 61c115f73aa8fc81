"""Item metadata."""

from typing import Annotated, NotRequired

from fastapi import APIRouter, Query, Request
from pydantic import ConfigDict, Field, StrictBool, with_config
from typing_extensions import TypedDict

from ....storage import limits, records
from ..context import Live, query_of_only
from ..fields import Attribute, Id, Name
from ..listing import Metadata, metadata_of
from ..nodes import Node
from ..replies import Json, Written
from ..rows import RowReader

router = APIRouter(tags=["catalogue"])


@with_config(ConfigDict(extra="forbid"))
class ItemUpdate(TypedDict):
    item: Id
    title: NotRequired[Annotated[str, Field(strict=True, max_length=limits.TITLE_LENGTH)] | None]
    categories: NotRequired[Annotated[list[Name], Field(max_length=limits.CATEGORIES)] | None]
    attributes: NotRequired[Annotated[dict[Name, Attribute], Field(max_length=limits.ATTRIBUTES)] | None]
    available: NotRequired[StrictBool | None]


class Upserted(Written):
    accepted: int


class Item(Metadata):
    item: str


_reader = RowReader(ItemUpdate)


@router.post("/v1/items", response_model=Upserted, openapi_extra=_reader.openapi)
async def upsert_items(engine: Live, request: Request) -> Json:
    """Add or update an item or an array of them. A field left out stays as it was. `available: false` hides an item."""
    items = [records.Item(**row) for row in _reader.read_all(await request.body())]
    offset = (await engine.write(records.Items(items))).offset if items else engine.offset
    return Json({"accepted": len(items), "offset": offset})


@router.get("/v1/items", response_model=Item)
async def get_item(engine: Live, item: Annotated[Id, Query()]) -> Json:
    graph = engine.state.graph
    return Json({"item": item, **metadata_of(graph, Node(item=item).row(graph))})


@router.delete("/v1/items", response_model=Written, dependencies=query_of_only("item"))
async def delete_item(engine: Live, item: Annotated[Id, Query()]) -> Json:
    """Remove an item and its metadata from every answer. Later events do not bring it back; an upsert does."""
    return Json({"offset": (await engine.write(records.DeleteItem(item))).offset})
