"""Request bodies that fit the limit in bytes, and are made to cost a parser as much as they can."""

import gzip
import re
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import NamedTuple

LIMIT = 16 * 2**20
FEATURES = 800  # of the store that these are meant for
EVENT = b'{"user":"u","item":"i"'
TRACK = b'{"type":"track","userId":"u","event":"Product Viewed"'


class Costly(NamedTuple):
    path: str
    make: Callable[[], bytes]
    status: int
    names: str  # how the error's message starts
    method: str = "POST"
    key: bool = True

    def send(self, http, body):
        headers = {"Content-Encoding": "gzip"} if body.startswith(b"\x1f\x8b") else {}
        request = http.build_request(self.method, self.path, content=body, headers=headers)
        if not self.key:
            del request.headers["Authorization"]
        return http.send(request)


def array(entry, count=None, last=None):
    """With no count, as many as fit."""
    count = count or (LIMIT - 1_000) // (len(entry) + 1)
    return b"[" + (entry + b",") * (count - 1) + (last or entry) + b"]"


def nested():
    return array(b"[" * 20 + b"]" * 20)


@cache
def unknown(count=1_500_000):
    return b",".join(b'"%x":0' % number for number in range(count))


def packed(body):
    return gzip.compress(body, 1)


def with_features(last=None):
    return array(EVENT + b',"features":' + array(b"0", FEATURES) + b"}", 10_000, last)


def items(last=None):
    attributes = b",".join(b'"a%d":1.5' % number for number in range(64))
    row = b'{"item":"i%(n)d","categories":[' + b",".join(b'"%%(n)d-%d"' % n for n in range(32)) + b"],"
    rows = [row % {b"n": number} + b'"attributes":{' + attributes + b"}}" for number in range(10_000)]
    return b"[" + b",".join([*rows[:-1], last or rows[-1]]) + b"]"


def messages():
    context = b',"context":{"page":"' + b"x" * 1_400 + b'"},"properties":{"sku":"i"}}'
    return b'{"batch":' + array(TRACK + context, 10_000) + b"}"


def _wide(length):
    """One character outside the basic plane makes Python spend four bytes on each of the others too."""
    return '"\N{GRINNING FACE}'.encode() + b"x" * length + b'"'


BAD = {
    "no key, nested arrays in gzip": Costly("/v1/track", lambda: packed(nested()), 401, "with a body", key=False),
    "no key, 1 MB of tiny values": Costly(
        "/v1/batch", lambda: b'{"batch":%s}' % array(b"{}", 340_000), 401, "", key=False
    ),
    "a gzip bomb": Costly("/v1/events", lambda: packed(b" " * 8 * LIMIT), 413, "body: "),
    "events, nested arrays in gzip": Costly("/v1/events", lambda: packed(nested()), 422, "body: "),
    "events, 250 KB of nested arrays": Costly(
        "/v1/events", lambda: b'{"user":%s}' % array(b"[" * 20 + b"]" * 20, 6_000), 422, "row 0, user: goes over"
    ),
    "events, 8 million rows": Costly("/v1/events", lambda: array(b"0"), 422, "body: "),
    "events, 1.5 million unknown fields": Costly("/v1/events", lambda: b"{%s}" % unknown(), 422, "row 0, 100: "),
    "events, 200 unknown fields in each row": Costly(
        "/v1/events", lambda: array(b"%s,%s}" % (EVENT, unknown(200)), 10_000), 422, "row 0, 0: "
    ),
    "events, 8 million features": Costly(
        "/v1/events", lambda: b'[%s},%s,"features":%s}]' % (EVENT, EVENT, array(b"0")), 422, "row 1, features: "
    ),
    "events, huge numbers": Costly("/v1/events", lambda: array(b'{"user":%s}' % (b"9" * 4_000)), 422, "row 0, user: "),
    "events, one huge string": Costly("/v1/events", lambda: b'{"id":%s}' % _wide(LIMIT - 99), 422, "row 0, id: "),
    "events, a bad row after 9,999 with features": Costly(
        "/v1/events", lambda: with_features(b'{"user":"u"}'), 422, "row 9999, item: "
    ),
    "events, not JSON at the very end": Costly("/v1/events", lambda: with_features(b"{,}"), 422, "body: not valid"),
    "events, one row of white space": Costly(
        "/v1/events", lambda: b'{"user":%s%s}' % (_wide(1), b" " * (LIMIT - 99)), 422, "row 0, item: "
    ),
    "labels, nested arrays": Costly("/v1/labels", lambda: b'{"label":%s}' % nested(), 422, "row 0, label: "),
    "items, nested arrays": Costly("/v1/items", lambda: b'{"categories":%s}' % nested(), 422, "row 0, categories: "),
    "items, a bad row after 9,999 full ones": Costly("/v1/items", lambda: items(b"{}"), 422, "row 9999, item: "),
    "predict, nested arrays": Costly("/v1/predict", lambda: b'{"history":%s}' % nested(), 422, "history: "),
    "predict, 1.5 million unknown fields": Costly("/v1/predict", lambda: b"{%s}" % unknown(), 422, "2000: "),
    "predict, 8,000 unknown fields": Costly("/v1/predict", lambda: b"{%s}" % unknown(8_000), 422, "0: "),
    "predict, huge numbers": Costly("/v1/predict", lambda: b'{"exclude":%s}' % array(b"9" * 4_000), 422, "exclude: "),
    "predict, UTF-16": Costly("/v1/predict", lambda: f'["\u2200"{",[]" * 2_000_000}]'.encode("utf-16"), 422, "body: "),
    "predict/batch, tiny values": Costly("/v1/predict/batch", lambda: b'{"users":%s}' % array(b"{}"), 422, "users: "),
    "predict/sequence, nested arrays": Costly("/v1/predict/sequence", nested, 422, "body: "),
    "merge, nested arrays": Costly("/v1/users/merge", lambda: b'{"visitor":%s}' % nested(), 422, "visitor: "),
    "activate, one huge string": Costly("/v1/models/activate", lambda: _wide(LIMIT - 99), 422, "body: "),
    "event-types, 1.5 million types": Costly(
        "/v1/event-types", lambda: b'{"types":{%s}}' % unknown(), 422, "types: ", "PUT"
    ),
    "track, nested arrays": Costly("/v1/track", lambda: b'{"context":%s}' % nested(), 422, "context: "),
    "batch, 5 million messages": Costly("/v1/batch", lambda: b'{"batch":%s}' % array(b"{}"), 422, "batch: "),
    "batch, nested arrays beside it": Costly("/v1/batch", lambda: b'{"batch":[],"x":%s}' % nested(), 422, "x: "),
}

# These are parsed whole, as they must be, so they cost more.
LARGE = {
    "predict, 250 long strings that are no IDs": Costly(
        "/v1/predict", lambda: b'{"exclude":%s}' % array(_wide(65_000)), 422, "exclude"
    ),
    f"10,000 events with {FEATURES} features": Costly("/v1/events", with_features, 200, ""),
    "10,000 items with 32 categories and 64 attributes": Costly("/v1/items", items, 200, ""),
    "10,000 Segment messages": Costly("/v1/batch", messages, 200, ""),
}


def memory(process, name="VmHWM"):
    """Bytes in memory, by default at their peak. Linux only."""
    return 1024 * int(re.search(rf"{name}:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())[1])
