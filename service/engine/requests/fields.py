"""The types of the fields that several routes share."""

from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, GetPydanticSchema, ValidationError, WithJsonSchema, WrapValidator
from pydantic_core import core_schema as schema

from ....storage import limits
from ....storage.timestamps import parse_timestamp


def _one_of(choices: list[Any], message: str, described: dict[str, Any]) -> tuple[Any, Any]:
    """The first choice that fits. Where none does there is one clear error, not one for each choice."""
    union = schema.union_schema(
        choices, mode="left_to_right", custom_error_type="invalid", custom_error_message=message
    )
    return GetPydanticSchema(lambda *_: union), WithJsonSchema(described)


def one_error(message: str) -> WrapValidator:
    """For a union of Python types, which pydantic would report once for each, under names that mean nothing outside."""

    def validate(given: Any, validator: Any) -> Any:
        try:
            return validator(given)
        except ValidationError:
            raise ValueError(message) from None

    return WrapValidator(validate)


def _text(longest: int) -> Any:
    return schema.str_schema(strict=True, min_length=1, max_length=longest)


def _number(low: float, high: float) -> Any:
    return schema.float_schema(strict=True, allow_inf_nan=False, ge=low, le=high)


_DIGITS = 10 ** (limits.ID_LENGTH - 1)
_ID = _one_of(
    [
        _text(limits.ID_LENGTH),
        schema.no_info_after_validator_function(str, schema.int_schema(strict=True, gt=-_DIGITS, lt=_DIGITS)),
    ],
    f"must be a string of 1 to {limits.ID_LENGTH} characters, or an integer",
    {"anyOf": [{"type": "string", "minLength": 1, "maxLength": limits.ID_LENGTH}, {"type": "integer"}]},
)
_TIMESTAMP = _one_of(
    [
        _number(0, limits.MILLISECONDS_FROM - 1),  # plain seconds need no call into Python
        schema.no_info_after_validator_function(parse_timestamp, schema.union_schema([_number(0, 1e15), _text(64)])),
    ],
    "must be epoch seconds, epoch milliseconds (below 1e14) or an ISO 8601 date, from 1970 on",
    {"anyOf": [{"type": "number", "minimum": 0}, {"type": "string"}], "examples": [1700000000]},
)
_LABEL = _one_of(
    [schema.int_schema(strict=True, ge=0, le=1), schema.bool_schema(strict=True), _number(0, 0), _number(1, 1)],
    "must be 0, 1, true or false",
    {"enum": [0, 1, False, True]},
)
_PLAIN = [
    schema.str_schema(strict=True, max_length=limits.ATTRIBUTE_LENGTH),
    schema.bool_schema(strict=True),
    schema.int_schema(strict=True, ge=-(2**53), le=2**53),
    _number(-limits.MAGNITUDE, limits.MAGNITUDE),
]
_PLAIN_RULE = f"must be a finite number, a boolean, or a string of up to {limits.ATTRIBUTE_LENGTH} characters"
_PLAIN_TYPES = {"type": ["string", "number", "boolean"]}
_ATTRIBUTE = _one_of(_PLAIN, _PLAIN_RULE, _PLAIN_TYPES)
_ENTRY = schema.union_schema(list(_PLAIN), mode="left_to_right")
_ATTRIBUTE_OR_LIST = _one_of(
    [*_PLAIN, schema.list_schema(_ENTRY, max_length=limits.ATTRIBUTE_VALUES, fail_fast=True)],
    f"{_PLAIN_RULE}, or a list of up to {limits.ATTRIBUTE_VALUES} of these",
    {"anyOf": [_PLAIN_TYPES, {"type": "array", "items": _PLAIN_TYPES, "maxItems": limits.ATTRIBUTE_VALUES}]},
)

Id = Annotated[str, *_ID]
Timestamp = Annotated[float, *_TIMESTAMP]
Label = Annotated[int, *_LABEL]
Attribute = Annotated[str | bool | int | float, *_ATTRIBUTE]
AttributeOrList = Annotated[Attribute | list[Attribute], *_ATTRIBUTE_OR_LIST]
Name = Annotated[str, Field(strict=True, min_length=1, max_length=limits.ID_LENGTH)]
EventType = Annotated[str, Field(strict=True, max_length=limits.TYPE_LENGTH)]
Number = Annotated[float, Field(strict=True, allow_inf_nan=False, ge=-limits.MAGNITUDE, le=limits.MAGNITUDE)]
Count = Annotated[int, Field(ge=1, le=limits.RESULTS)]
Offset = Annotated[int, Field(ge=0, lt=2**63)]


class Strict(BaseModel):
    """A misspelt field is an error, since ignoring it would give a wrong answer quietly."""

    model_config = ConfigDict(extra="forbid")
