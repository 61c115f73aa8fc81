"""Parsing JSON in bounded time and memory. A large body is measured first, and its rows are parsed in slices."""

import json
import re
from collections.abc import AsyncIterator, Iterator
from typing import Any, NamedTuple

import numpy as np

from ....storage import limits
from ....storage.compute.arrays import Mask
from ....storage.errors import InputError
from ...engine.pacing import paced
from ...engine.requests.problems import Problem, ProblemsError
from .outline import LONGEST_STRING, Outline, Size, outline, skip_space, unpadded

SLICE_BYTES = 2**18  # a few milliseconds of parsing and validation
# Each is above all that the fields' own limits allow.
ROW = Size(values=8_192, fields=256)
REQUEST = Size(values=100_000, fields=8_192)

_BRACKETS = 2**14
_EXCESSES = (
    "goes over the limit of {:,} values",
    "goes over the limit of {:,} fields, arrays and objects",
    "has numbers with too many digits",
    f"has a string of over {LONGEST_STRING:,} bytes",
)
_NAME = re.compile(rb'"([^"]{1,200})')


class Slice(NamedTuple):
    """Consecutive rows of a larger array."""

    rows: range
    text: bytes  # a JSON array
    offset: int  # of `text` in the body

    def parse(self) -> list[Any]:
        parsed: list[Any] = parse_json(self.text, self.offset)
        if not parsed:  # one blank entry, as after a trailing comma
            raise _not_json("Expecting value", self.offset + 1)
        return parsed


def is_light(body: bytes) -> bool:
    """Whether a body is cheap to validate whatever it holds. Telling costs far less than an outline does."""
    if len(body) > SLICE_BYTES:
        return False
    if len(body) <= _BRACKETS:
        return True
    opening = (np.frombuffer(body, np.uint8) | 0x20) == ord("{")  # only that bit tells `[` from `{`
    return int(np.count_nonzero(opening)) <= _BRACKETS


def parse_json(text: bytes, offset: int = 0) -> Any:
    """The standard parser lets through NaN and lone surrogates, so that they can be refused by row and field."""
    try:
        return json.loads(text.decode("utf-8-sig", "surrogatepass"))
    except json.JSONDecodeError as error:
        raise _not_json(error.msg, offset + error.pos) from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"body: not valid JSON: {error}") from None


async def bounded(body: bytes, limit: Size) -> bytes:
    """The body, fit to be parsed in one go, or an error."""
    if b"\0" in body[:4]:  # `json.loads` would read UTF-16, which an outline cannot follow
        raise InputError("body: not valid JSON: it must be UTF-8")
    if len(body) <= min(limit.values, limit.fields, LONGEST_STRING):
        return body
    whole = await outline(body, skip_space(body), len(body))
    if (whole.sizes[0] > limit).any():
        raise ProblemsError([await _excess(body, whole, 0, limit, None)])
    return await unpadded(body)


async def find_field(body: bytes, name: str) -> tuple[int, int] | None:
    """Where the value of a field starts and stops, if the body is an object that has it."""
    start, key = skip_space(body), f'"{name}"'.encode()
    if body.startswith(b"{", start):
        for first, stop in (await outline(body, start + 1, len(body))).spans.tolist():
            if body.startswith(key, first) and (colon := body.find(b":", first, stop)) >= 0:
                return skip_space(body, colon + 1), stop
    return None


async def slices(body: bytes, start: int, stop: int, limit: Size, name: str) -> AsyncIterator[Slice | Problem]:
    """The rows of the array `name` between `start` and `stop`, with a problem in place of each that is over `limit`.

    A value that is no array is one row.
    """
    array = body.startswith(b"[", start)
    rows = await outline(body, start + array, stop)
    if len(rows.spans) > limits.BATCH:
        raise InputError(f"{name}: it has over {limits.BATCH:,} rows, the limit in a request")
    if array and not body.startswith(b"]", rows.end):
        raise _not_json("Expecting ']'", rows.end)
    if (end := skip_space(body, rows.end + 1) if array else int(rows.spans[0, 1])) != stop:
        raise _not_json("Extra data", end)
    if array and rows.spans[0, 0] == rows.end:
        return
    over: Mask = np.logical_or.reduce(rows.sizes > limit, axis=1)
    async for first, after in paced(_cuts(rows, over)):
        if over[first]:
            yield await _excess(body, rows, first, limit, first)
        else:
            begin, end = int(rows.spans[first, 0]), int(rows.spans[after - 1, 1])
            text = await unpadded(b"".join((b"[", memoryview(body)[begin:end], b"]")))
            yield Slice(range(first, after), text, begin - 1)


def _cuts(rows: Outline, alone: Mask) -> Iterator[tuple[int, int]]:
    """Rows that end in the same stretch of `SLICE_BYTES` go together."""
    cuts = np.flatnonzero(alone[1:] | alone[:-1] | (np.diff(rows.spans[:, 1] // SLICE_BYTES) > 0)) + 1
    return zip([0, *cuts.tolist()], [*cuts.tolist(), len(alone)], strict=True)


async def _excess(body: bytes, entries: Outline, entry: int, limit: Size, row: int | None) -> Problem:
    """Names the field at which an entry goes over the limit."""
    (start, stop), field = entries.spans[entry].tolist(), "body"
    measure = int(np.argmax(entries.sizes[entry] > limit))
    if body.startswith(b"{", start):
        fields = await outline(body, start + 1, stop)
        over = np.argwhere(fields.sizes.cumsum(axis=0) > limit)[:1].tolist()
        if over and (name := _NAME.match(body, fields.spans[over[0][0], 0])):
            field, measure = name[1].decode(errors="replace"), over[0][1]
    return Problem(row=row, field=field, message=_EXCESSES[measure].format(limit[measure]))


def _not_json(reason: str, place: int) -> InputError:
    return InputError(f"body: not valid JSON: {reason}, near byte {place:,}")
