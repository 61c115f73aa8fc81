"""What the messages of Segment's tracking calls mean here."""

from contextlib import suppress
from typing import Annotated, Any, NamedTuple

from pydantic import AliasChoices, BaseModel, BeforeValidator, Field, ValidationError, WrapValidator

from ....storage import limits
from ....storage.errors import InputError
from ....storage.graph import Graph
from ..access import SEGMENT_CALLS
from ..fields import EventType, Id, Timestamp
from .events import Event

# These name products that the user did not choose just then. As targets they would teach the wrong thing.
_NOT_CHOICES = {
    *("product list viewed", "product list filtered", "products searched", "promotion viewed"),
    *("cart viewed", "cart shared", "checkout started", "order updated", "order refunded", "order cancelled"),
    *("product removed", "product removed from wishlist"),
}
_ITEM_NAMES = AliasChoices("product_id", "productId", "sku", "item_id", "itemId", "item", "content_id", "asset_id")


def _or_none(given: Any, validate: Any) -> Any:
    """A price such as "$5" is no reason to lose the event."""
    with suppress(ValidationError):
        return validate(given)


_MaybeId = Annotated[Id | None, BeforeValidator(lambda given: None if given == "" else given)]
_Amount = Annotated[Annotated[float, Field(ge=-1e15, le=1e15)] | None, WrapValidator(_or_none)]


class Product(BaseModel):
    item: _MaybeId = Field(default=None, validation_alias=_ITEM_NAMES)
    value: _Amount = Field(default=None, validation_alias=AliasChoices("value", "rating"))
    price: _Amount = None
    quantity: _Amount = None

    @property
    def worth(self) -> float | None:
        if self.value is not None or self.price is None:
            return self.value
        return self.price * (1 if self.quantity is None else self.quantity)


class Properties(Product):
    products: Annotated[list[Product], Field(max_length=limits.BATCH, fail_fast=True)] | None = None


class Message(BaseModel):
    userId: _MaybeId = None
    anonymousId: _MaybeId = None
    previousId: _MaybeId = None
    messageId: _MaybeId = None
    timestamp: Timestamp | None = Field(None, validation_alias=AliasChoices("timestamp", "originalTimestamp"))
    event: EventType | None = None
    properties: Properties | None = None


class Link(NamedTuple):
    visitor: str
    user: str
    at: float | None


def understand(graph: Graph, call: Any, given: Any) -> list[Event] | Link:
    """The events or the merge that one message stands for. Most calls stand for no event."""
    if call not in SEGMENT_CALLS:
        raise InputError(f"type: must be one of {', '.join(SEGMENT_CALLS)}")
    if call not in ("track", "identify", "alias"):
        return []
    message = Message.model_validate(given if call == "track" else {**given, "properties": None})
    if call == "track":
        return _events(graph, message)
    visitor = message.previousId if call == "alias" else message.anonymousId
    if visitor and message.userId:
        return Link(visitor, message.userId, message.timestamp)
    if call == "alias":
        raise InputError(f"{'userId' if visitor else 'previousId'}: is required")
    return []


def _events(graph: Graph, message: Message) -> list[Event]:
    user, name, properties = message.userId or message.anonymousId, message.event, message.properties or Properties()
    if not user:
        raise InputError("userId: give it or anonymousId")
    if not name:
        raise InputError("event: is required")
    if name.lower() in _NOT_CHOICES and name not in graph.meanings.roles:
        return []
    return [
        Event(
            user=user,
            item=product.item,
            timestamp=message.timestamp,
            id=message.messageId and f"segment:{place}:{message.messageId}",
            type=name,
            value=product.worth,
        )
        for place, product in enumerate(properties.products or [properties])
        if product.item
    ]
