"""Scenarios: a kind of list and its rules, stored under a name."""

from typing import Any

import msgspec

from ....models.recommending.lists import LIST_KINDS
from ....storage import limits
from ....storage.errors import ConflictError
from ....storage.log import records
from ..plans import find_scenario, plan_of
from ..requests.fields import Name
from ..requests.predictions import Warnings, as_warnings
from ..requests.scenarios import Scenario
from ..slots import scenario_warnings
from .topic import Topic, Written


class ScenarioWritten(Written, Warnings):
    pass


class ScenarioTopic(Topic):
    async def put_scenario(self, asked: Scenario) -> ScenarioWritten:
        """Store a scenario, or replace the one of that name. `warnings` names the rules that can have no effect now."""
        state = self._live.state
        if asked.name not in state.ledger.scenarios and len(state.ledger.scenarios) >= limits.SCENARIOS:
            raise ConflictError(f"name: there are {limits.SCENARIOS:,} scenarios, which is the limit")
        warnings = scenario_warnings(self._live.ranker, plan_of(state.graph.catalogue, asked))
        del state
        offset, _ = await self._live.write(records.SetScenario(asked.name, asked.definition()))
        return {"offset": offset, **as_warnings(warnings)}

    async def get_scenarios(self, name: Name | None = None) -> dict[str, Any]:
        """The scenario of that name, or else all of them as `scenarios`, the built-in ones first."""
        ledger = self._live.state.ledger
        if name is not None:
            return msgspec.json.decode(find_scenario(ledger, name), type=dict[str, Any])
        names = dict.fromkeys([*LIST_KINDS, *sorted(ledger.scenarios)])
        return {"scenarios": [msgspec.json.decode(find_scenario(ledger, each)) for each in names]}

    async def delete_scenario(self, name: Name) -> Written:
        """A built-in scenario goes back to having no rules."""
        find_scenario(self._live.state.ledger, name)
        return {"offset": (await self._live.write(records.SetScenario(name, None))).offset}
