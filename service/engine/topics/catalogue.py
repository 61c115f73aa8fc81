"""Item metadata."""

import time
from typing import Annotated, NotRequired, TypedDict

import msgspec
import numpy as np
from pydantic import AfterValidator, ConfigDict, Field, StrictBool, with_config

from ....storage import limits
from ....storage.catalogue.catalogue import merged_attributes
from ....storage.errors import InputError
from ....storage.graph.graph import Graph
from ....storage.log import records
from ..requests.fields import AttributeOrList, Id, Name, Number
from ..requests.lists import Metadata, metadata_of
from ..requests.nodes import Node
from .topic import Topic, Written

_Embedding = Annotated[
    list[Number],
    Field(max_length=limits.EMBEDDING, fail_fast=True),
    AfterValidator(lambda numbers: np.array(numbers, "<f4").tobytes()),
]


class _ItemFields(TypedDict):
    item: Id
    title: NotRequired[Annotated[str, Field(strict=True, max_length=limits.TITLE_LENGTH)] | None]
    categories: NotRequired[Annotated[list[Name], Field(max_length=limits.CATEGORIES)] | None]
    available: NotRequired[StrictBool | None]
    embedding: NotRequired[_Embedding | None]


@with_config(ConfigDict(extra="forbid"))
class ItemUpdate(_ItemFields):
    attributes: NotRequired[Annotated[dict[Name, AttributeOrList], Field(max_length=limits.ATTRIBUTES)] | None]


@with_config(ConfigDict(extra="forbid"))
class ItemPatch(_ItemFields):
    attributes: NotRequired[Annotated[dict[Name, AttributeOrList | None], Field(max_length=limits.ATTRIBUTES)] | None]


class Upserted(Written):
    accepted: int


class ItemReply(Metadata):
    item: str


class CatalogueTopic(Topic):
    async def update_items(self, rows: list[ItemUpdate] | list[ItemPatch], merge: bool) -> Upserted:
        """With `merge`, attributes are changed by name. `available` also shows an item that a file has hidden."""
        items = msgspec.convert(rows, list[records.Item])
        items = [msgspec.structs.replace(item, hidden=False) if item.available else item for item in items]
        if merge:
            _check_attribute_count(self._live.state.graph, items)
        record = records.Items(items, merge=merge, at=time.time())
        offset = (await self._live.write(record)).offset if items else self._live.offset
        return {"accepted": len(items), "offset": offset}

    async def get_item(self, item: Id) -> ItemReply:
        graph = self._live.state.graph
        return {"item": item, **metadata_of(graph, Node(item=item).row(graph))}

    async def delete_item(self, item: Id) -> Written:
        """Remove an item and its metadata from every answer. Later events do not bring it back; an upsert does."""
        return {"offset": (await self._live.write(records.DeleteItem(item))).offset}


def _check_attribute_count(graph: Graph, items: list[records.Item]) -> None:
    patched: dict[str, records.Item] = {}
    for row, item in enumerate(items):
        if item.attributes:
            old = patched.get(item.item) or graph.catalogue.get(graph.items.find(item.item))
            attributes = merged_attributes(old, item)
            if len(attributes) > limits.ATTRIBUTES:
                raise InputError(f"row {row}, attributes: the item would have over {limits.ATTRIBUTES}")
            patched[item.item] = records.Item(item.item, attributes=attributes)
