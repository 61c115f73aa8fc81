"""A scenario's rules and a request's own, joined and turned into arrays over the catalogue."""

import weakref
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from ...models.recommending.caps import Caps
from ...models.recommending.lists import EXPLORED, LIST_KINDS, Boost, Rules
from ...storage.catalogue.catalogue import Catalogue, Selection
from ...storage.catalogue.terms import Condition
from ...storage.errors import NotFoundError
from ...storage.ledger.ledger import Ledger
from ...storage.log.records import Item
from .requests.scenarios import BoostRule, ListRules, Scenario

_PLANS, _ROWS = 128, 30_000_000  # that are kept: so many, with arrays of so many rows in all
_CHECKED = 32  # of the values in a filter, for whether any item has them
_PER_REQUEST = {"exclude", "candidates"}  # rules that name items, and tend to differ from one request to the next
_PLANNED = set(ListRules.model_fields) - _PER_REQUEST


class Plan(NamedTuple):
    scenario: Scenario
    rules: Rules
    selection: Selection | None
    pins: dict[int, str]  # by position
    seen: bool | list[str]
    seen_days: float | None
    goal: str | None
    warnings: list[str]


def find_scenario(ledger: Ledger, name: str) -> bytes:
    """Its definition. Each kind is a scenario with no rules, unless one of that name is stored."""
    if (definition := ledger.scenarios.get(name) or _BUILT_IN.get(name)) is None:
        raise NotFoundError(f"scenario: there is none named {name!r}; GET /v1/scenarios lists them")
    return definition


_BUILT_IN: dict[str, bytes] = {kind: Scenario.model_validate({"name": kind}).definition() for kind in LIST_KINDS}


class Plans:
    """The last ones that were asked for, until the catalogue changes."""

    def __init__(self) -> None:
        self._catalogue: weakref.ref[Catalogue] | None = None  # a rebuild must be able to free it
        self._edition, self._plans = 0, dict[tuple[bytes, bytes], Plan]()

    def get(self, ledger: Ledger, scenario: str, own: ListRules | None) -> Plan:
        catalogue, definition = ledger.graph.catalogue, find_scenario(ledger, scenario)
        if not (self._catalogue and self._catalogue() is catalogue and self._edition == catalogue.edition):
            self._catalogue, self._edition, self._plans = weakref.ref(catalogue), catalogue.edition, {}
        given = own.model_fields_set & _PLANNED if own else ()
        key = definition, own.__pydantic_serializer__.to_json(own, include=given) if own and given else b""
        kept = self._plans.pop(key, None)
        plan = self._plans[key] = kept or plan_of(catalogue, Scenario.model_validate_json(definition), own)
        if len(self._plans) > min(_PLANS, 1 + _ROWS // (1 + len(catalogue.listings))):
            del self._plans[next(iter(self._plans))]
        return plan


def plan_of(catalogue: Catalogue, scenario: Scenario, own: ListRules | None = None) -> Plan:
    """The filters of both must hold, and the boosts of both apply. Where other rules clash, the request's counts."""
    layers, kind = [scenario, own] if own else [scenario], scenario.kind or "for-you"

    def setting(name: str) -> Any:
        return next((value for layer in reversed(layers) if (value := getattr(layer, name)) is not None), None)

    every = [condition for layer in layers for condition in layer.conditions()]
    none = [condition for layer in layers if layer.without for condition in layer.without.conditions()]
    listed_only = any(layer.listed_only for layer in layers)
    selection = catalogue.select(every, none, listed_only) if every or none or listed_only else None
    boosts, most = [rule for layer in layers for rule in layer.boost], scenario.max_per | layers[-1].max_per
    positions = {pin.item: pin.position for layer in layers for pin in layer.pin}
    pins = {pin.position: pin.item for layer in layers for pin in layer.pin if positions[pin.item] == pin.position}
    explore, seen, seen_days, goal = map(setting, ("explore", "exclude_seen", "seen_days", "goal"))
    warnings = [
        *_unmatched(catalogue, "", every),
        *_unmatched(catalogue, "not.", none),
        *_unmatched(catalogue, "boost.", [condition for rule in boosts for condition in rule.conditions()]),
        *(f"max_per: no item has the attribute {name!r}" for name in most if not _is_in_use(catalogue, name)),
    ]
    if selection and selection.items is not None and not len(selection.items) and not warnings:
        warnings.append("categories, attributes, not, listed_only: no item passes all of these")
    if explore and kind == "buy-again":
        warnings, explore = [*warnings, "explore: it has no effect on buy-again"], 0.0
    if seen_days and not seen:
        warnings.append("seen_days: it has no effect without exclude_seen")
    if goal and kind in ("buy-again", "trending"):
        warnings.append(f"goal: it has no effect on {kind}")
    explore = EXPLORED * (kind == "for-you") if explore is None else explore
    rules = Rules(kind, _boost(catalogue, boosts), Caps(most, catalogue, selection) if most else None, explore)
    return Plan(scenario, rules, selection, pins, seen or False, seen_days, goal, warnings)


def _boost(catalogue: Catalogue, rules: list[BoostRule]) -> Boost | None:
    factors = np.ones(len(catalogue.listings) if rules else 0)
    for rule in rules:
        factors[catalogue.select(rule.conditions()).mask] *= rule.by
    if (factors == 1).all():
        return None
    favoured = factors > 1 if factors.max() > 1 else factors == 1
    items = np.flatnonzero(favoured).astype(np.int32) if factors.max() > 1 else None
    return Boost(factors.clip(1e-12, 1e12).astype(np.float32), Selection(favoured, items))


def _unmatched(catalogue: Catalogue, prefix: str, conditions: list[Condition]) -> Iterator[str]:
    for condition in conditions:
        name, values = condition.name, condition.values[:_CHECKED]
        only_texts = values and all(isinstance(value, str) for value in values)  # a query string gives 5 and "5"
        for part in [Condition(name, (value,)) for value in values] if only_texts else [condition]:
            if not len(catalogue.terms.items_meeting(part)):
                wanted = repr(part.values[0]) if part.values else "that range"
                rule, lacking = ("attributes", f"has a {name!r} of") if name else ("categories", "is in")
                yield f"{prefix}{rule}: no item {lacking} {wanted}"


def _is_in_use(catalogue: Catalogue, name: str) -> bool:
    if name == "category" and catalogue.listings["topics"].any():
        return True
    encoded = name.encode()
    rows = (row for row, stored in catalogue.metadata.items() if encoded in stored)
    return any(name in ((catalogue.get(row) or Item("")).attributes or ()) for row in rows)
