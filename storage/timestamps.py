"""The ways a single instant may be written."""

import math
from datetime import UTC, datetime

from . import limits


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
        instant = datetime.fromisoformat(text.strip())
    except ValueError:
        raise ValueError("must be epoch seconds, epoch milliseconds or an ISO 8601 date") from None
    seconds = (instant if instant.tzinfo else instant.replace(tzinfo=UTC)).timestamp()
    if seconds < 0:
        raise ValueError("must not be before 1970")
    return seconds
