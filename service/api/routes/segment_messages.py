"""What the messages of Segment's tracking calls mean here."""

from typing import Annotated, Any, NamedTuple

from pydantic import AliasChoices, BaseModel, Field, GetCoreSchemaHandler, GetPydanticSchema, model_validator
from pydantic_core import core_schema

from ....storage import limits
from ....storage.errors import InputError
from ....storage.feedback import NEVER
from ....storage.log.event_ids import segment_id
from ...engine.engine import Engine
from ...engine.requests.fields import EventType, Id, Timestamp
from ...engine.topics.events import Event

SEGMENT_CALLS = "track", "alias", "identify", "page", "screen", "group"
_ITEM_NAMES = "product_id", "productId", "sku", "item_id", "itemId", "item", "content_id", "asset_id"


def _lenient(kind: Any, handler: GetCoreSchemaHandler) -> Any:
    """A price such as "$5" is no reason to lose the event."""
    return core_schema.with_default_schema(handler(kind), default=None, on_error="default")


_Lenient = GetPydanticSchema(_lenient)
_Amount = Annotated[Annotated[float, Field(ge=-1e15, le=1e15)] | None, _Lenient]
_SentAt = Annotated[Timestamp | None, _Lenient]


class _WithoutBlanks(BaseModel):
    @model_validator(mode="before")
    @classmethod
    def _without_blanks(cls, given: Any) -> Any:
        """So that a null or empty field does not hide the next name for the same thing."""
        if isinstance(given, dict):
            return {name: value for name, value in given.items() if value is not None and value != ""}
        return given


class Product(_WithoutBlanks):
    item: Id | None = Field(default=None, validation_alias=AliasChoices(*_ITEM_NAMES))
    value: _Amount = None
    rating: _Amount = None
    price: _Amount = None
    quantity: _Amount = None

    def worth(self, rated: bool) -> float | None:
        """If the event's type is `rated`, a low value is a dislike, so a price cannot stand in for it."""
        for given in (self.rating, self.value) if rated else (self.value, self.rating):
            if given is not None:
                return given
        if rated or self.price is None:
            return None
        return self.price * (1 if self.quantity is None else self.quantity)


class Properties(Product):
    order: Annotated[Id | None, _Lenient] = Field(default=None, validation_alias=AliasChoices("order_id", "orderId"))
    products: Annotated[list[Product], Field(max_length=limits.BATCH, fail_fast=True)] | None = None


class Envelope(BaseModel):
    """What a batch says of all its messages."""

    sentAt: _SentAt = None


class Delivery(NamedTuple):
    received: float
    sent: float | None = None  # by the sender's clock


class Message(_WithoutBlanks):
    userId: Id | None = None
    anonymousId: Id | None = None
    previousId: Id | None = None
    messageId: Id | None = None
    timestamp: Timestamp | None = None
    originalTimestamp: Timestamp | None = None
    sentAt: _SentAt = None
    event: EventType | None = None
    properties: Properties | None = None

    def time(self, delivery: Delivery) -> float | None:
        """A device's clock may be wrong, but it still tells how long the message waited before it was sent."""
        if self.timestamp is not None or self.originalTimestamp is None:
            return self.timestamp
        if (sent := self.sentAt if delivery.sent is None else delivery.sent) is None:
            return self.originalTimestamp
        return max(0.0, delivery.received - (sent - self.originalTimestamp))


class VisitorLink(NamedTuple):
    visitor: str
    user: str
    at: float | None


def translate(engine: Engine, call: Any, given: Any, delivery: Delivery) -> list[Event] | VisitorLink:
    """The events, or the merge of a visitor, that one message asks for. Most calls ask for neither."""
    if call not in SEGMENT_CALLS:
        raise InputError(f"type: must be one of {', '.join(SEGMENT_CALLS)}")
    if call not in ("track", "identify", "alias"):
        return []
    message = Message.model_validate(given if call == "track" else {**given, "properties": None})
    if call == "track":
        return _events(engine, message, message.time(delivery))
    visitor = message.previousId if call == "alias" else message.anonymousId
    if visitor and message.userId:
        return VisitorLink(visitor, message.userId, message.time(delivery))
    if call == "alias":
        raise InputError(f"{'userId' if visitor else 'previousId'}: is required")
    return []


def _events(engine: Engine, message: Message, at: float | None) -> list[Event]:
    user, name, properties = message.userId or message.anonymousId, message.event, message.properties or Properties()
    if not user:
        raise InputError("userId: give it or anonymousId")
    if not name:
        raise InputError("event: is required")
    meaning = engine.meaning_of(name)
    if meaning.role == "ignored":
        return []
    return [
        Event(
            user=user,
            item=product.item,
            timestamp=at,
            id=message.messageId and segment_id(message.messageId, place),
            type=name,
            value=product.worth(rated=meaning.negative_below != NEVER),
            order=properties.order,
        )
        for place, product in enumerate(properties.products or [properties])
        if product.item
    ]
