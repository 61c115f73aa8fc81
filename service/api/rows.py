"""Reading a body that is one JSON object or an array of them, so that each bad row can be named."""

import json
from typing import Annotated, Any, Generic, TypeVar

from pydantic import Field, TypeAdapter, ValidationError

from ...storage import limits
from ...storage.errors import InputError
from .replies import Problem, ProblemsError, problems_in

_Row = TypeVar("_Row")


def parse_json(body: bytes) -> Any:
    """The standard parser lets through NaN and lone surrogates, so that they can be refused by row and field."""
    try:
        return json.loads(body)
    except (ValueError, RecursionError) as error:
        raise InputError(f"body: not valid JSON: {error}") from None


def numbered(rows: list[_Row], problems: list[Problem]) -> list[tuple[int, _Row]]:
    """Each good row with its number in the request, which the rows with `problems` have left gaps in."""
    bad = {problem["row"] for problem in problems}
    return list(zip((number for number in range(len(rows) + len(bad)) if number not in bad), rows, strict=True))


def by_row(problems: list[Problem]) -> list[Problem]:
    return sorted(problems, key=lambda problem: problem["row"] or 0)


class RowReader(Generic[_Row]):
    def __init__(self, kind: type[_Row]) -> None:
        self._one = TypeAdapter(kind)
        batch: Any = Annotated[list[kind], Field(max_length=limits.BATCH, fail_fast=True)]  # type: ignore[valid-type]
        self._many: TypeAdapter[list[_Row]] = TypeAdapter(batch)

    @property
    def openapi(self) -> dict[str, Any]:
        row = self._one.json_schema()
        body = {"oneOf": [row, {"type": "array", "items": row, "maxItems": limits.BATCH}]}
        return {"requestBody": {"required": True, "content": {"application/json": {"schema": body}}}}

    def read(self, body: bytes) -> tuple[list[_Row], list[Problem]]:
        """The good rows, and the first problem of each bad one."""
        try:
            return [self._one.validate_json(body)] if body.startswith(b"{") else self._many.validate_json(body), []
        except ValidationError:
            pass
        parsed = parse_json(body)
        return self.check(parsed if isinstance(parsed, list) else [parsed])

    def check(self, given: list[Any]) -> tuple[list[_Row], list[Problem]]:
        if len(given) > limits.BATCH:
            raise InputError(f"body: {len(given):,} rows are over the limit of {limits.BATCH:,} in a request")
        rows, problems = [], []
        for number, row in enumerate(given):
            try:
                rows.append(self._one.validate_python(row))
            except ValidationError as error:
                problems += problems_in(error.errors(include_input=False, include_url=False)[:1], number)
        return rows, problems

    def read_all(self, body: bytes) -> list[_Row]:
        rows, problems = self.read(body)
        if problems:
            raise ProblemsError(problems)
        return rows
