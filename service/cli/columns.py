"""The options with which every command that reads a file names its columns."""

from collections.abc import Mapping
from typing import Annotated, Any

import typer

from ...storage.files.columns import Columns


def _option(flag: str, description: str, metavar: str = "NAME") -> Any:
    return typer.Option(flag, help=description, metavar=metavar, rich_help_panel="Columns", show_default=False)


UserColumn = Annotated[str | None, _option("--user-column", "The user, or an edge's source. With no header, a number.")]
ItemColumn = Annotated[str | None, _option("--item-column", "The item, or an edge's target.")]
TimeColumn = Annotated[str | None, _option("--time-column", "The time: an epoch time or a date.")]
TypeColumn = Annotated[str | None, _option("--type-column", "The event's type, such as view or purchase.")]
ValueColumn = Annotated[str | None, _option("--value-column", "A number, such as a price.")]
RatingColumn = Annotated[str | None, _option("--rating-column", "A rating, of which low ones are negative.")]
QuantityColumn = Annotated[str | None, _option("--quantity-column", "A quantity, which is negative for a return.")]
OrderColumn = Annotated[str | None, _option("--order-column", "The order or invoice that an event belongs to.")]
VisitorColumn = Annotated[str | None, _option("--visitor-column", "Who it was, in rows that have no user.")]
LabelColumn = Annotated[str | None, _option("--label-column", "The user's state after the event, 0 or 1.")]
IdColumn = Annotated[str | None, _option("--id-column", "The event's own id, by which repeats are dropped.")]
FeatureColumns = Annotated[list[str] | None, _option("--feature-column", "A list of numbers, or one. Repeatable.")]
TimeFormat = Annotated[str | None, _option("--time-format", "How dates are written, as in '%d/%m/%Y %H:%M'.", "FORMAT")]


def columns_of(flags: Mapping[str, Any]) -> Columns:
    """The columns that a command's arguments name. `flags` holds them by parameter name."""
    named = {name.removesuffix("_column"): value for name, value in flags.items() if name.endswith("_column")}
    return Columns(features=named.pop("feature", None), time_format=flags.get("time_format"), **named)


def mapping_line(mapping: Mapping[str, str]) -> str:
    return "Columns: " + ", ".join(f"{field} = {column!r}" for field, column in mapping.items())
