"""The ways a single instant may be written."""

import math
import re
from datetime import UTC, datetime

from . import limits

_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d($|[T ]\d)")


def parse_timestamp(value: str | float) -> float:
    """Epoch seconds from epoch seconds, epoch milliseconds or ISO 8601 (UTC if it has no zone).

    Numbers may be written as text. Raises ValueError with a reason that reads well after the field's name.
    """
    if isinstance(value, bool):
        raise ValueError("must be a number or an ISO 8601 date")
    try:
        number = float(value)
    except OverflowError:
        number = math.inf
    except ValueError:
        return _from_iso(str(value))
    return _from_number(number)


def _from_number(number: float) -> float:
    if not math.isfinite(number):
        raise ValueError("must be a finite number")
    if number < 0:
        raise ValueError("must not be negative")
    if number >= limits.TIMESTAMP_BELOW:
        raise ValueError("is too large for epoch seconds or milliseconds")
    return number / 1000 if number >= limits.MILLISECONDS_FROM else number


def _from_iso(text: str) -> float:
    try:
        seconds = _epoch(text.strip())
    except ValueError:
        raise ValueError("must be epoch seconds, epoch milliseconds or an ISO 8601 date") from None
    if seconds < 0:
        raise ValueError("must not be before 1970")
    return seconds


def iso_seconds(text: str) -> float | None:
    """Epoch seconds, which may be negative, if the text is a date such as 1962-03-02 or 2024-03-02T10:00:00Z."""
    try:
        return _epoch(text.removesuffix(" UTC")) if _ISO_DATE.match(text) else None
    except ValueError:
        return None


def _epoch(text: str) -> float:
    instant = datetime.fromisoformat(text)
    return (instant if instant.tzinfo else instant.replace(tzinfo=UTC)).timestamp()
