"""What all lists of items share: their filters, and the form of their entries."""

from typing import Annotated, Any, NotRequired, TypedDict

from pydantic import AfterValidator, Field

from ....storage import limits
from ....storage.catalogue.catalogue import Selection
from ....storage.catalogue.terms import Condition
from ....storage.graph.graph import Graph
from ....storage.timestamps import iso_seconds
from .fields import Attribute, Count, Name, Number, Strict, one_error


class Range(Strict):
    min: Number = -limits.MAGNITUDE
    max: Number = limits.MAGNITUDE


def _iso_date(text: str) -> str:
    if iso_seconds(text) is None:
        raise ValueError("must be an ISO 8601 date")
    return text


_Date = Annotated[str, Field(strict=True, max_length=64, examples=["2024-03-02"]), AfterValidator(_iso_date)]


class DateRange(Strict):
    """A `max` with no time of day takes in the whole of its day."""

    min: _Date = "0001-01-01"
    max: _Date = "9999-12-31"

    def condition(self, name: str) -> Condition:
        last = self.max if len(self.max) > len("2024-03-02") else f"{self.max}T23:59:59.999999"
        return Condition(name, low=iso_seconds(self.min) or 0.0, high=iso_seconds(last) or 0.0, dates=True)


_Values = Annotated[list[Attribute], Field(min_length=1, max_length=limits.RESULTS, fail_fast=True)]
Categories = Annotated[list[Name], Field(max_length=limits.RESULTS, default_factory=list)]


class Metadata(TypedDict):
    title: str | None
    categories: list[str]
    attributes: dict[str, Any]
    available: bool


class Scored(TypedDict):
    item: str
    score: float
    metadata: NotRequired[Metadata]


class ListQuery(Strict):
    """A list's options, in the form that fits a query string."""

    k: Count = 10
    category: Categories = Field(description="Only items in any of these.")
    attribute: list[Annotated[str, Field(pattern=r"^[^=]+=", max_length=limits.ATTRIBUTE_LENGTH)]] = Field(
        default_factory=list, max_length=limits.ATTRIBUTES, description="`name=value`. All names must match."
    )
    metadata: bool = False

    def selection(self, graph: Graph) -> Selection | None:
        return select(graph, self.category, self.wanted_attributes())

    def wanted_attributes(self) -> dict[str, list[Any]]:
        wanted: dict[str, list[Any]] = {}
        for name, _, text in (pair.partition("=") for pair in self.attribute):
            wanted.setdefault(name, []).extend(_typed_values(text))
        return wanted


_AttributeFilter = Annotated[
    Attribute | _Values | Range | DateRange,
    one_error(f"must be a value, a list of 1 to {limits.RESULTS:,} values, or numbers or ISO dates as {{min, max}}"),
]
Attributes = Annotated[dict[Name, _AttributeFilter], Field(max_length=limits.ATTRIBUTES, default_factory=dict)]


def _typed_values(text: str) -> list[Any]:
    """A query string has no types, so `5` matches both the text and the number."""
    try:
        return [text, text == "true" if text in ("true", "false") else _finite(text)]
    except ValueError:
        return [text]


def _finite(text: str) -> float:
    if not abs(number := float(text)) <= limits.MAGNITUDE:
        raise ValueError(text)
    return number


def select(graph: Graph, categories: list[str], attributes: dict[str, Any]) -> Selection | None:
    conditions = conditions_of(categories, attributes)
    return graph.catalogue.select(conditions) if conditions else None


def conditions_of(categories: list[str], attributes: dict[str, Any]) -> list[Condition]:
    conditions = [Condition(None, tuple(categories))] if categories else []
    for name, wanted in attributes.items():
        if isinstance(wanted, Range):
            conditions.append(Condition(name, low=wanted.min, high=wanted.max))
        elif isinstance(wanted, DateRange):
            conditions.append(wanted.condition(name))
        else:
            conditions.append(Condition(name, tuple(wanted) if isinstance(wanted, list) else (wanted,)))
    return conditions


def metadata_of(graph: Graph, row: int) -> Metadata:
    item = graph.catalogue.get(row)
    if item is None:
        return Metadata(title=None, categories=[], attributes={}, available=True)
    return Metadata(
        title=item.title, categories=item.categories or [], attributes=item.attributes or {}, available=item.shown
    )
