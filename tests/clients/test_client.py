import subprocess
import sys
import threading
import uuid
from datetime import UTC, datetime
from decimal import Decimal
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest
from harness import Server, eventually
from streams import START

from nextedge_client import Batcher, Client, NextedgeError, connection


@pytest.fixture(scope="module")
def live(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("client")) as running:
        yield running


@pytest.fixture
def faults():
    """What the proxy does to the next requests: "lose" the server's reply, or answer with a status itself."""
    return []


@pytest.fixture
def pauses(monkeypatch):
    slept = []
    monkeypatch.setattr(connection, "sleep", slept.append)
    return slept


@pytest.fixture
def client(live, faults, pauses, monkeypatch):
    class Proxy(BaseHTTPRequestHandler):
        def relay(self):
            body, fault = self.rfile.read(int(self.headers.get("Content-Length", 0))), faults.pop(0) if faults else None
            if isinstance(fault, int):
                status, content = fault, b"<h1>Later</h1>"
            else:
                reply = live.http.request(self.command, self.path, content=body)
                status, content = reply.status_code, reply.content
            if fault != "lose":
                self.send_response_only(status)
                self.send_header("Retry-After", "7")
                self.end_headers()
                self.wfile.write(content)

        do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = relay

    monkeypatch.setenv("no_proxy", "*")
    with ThreadingHTTPServer(("127.0.0.1", 0), Proxy) as proxy:
        threading.Thread(target=proxy.serve_forever, args=(0.01,), daemon=True).start()
        with Client(f"http://127.0.0.1:{proxy.server_port}", retries=2, batch_size=10) as made:
            yield made
        proxy.shutdown()


def clicks(user, count):
    return [{"user": user, "item": n} for n in range(count)]


def stored(client, user):
    return [int(edge["item"]) for edge in client.neighbors(user=user)][::-1]


def test_a_retry_after_a_lost_reply_stores_nothing_twice(client, faults):
    faults += [None, "lose", "lose"]
    events = clicks("retried", 25)
    reply = client.send(events)
    assert (reply["accepted"], reply["duplicates"]) == (15, 10)
    assert stored(client, "retried") == list(range(25))
    assert events == clicks("retried", 25)


def test_it_waits_as_long_as_it_is_asked_to_and_gives_up_in_the_end(client, faults, pauses):
    faults += [429, 503]
    assert client.track(user="patient", item=1)["accepted"] == 1
    assert len(pauses) == 2 and all(7 < pause < 8 for pause in pauses)
    for fault, expected in (503, (503, "http_error")), ("lose", (None, "unreachable")):
        faults += [fault] * 3
        with pytest.raises(NextedgeError) as raised:
            client.status()
        assert (raised.value.status, raised.value.code) == expected


def test_a_bad_row_is_not_retried_and_is_numbered_across_batches(client, pauses):
    events = clicks("careless", 25)
    events[13]["value"] = float("nan")
    with pytest.raises(NextedgeError, match=r"from row 10.*row 3, value") as raised:
        client.send(events)
    assert (raised.value.code, raised.value.errors[0]["row"], pauses) == ("invalid_input", 13, [])
    assert stored(client, "careless") == list(range(10))
    reply = client.send(events, skip_bad=True)
    assert (reply["accepted"], [problem["row"] for problem in reply["rejected"]]) == (24, [13])


def test_usual_python_values_are_sent_as_they_are(client):
    user, then = uuid.UUID(int=1), datetime.fromtimestamp(START, UTC)
    client.track(user=user, item=np.int64(5), timestamp=then, value=Decimal("1.5"))
    (edge,) = client.neighbors(user=user, since=then)
    assert (edge["user"], edge["item"], edge["timestamp"], edge["value"]) == (str(user), "5", START, 1.5)


def test_long_lists_are_paged_and_split(client):
    client.batch_size = 1_000
    client.send(clicks("busy", 1_200))
    assert stored(client, "busy") == list(range(1_200))
    assert len(client.predict_many(range(1_200), k=1)) == 1_200


def test_a_batcher_sends_when_a_batch_is_full_when_time_is_up_and_when_closed(client):
    with Batcher(client, interval=3_600) as batcher:
        for event in clicks("full", 10):
            batcher.track(**event)
        eventually(lambda: stored(client, "full") == list(range(10)))
        batcher.track(user="closed", item=1)
    assert stored(client, "closed") == [1]
    with pytest.raises(RuntimeError):
        batcher.track(user="closed", item=2)
    with Batcher(client, interval=0.01) as batcher:
        batcher.track(user="timed", item=1)
        eventually(lambda: stored(client, "timed") == [1])


def test_a_batcher_hands_back_what_it_could_not_store(client, faults):
    lost = []
    with Batcher(
        client, interval=3_600, capacity=2, on_error=lambda why, events: lost.append((why.code, events))
    ) as batcher:
        with pytest.raises(TypeError):
            batcher.track(user="lossy", item=object())
        for item in 0, "", 2:
            batcher.track(user="lossy", item=item)
        batcher.flush()
        faults += ["lose"] * 3
        batcher.track(user="lossy", item=3)
    assert [(code, event["item"]) for code, (event,) in lost] == [
        ("queue_full", 2),
        ("invalid_input", ""),
        ("unreachable", 3),
    ]
    client.send([event for _, events in lost for event in events], skip_bad=True)
    assert stored(client, "lossy") == [0, 2, 3]


def test_patching_declaring_and_undoing(client):
    client.upsert_items([{"item": "kit", "attributes": {"size": 1, "colours": ["red"]}}])
    client.patch_items([{"item": "kit", "attributes": {"size": None, "price": 5}}])
    assert client.item("kit")["attributes"] == {"colours": ["red"], "price": 5}
    client.set_event_types({"score": {"role": "target", "negative_below": 40}, "rating": {"negative_below": None}})
    assert client.request("GET", "/v1/event-types")["negative_below"] == {"score": 40}
    client.send({"user": "phone", "item": item, "order": 7, "timestamp": START + item} for item in (1, 2))
    client.merge("phone", "owner")
    assert client.delete_events(user="owner", since=datetime.fromtimestamp(START + 2, UTC)) == 1
    client.undo_merge("phone")
    assert [(edge["user"], edge["order"]) for edge in client.neighbors(user="phone")] == [("phone", "7")]


def test_the_client_imports_nothing_of_the_server():
    script = "import sys, nextedge_client; print(sorted({'nextedge', 'torch', 'numpy'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout == "[]\n"
