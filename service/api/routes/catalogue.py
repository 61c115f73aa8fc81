"""Item metadata."""

from typing import Annotated, NotRequired

import msgspec
from fastapi import APIRouter, Query, Request
from pydantic import ConfigDict, Field, StrictBool, with_config
from typing_extensions import TypedDict

from ....storage import limits
from ....storage.catalogue.catalogue import merged_attributes
from ....storage.errors import InputError
from ....storage.graph.graph import Graph
from ....storage.log import records
from ..context import Live, query_of_only
from ..fields import AttributeOrList, Id, Name
from ..listing import Metadata, metadata_of
from ..nodes import Node
from ..replies import Json, Written
from ..rows import RowReader

router = APIRouter(tags=["catalogue"])


class _Fields(TypedDict):
    item: Id
    title: NotRequired[Annotated[str, Field(strict=True, max_length=limits.TITLE_LENGTH)] | None]
    categories: NotRequired[Annotated[list[Name], Field(max_length=limits.CATEGORIES)] | None]
    available: NotRequired[StrictBool | None]


@with_config(ConfigDict(extra="forbid"))
class ItemUpdate(_Fields):
    attributes: NotRequired[Annotated[dict[Name, AttributeOrList], Field(max_length=limits.ATTRIBUTES)] | None]


@with_config(ConfigDict(extra="forbid"))
class ItemPatch(_Fields):
    attributes: NotRequired[Annotated[dict[Name, AttributeOrList | None], Field(max_length=limits.ATTRIBUTES)] | None]


class Upserted(Written):
    accepted: int


class Item(Metadata):
    item: str


_reader, _patch_reader = RowReader(ItemUpdate), RowReader(ItemPatch)


@router.post("/v1/items", response_model=Upserted, openapi_extra=_reader.openapi)
async def upsert_items(engine: Live, request: Request) -> Json:
    """Add or update an item or an array of them. A field left out stays as it was. `available: false` hides an item."""
    items = _updates(await _reader.read_whole(await request.body()))
    offset = (await engine.write(records.Items(items))).offset if items else engine.offset
    return Json({"accepted": len(items), "offset": offset})


@router.patch("/v1/items", response_model=Upserted, openapi_extra=_patch_reader.openapi)
async def patch_items(engine: Live, request: Request) -> Json:
    """As `POST`, but an item keeps the attributes that are not named, and `null` removes one."""
    items = _updates(await _patch_reader.read_whole(await request.body()))
    _check_room(engine.state.graph, items)
    offset = (await engine.write(records.Items(items, merge=True))).offset if items else engine.offset
    return Json({"accepted": len(items), "offset": offset})


def _updates(rows: object) -> list[records.Item]:
    """`available: true` also shows an item that a catalogue file has hidden."""
    items = msgspec.convert(rows, list[records.Item])
    return [msgspec.structs.replace(item, hidden=False) if item.available else item for item in items]


def _check_room(graph: Graph, items: list[records.Item]) -> None:
    patched: dict[str, records.Item] = {}
    for row, item in enumerate(items):
        if item.attributes:
            old = patched.get(item.item) or graph.catalogue.get(graph.items.find(item.item))
            attributes = merged_attributes(old, item)
            if len(attributes) > limits.ATTRIBUTES:
                raise InputError(f"row {row}, attributes: the item would have over {limits.ATTRIBUTES}")
            patched[item.item] = records.Item(item.item, attributes=attributes)


@router.get("/v1/items", response_model=Item)
async def get_item(engine: Live, item: Annotated[Id, Query()]) -> Json:
    graph = engine.state.graph
    return Json({"item": item, **metadata_of(graph, Node(item=item).row(graph))})


@router.delete("/v1/items", response_model=Written, dependencies=query_of_only("item"))
async def delete_item(engine: Live, item: Annotated[Id, Query()]) -> Json:
    """Remove an item and its metadata from every answer. Later events do not bring it back; an upsert does."""
    return Json({"offset": (await engine.write(records.DeleteItem(item))).offset})
