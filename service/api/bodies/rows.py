"""Reading a body that is one JSON object or an array of them, so that each bad row can be named."""

from collections.abc import Callable
from contextlib import suppress
from typing import Annotated, Any

from pydantic import Field, TypeAdapter, ValidationError

from ....storage import limits
from ...engine.pacing import paced
from ...engine.requests.problems import LISTED_PROBLEMS, Problem, ProblemsError
from ..replies import problems_in
from .outline import skip_space
from .parsing import ROW, Slice, is_light, slices

_KEPT_BYTES = 2**20


def body_options(schema: dict[str, Any]) -> dict[str, Any]:
    """A route's options that describe, for OpenAPI, a body that its handler parses itself."""
    return {"openapi_extra": {"requestBody": {"required": True, "content": {"application/json": {"schema": schema}}}}}


class RowReader[Row]:
    def __init__(self, kind: type[Row]) -> None:
        self._one = TypeAdapter(kind)
        batch: Any = Annotated[list[kind], Field(max_length=limits.BATCH, fail_fast=True)]  # type: ignore[valid-type]
        self._many: TypeAdapter[list[Row]] = TypeAdapter(batch)

    @property
    def options(self) -> dict[str, Any]:
        row = self._one.json_schema()
        return body_options({"oneOf": [row, {"type": "array", "items": row, "maxItems": limits.BATCH}]})

    async def read(self, body: bytes, skip: bool) -> tuple[list[Row], list[Problem]]:
        """The good rows, and the first problem of each bad one.

        Unless bad rows are to be skipped, it stops when there are more problems than an error lists.
        """
        if is_light(body):
            with suppress(ValidationError):
                if body.startswith(b"{"):
                    return [self._one.validator.validate_json(body)], []
                return self._many.validate_json(body), []
        rows: list[Row] = []
        return rows, await self._validate(body, rows.extend, skip)

    async def read_whole(self, body: bytes) -> list[Row]:
        """All rows, or an error. Rows can take ten times their bytes, so a large body is checked before any is kept."""
        rows: list[Row] = []
        problems = await self._validate(body, lambda _: None, skip=False) if len(body) > _KEPT_BYTES else []
        if not problems:
            rows, problems = await self.read(body, skip=False)
        if problems:
            raise ProblemsError(problems)
        return rows

    async def _validate(self, body: bytes, keep: Callable[[list[Row]], None], skip: bool) -> list[Problem]:
        problems: list[Problem] = []
        most = limits.BATCH if skip else LISTED_PROBLEMS
        async for part in slices(body, skip_space(body), len(body), ROW, "body"):
            if not isinstance(part, Slice):
                problems.append(part)
            elif rows := self._all_good(part):
                keep(rows)
            else:
                async for number, row in paced(zip(part.rows, part.parse(), strict=True)):
                    problems += self._check(row, number, keep)
                    if len(problems) > most:
                        break
            if len(problems) > most:
                break
        return problems

    def _all_good(self, part: Slice) -> list[Row] | None:
        try:
            return self._many.validate_json(part.text)
        except ValidationError:
            return None

    def _check(self, row: Any, number: int, keep: Callable[[list[Row]], None]) -> list[Problem]:
        try:
            keep([self._one.validate_python(row)])
        except ValidationError as error:
            return problems_in(error.errors(include_input=False, include_url=False)[:1], number)
        return []
