"""Finding and measuring the entries of a JSON array or object without parsing them.

A parser builds an object for each value, which can take a hundred times the bytes that it was written in. An outline
takes fixed memory and no GIL. It does not check syntax, but agrees with a parser up to the first syntax error.
"""

import asyncio
from codecs import BOM_UTF8
from typing import NamedTuple

import numpy as np

from ....storage import limits
from ....storage.compute.arrays import Bytes, Longs
from ....storage.compute.kernels import inlined, kernel

LONGEST_STRING = 2**16  # bytes; the longest valid field fits, with every character escaped
_USUAL_DIGITS = 32
_INLINE_BYTES = 2**20  # outlined in about a millisecond, so not worth a thread
_QUOTE, _BACKSLASH, _COMMA, _COLON, _SPACE, _TAB, _NEWLINE, _RETURN, _ZERO, _NINE = b'"\\,: \t\n\r09'
_OPEN_ARRAY, _CLOSE_ARRAY, _OPEN_OBJECT, _CLOSE_OBJECT = b"[]{}"


class Size(NamedTuple):
    """What makes JSON costly to parse and validate. Each count adds up over entries."""

    values: int
    fields: int  # an array or object counts as one too
    digits: int = 100_000  # those past the usual length of a number, since converting them takes quadratic time
    long_strings: int = 0


class Outline(NamedTuple):
    spans: Longs  # [entries, 2]: where each starts, past white space, and where the comma or bracket after it is
    sizes: Longs  # [entries, 4]: the `Size` of each

    @property
    def end(self) -> int:
        return int(self.spans[-1, 1])


async def outline(body: bytes, start: int, stop: int) -> Outline:
    """The entries from `start` up to the bracket that closes them, or `stop`. At most `limits.BATCH` + 1 are found."""
    room = min(limits.BATCH, stop - start) + 1
    spans, sizes = np.empty((room, 2), np.int64), np.empty((room, len(Size._fields)), np.int64)
    arguments = np.frombuffer(body, np.uint8, stop), start, spans, sizes
    count = _split(*arguments) if stop - start <= _INLINE_BYTES else await asyncio.to_thread(_split, *arguments)
    return Outline(spans[:count], sizes[:count])


def skip_space(body: bytes, start: int = 0) -> int:
    """Where the first byte from `start` on is that is neither white space nor the body's byte order mark."""
    if not start and body.startswith(BOM_UTF8):
        start = len(BOM_UTF8)
    return _skip_space(np.frombuffer(body, np.uint8), start)


async def unpadded(text: bytes) -> bytes:
    """The same JSON. If it is large, runs of white space become one byte, since a parser would pay for each."""
    return text if len(text) <= _INLINE_BYTES else await asyncio.to_thread(_unpadded, text)


def _unpadded(text: bytes) -> bytes:
    kept = np.empty(len(text), np.uint8)
    count = _copy_unpadded(np.frombuffer(text, np.uint8), kept)
    return text if len(text) - count < _INLINE_BYTES else kept[:count].tobytes()


async def compile_kernels() -> None:
    """Or load them from their cache, so that no request has to."""
    await outline(b"0", skip_space(b"0"), 1)
    _unpadded(b"0")


@kernel
def _skip_space(text: Bytes, at: int) -> int:
    while at < len(text) and text[at] in (_SPACE, _NEWLINE, _TAB, _RETURN):
        at += 1
    return at


@kernel
def _copy_unpadded(text: Bytes, kept: Bytes) -> int:
    at = count = 0
    while at < len(text):
        stop = min(_end_of_string(text, at + 1) + 1, len(text)) if text[at] == _QUOTE else at + 1
        for place in range(at, stop):
            kept[count] = text[place]
            count += 1
        at = max(stop, _skip_space(text, at))
    return count


@kernel
def _split(text: Bytes, at: int, spans: Longs, sizes: Longs) -> int:
    for entry in range(len(spans)):
        start = _skip_space(text, at)
        stop, size = _measure(text, start)
        spans[entry, 0], spans[entry, 1] = start, stop
        for column in range(len(size)):
            sizes[entry, column] = size[column]
        if stop == len(text) or text[stop] != _COMMA:
            return entry + 1
        at = stop + 1
    return len(spans)


@inlined
def _measure(text: Bytes, at: int) -> tuple[int, Size]:
    """Where the entry that starts at `at` ends, and its size."""
    values, fields, digits, long_strings, depth, run = 1, 0, 0, 0, 0, 0
    while at < len(text):
        byte = text[np.uint64(at)]  # unsigned, to spare the check for a negative index
        run = run + 1 if _ZERO <= byte <= _NINE else 0
        if run:
            digits += run > _USUAL_DIGITS
        elif byte == _QUOTE:
            start, at = at, _end_of_string(text, at + 1)
            long_strings += at - start - 1 > LONGEST_STRING
        elif byte == _COLON:
            fields += 1
        elif byte == _COMMA:
            if not depth:
                break
            values += 1
        elif byte in (_OPEN_ARRAY, _OPEN_OBJECT):
            depth, fields = depth + 1, fields + 1
        elif byte in (_CLOSE_ARRAY, _CLOSE_OBJECT):
            if not depth:
                break
            depth -= 1
        at += 1
    return min(at, len(text)), Size(values, fields, digits, long_strings)


@inlined
def _end_of_string(text: Bytes, at: int) -> int:
    while at < len(text) and text[np.uint64(at)] != _QUOTE:
        if text[np.uint64(at)] == _BACKSLASH:
            at += 1
        at += 1
    return at
