"""The rules of a list, as a scenario stores them and a request gives them, and the requests for a list."""

from typing import Annotated, ClassVar, Self

from pydantic import Field, field_validator, model_validator

from ....models.recommending.lists import LIST_KINDS, ListKind
from ....storage import limits
from ....storage.catalogue.terms import Condition
from .fields import Count, EventType, Id, Name, Offset, Strict, Timestamp
from .lists import Attributes, Categories, ListQuery, conditions_of
from .predictions import History, Ids, SeenFilter

_Days = Annotated[float, Field(gt=0, le=36_500, description="How far back `exclude_seen` looks.")]
_Goal = Annotated[EventType, Field(min_length=1, description="Rank by the chance of an event of this type.")]
_Share = Annotated[float, Field(ge=0, le=1, description="The share of places for items with little exposure.")]
_Cursor = Annotated[str, Field(max_length=6 * limits.RESULTS, description="From the reply with the page before.")]


class Match(Strict):
    categories: Categories = Field(description="Any of these.")
    attributes: Attributes = Field(description="For each name: a value, a list of values, or {min, max}.")

    def conditions(self) -> list[Condition]:
        return conditions_of(self.categories, self.attributes)


class BoostRule(Match):
    by: float = Field(gt=0, le=1e6, strict=True, description="Multiplies the score. Under 1 buries.")

    @model_validator(mode="after")
    def _names_items(self) -> Self:
        if not (self.categories or self.attributes):
            raise ValueError("give the categories or attributes to boost")
        return self


class PinRule(Strict):
    item: Id
    position: Count = Field(description="Counted from 1.")


class ListRules(Match):
    exclude: Ids = Field(default_factory=list)
    exclude_seen: SeenFilter | None = Field(
        default=None, description="True, or the types through which an item is seen."
    )
    candidates: Ids | None = Field(default=None, description="These items and no others.")
    without: Match | None = Field(default=None, alias="not", description="Leave out the items that meet any of these.")
    listed_only: bool | None = Field(default=None, description="Only items in the catalogue.")
    pin: list[PinRule] = Field(default_factory=list, max_length=limits.RULE_ENTRIES)
    boost: list[BoostRule] = Field(default_factory=list, max_length=limits.RULE_ENTRIES)
    max_per: dict[Name, Count] = Field(
        default_factory=dict, max_length=limits.RULE_ENTRIES, description="By `category` or an attribute's name."
    )
    seen_days: _Days | None = None
    goal: _Goal | None = None
    explore: _Share | None = None

    @field_validator("pin")
    @classmethod
    def _can_all_hold(cls, pins: list[PinRule]) -> list[PinRule]:
        if not len(pins) == len({pin.item for pin in pins}) == len({pin.position for pin in pins}):
            raise ValueError("each needs an item and a position of its own")
        return pins


_RULES = frozenset(ListRules.model_fields)


class Scenario(ListRules):
    name: Annotated[str, Field(strict=True, min_length=1, max_length=limits.TYPE_LENGTH)]
    kind: ListKind | None = Field(default=None, description="By default the kind of that name, or else for-you.")

    @model_validator(mode="after")
    def _with_kind(self) -> Self:
        self.kind = self.kind or next((kind for kind in LIST_KINDS if kind == self.name), "for-you")
        return self

    def definition(self) -> bytes:
        return self.model_dump_json(by_alias=True, exclude_unset=True).encode()


class SlotRequest(Strict):
    scenario: Name = "for-you"
    user: Id | None = None
    items: Ids = Field(default_factory=list, description="The page's item, or the cart. They are never in the list.")
    k: Count = 10
    at: Timestamp | None = Field(
        default=None, description="The time to recommend for. The stream's own clock by default."
    )
    metadata: bool = False
    cursor: _Cursor | None = None
    min_offset: Offset = Field(default=0, description="Wait until this server has applied the log this far.")
    model: Name | None = Field(default=None, description="A live version. The default one if left out.")


class RecommendBody(SlotRequest, ListRules):
    history: History = None

    def own_rules(self) -> ListRules | None:
        return self if self.model_fields_set & _RULES else None


class RecommendQuery(SlotRequest, ListQuery):
    history: ClassVar[None] = None
    exclude: Ids = Field(default_factory=list)
    exclude_seen: bool | None = None
    listed_only: bool | None = None
    seen_days: _Days | None = None
    goal: _Goal | None = None
    explore: _Share | None = None

    def own_rules(self) -> ListRules | None:
        rules = {name: getattr(self, name) for name in self.model_fields_set & _RULES}
        if self.category or self.attribute:
            rules |= {"categories": self.category, "attributes": self.wanted_attributes()}
        return ListRules.model_construct(**rules) if rules else None
