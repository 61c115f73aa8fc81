import asyncio
import gzip
import json
import select
import socket
import sys
from contextlib import ExitStack

import pytest
from costly_bodies import BAD, FEATURES, LIMIT, array, memory
from harness import Server, eventually
from hypothesis import given
from hypothesis import strategies as st

from nextedge.service.api.bodies.outline import outline
from nextedge.service.api.bodies.parsing import REQUEST, SLICE_BYTES, bounded
from nextedge.service.api.routes.handlers import EVENTS
from nextedge.storage.errors import InputError

EVENT = {"user": "u", "item": "i"}
TRACK = {"type": "track", "userId": "u", "event": "Product Viewed", "properties": {"sku": "i"}, "writeKey": "key"}
_TEXT = st.text('"\\,:[]{}1 é\n')
_JSON = st.recursive(
    st.none() | st.integers() | _TEXT,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(_TEXT, inner, max_size=3),
)


@pytest.fixture(scope="module")
def locked(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("bodies"), api_key="key", features=FEATURES, run_jobs="false") as running:
        yield running


@pytest.fixture(scope="module")
def at_rest(locked):
    if sys.platform != "linux":
        pytest.skip("peak memory is read from /proc")
    return memory(locked.process)


@pytest.mark.parametrize("name", BAD)
def test_a_costly_body_is_refused_by_row_and_field_within_a_few_times_the_limit_in_memory(locked, at_rest, name):
    costly, offset = BAD[name], locked.get("/v1/status")["offset"]
    reply = costly.send(locked.http, costly.make())
    assert reply.status_code == costly.status and reply.json()["message"].startswith(costly.names), reply.text[:300]
    assert memory(locked.process) - at_rest < (7 if costly.key else 1) * LIMIT
    assert locked.get("/v1/status")["offset"] == offset


def unfinished(server, stack, start, size, headers=""):
    """A connection that has sent all of a request but its last byte."""
    connection = stack.enter_context(socket.create_connection(("127.0.0.1", server.port), 60))
    connection.sendall(f"{start} HTTP/1.1\r\nHost: x\r\nContent-Length: {size}\r\n{headers}\r\n".encode())
    connection.sendall(b" " * (size - 1))
    return connection


def status_line(connection):
    with connection.makefile("rb") as reply:
        return reply.readline()


@pytest.mark.parametrize("start", ["POST /healthz", "POST /v1/nowhere", "POST /v1/track"])
def test_unfinished_uploads_with_no_key_leave_room_for_real_events(locked, start):
    with ExitStack() as stack:
        for _ in range(16):
            unfinished(locked, stack, start, LIMIT)
        assert locked.post("/v1/events", [EVENT] * 100)["accepted"] == 100


def test_unfinished_segment_calls_give_way_to_new_ones(locked):
    with ExitStack() as stack:
        oldest, *_ = [unfinished(locked, stack, "POST /v1/batch", 2**20) for _ in range(40)]
        assert b" 408 " in status_line(oldest)
        body = {"batch": [{**TRACK, "context": "x" * 30_000}] * 16, "writeKey": "key"}
        assert locked.http.post("/v1/batch", json=body, headers={"Authorization": ""}).json()["accepted"] == 16


def test_uploads_with_a_key_share_a_limit_and_free_it_when_they_end(locked):
    with ExitStack() as stack:
        uploads = [unfinished(locked, stack, "POST /v1/items", LIMIT, "X-API-Key: key\r\n") for _ in range(17)]
        (refused, *_), _, _ = select.select(uploads, [], [], 60)
        assert b" 429 " in status_line(refused)
    eventually(lambda: locked.http.post("/v1/events", content=b"[]".ljust(LIMIT)).is_success, 30)


def test_the_largest_requests_that_the_fields_allow_are_taken(locked):
    ids = [f"{number:0256}" for number in range(1_000)]
    history = [{"item": item, "timestamp": 1, "type": "view", "value": 1} for item in ids]
    attributes = {f"a{number}": list(range(1_000)) for number in range(64)}
    lists = dict.fromkeys(("exclude", "candidates", "categories"), ids)
    assert locked.predict(history=history, attributes=attributes, **lists) == []
    attributes = {f"a{number}": "\N{GRINNING FACE}" * 4_096 for number in range(64)}
    item = {"item": "large", "categories": ids[:32], "attributes": attributes}
    assert locked.http.post("/v1/items", content=json.dumps([item] * 5)).json()["accepted"] == 5
    padded = json.dumps([EVENT] * 10_000).encode().ljust(LIMIT)
    reply = locked.http.post("/v1/events", content=gzip.compress(padded, 1), headers={"Content-Encoding": "gzip"})
    assert reply.json()["accepted"] == 10_000
    order = {**TRACK, "properties": {"products": [{"sku": "i", "price": 1, "quantity": 2}] * 10_000}}
    assert locked.post("/v1/batch", {"batch": [order]})["accepted"] == 10_000


def read(body, skip=True):
    return asyncio.run(EVENTS.read(body, skip))


def test_rows_keep_their_numbers_and_order_across_slices():
    rows = [{"user": f'{number}"],\\', "item": "é" * 50} for number in range(10_000)]
    bad = {0: {"user": "u"}, 4_000: {**EVENT, "features": [[]] * 300}, 4_001: 5, 9_999: {**EVENT, "value": "NaN"}}
    body = json.dumps([bad.get(number, row) for number, row in enumerate(rows)], indent=1).replace('"NaN"', "NaN")
    good, problems = read(b"\xef\xbb\xbf" + body.encode())
    assert good == [row for number, row in enumerate(rows) if number not in bad]
    named = [(each["row"], each["field"]) for each in problems]
    assert named == [(0, "item"), (4_000, "features"), (4_001, "body"), (9_999, "value")]


def test_other_tasks_run_while_a_large_body_is_read():
    async def turns():
        reading, count = asyncio.create_task(EVENTS.read(array(json.dumps(EVENT).encode(), 10_000), False)), 0
        while not reading.done():
            await asyncio.sleep(0)
            count += 1
        return count, len(reading.result()[0])

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("nextedge.service.engine.pacing._SECONDS", -1)  # so that the machine's speed has no say
        count, rows = asyncio.run(turns())
    assert count > 2 and rows == 10_000


def test_reading_stops_when_an_error_could_list_no_more_problems():
    assert [len(read(array(b"{}", 10_000), skip)[1]) for skip in (False, True)] == [101, 10_000]


@pytest.mark.parametrize(
    "form", ["[%s,]", "[,%s]", "[%s,,{}]", "[%s", "[%s}", "[%s]]", "[%s] 1", "%s,{}", "%s]", '[%s,"']
)
def test_what_is_not_json_is_refused_wherever_the_slices_fall(form):
    for padding in 0, *range(SLICE_BYTES - 30, SLICE_BYTES - 22), SLICE_BYTES:
        with pytest.raises(InputError, match="body: not valid JSON"):
            read((form % (json.dumps(EVENT) + " " * padding)).encode())


@given(st.lists(_JSON, min_size=1), st.sampled_from([None, 1]), st.booleans())
def test_an_outline_finds_the_entries_that_a_parser_does(entries, indent, escaped):
    def fields(value):
        inner = value.values() if isinstance(value, dict) else value
        return (
            1 + len(value) * isinstance(value, dict) + sum(map(fields, inner)) if isinstance(value, dict | list) else 0
        )

    body = json.dumps(entries, indent=indent, ensure_ascii=escaped).encode()
    spans, sizes = asyncio.run(outline(body, 1, len(body)))
    assert [json.loads(body[start:stop]) for start, stop in spans] == entries
    assert sizes[:, 1].tolist() == list(map(fields, entries))


def test_padding_is_dropped_but_white_space_in_strings_stays():
    body = json.dumps({"user": 'a  \\"  b', "item": "  "}).replace(":", ":" + " " * 2**21).encode()
    assert asyncio.run(bounded(body, REQUEST)) == json.dumps(json.loads(body)).encode()


def test_the_limit_on_values_is_exact():
    asyncio.run(bounded(array(b"0", REQUEST.values), REQUEST))
    with pytest.raises(InputError, match="body: goes over the limit of 100,000 values"):
        asyncio.run(bounded(array(b"0", REQUEST.values + 1), REQUEST))
