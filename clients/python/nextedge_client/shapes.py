"""What the server takes and returns, as plain dictionaries."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Literal, NotRequired, Required, TypedDict
from uuid import UUID

Id = str | int | UUID
Time = float | str | datetime
"""Epoch seconds, epoch milliseconds, ISO 8601 or a datetime. With no zone it is UTC."""
Attribute = str | bool | int | float
Role = Literal["target", "context", "negative", "ignored", "impression"]


class Declaration(TypedDict, total=False):
    role: Role
    negative_below: float | None


class PastEvent(TypedDict, total=False):
    item: Required[Id]
    timestamp: Time | None
    type: str | None
    value: float | None


class Event(PastEvent, total=False):
    user: Required[Id]
    id: Id | None
    label: int | None
    order: Id | None
    features: list[float] | None


class Item(TypedDict, total=False):
    item: Required[Id]
    title: str | None
    categories: list[str]
    attributes: Mapping[str, Attribute | list[Attribute] | None]  # None only in a patch
    available: bool
    embedding: Sequence[float]


class Range(TypedDict, total=False):
    """Of numbers, or of ISO 8601 dates."""

    min: float | str
    max: float | str


class Options(TypedDict, total=False):
    k: int
    skip: int
    at: Time
    min_offset: int
    categories: list[str]
    attributes: Mapping[str, Attribute | list[Attribute] | Range]
    exclude: list[str]
    exclude_seen: bool | list[str]
    candidates: list[str]
    metadata: bool
    explain: bool
    temperature: float
    seed: int
    model: str


class ListOptions(TypedDict, total=False):
    k: int
    min_offset: int
    categories: list[str]
    attributes: Mapping[str, Attribute | list[Attribute]]
    metadata: bool


Kind = Literal["for-you", "similar", "together", "buy-again", "trending", "new"]


class Match(TypedDict, total=False):
    categories: list[str]
    attributes: Mapping[str, Attribute | list[Attribute] | Range]


class Boost(Match):
    by: float


class Pin(TypedDict):
    item: Id
    position: int


class Rules(Match, total=False):
    exclude: Sequence[Id]
    exclude_seen: bool | list[str]
    candidates: Sequence[Id]
    not_: Match  # the API's `not`
    listed_only: bool
    pin: list[Pin]
    boost: list[Boost]
    max_per: Mapping[str, int]
    seen_days: float
    goal: str
    explore: float


class SlotOptions(Rules, total=False):
    user: Id | None
    items: Sequence[Id]
    history: Sequence[Id | PastEvent]
    k: int
    at: Time
    metadata: bool
    cursor: str | None
    min_offset: int
    model: str


class Problem(TypedDict):
    row: int | None
    field: str
    message: str


class Ingested(TypedDict):
    accepted: int
    duplicates: int
    clamped: int
    offset: int
    rejected: list[Problem]


class Metadata(TypedDict):
    title: str | None
    categories: list[str]
    attributes: dict[str, Attribute | list[Attribute]]
    available: bool


class Explanation(TypedDict):
    signals: dict[str, float]
    past_items: list[str]


class Scored(TypedDict, total=False):
    item: Required[str]
    score: Required[float]
    metadata: Metadata


class Predicted(Scored, total=False):
    source: Required[str]
    explanation: Explanation


class Reason(TypedDict):
    code: str
    text: str
    item: str | None
    title: str | None


class Recommended(Scored):
    source: str
    reason: Reason


class Recommendation(TypedDict):
    id: str
    items: list[Recommended]
    scenario: str
    variant: str | None
    model: str | None
    cursor: str | None
    offset: int
    warnings: NotRequired[list[str]]


class ScoredUser(TypedDict):
    user: str
    score: float


class Edge(TypedDict):
    user: str
    item: str
    timestamp: float
    type: str | None
    value: float | None
    label: int | None
    order: NotRequired[str]
