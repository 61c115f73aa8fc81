import fcntl
import json
import signal
import socket
from concurrent.futures import FIRST_COMPLETED, ThreadPoolExecutor, wait
from contextlib import ExitStack

import httpx
from harness import eventually
from prometheus_client.parser import text_string_to_metric_families


def metrics(server):
    families = text_string_to_metric_families(server.http.get("/metrics").text)
    return {
        (sample.name, *sorted(sample.labels.values())): sample.value for each in families for sample in each.samples
    }


def test_metrics_count_requests_by_route_and_agree_with_the_status(api, own):
    series = "nextedge_request_seconds_count", "/v1/events", "200", "POST"
    before = metrics(api)
    api.post("/v1/events", [{"user": own, "item": "x"}] * 3)
    api.http.get(f"/v1/{own}")
    after, status = metrics(api), api.get("/v1/status")
    assert after[series] == before.get(series, 0) + 1
    assert after["nextedge_events_applied_total",] == before["nextedge_events_applied_total",] + 3
    assert all(after[f"nextedge_{name}",] == status[name] for name in ("events", "users", "items", "offset"))
    assert (after["nextedge_ready",], after["nextedge_lag_entries",]) == (1, 0)
    assert {"nextedge_model_age_seconds", "nextedge_live_mrr"} <= {key[0] for key in after}
    assert own not in repr(after)


def test_unknown_routes_and_methods_get_json_errors(api, refusal):
    assert (api.get("/healthz"), api.get("/readyz")) == ({"status": "ok"}, {"status": "ready"})
    refusal(api.http.get("/v1/nothing"), 404, "not_found")
    refusal(api.http.get("/v1/events"), 405, "method_not_allowed")
    assert refusal(api.http.post("/v1/events?on_error=maybe", json=[])).startswith("on_error: ")


def test_a_read_waits_for_its_min_offset(api, own):
    with ThreadPoolExecutor(1) as pool:
        reading = pool.submit(api.get, "/v1/neighbors", user=own, min_offset=api.get("/v1/status")["offset"] + 1)
        assert not wait([reading], 0.1).done
        api.post("/v1/events", {"user": own, "item": "x"})
        assert len(reading.result()["edges"]) == 1


def test_a_stalled_store_refuses_what_it_cannot_queue_and_still_answers_reads(server, refusal):
    body = json.dumps([{"user": "u", "item": "i"}] * 10_000)
    with ThreadPoolExecutor(24) as pool:
        with (server.store / "write.lock").open("ab") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)  # as a slow import would
            sent = [pool.submit(server.http.post, "/v1/events", content=body) for _ in range(24)]
            refused = wait(sent, 60, FIRST_COMPLETED).done.pop().result()
            refusal(refused, 429, "busy")
            assert refused.headers["Retry-After"] == "1"
            assert server.predict(user="u") == []
            assert 0 < metrics(server)["nextedge_queued_events",] <= 200_000
        statuses = [each.result().status_code for each in sent]
    assert set(statuses) == {200, 429}
    assert server.get("/v1/status")["events"] == 10_000 * statuses.count(200)


def test_shutting_down_finishes_requests_in_progress_and_leaves_a_snapshot(server):
    def is_closed():
        try:
            server.http.get("/healthz")
        except httpx.TransportError:
            return True

    body = b'{"user": "u", "item": "i"}'
    with socket.create_connection(("127.0.0.1", server.port), 30) as slow:
        head = b"POST /v1/events HTTP/1.1\r\nHost: localhost\r\nExpect: 100-continue\r\nContent-Length: %d\r\n\r\n"
        slow.sendall(head % len(body))
        assert b" 100 " in slow.recv(1_000)
        server.process.send_signal(signal.SIGTERM)
        eventually(is_closed)
        slow.sendall(body)
        assert b" 200 " in slow.recv(1_000)
    assert server.process.wait(60) in (0, -signal.SIGTERM)
    assert (server.store / "snapshot.bin").exists()
    assert {json.loads(line)["level"] for line in server.log.splitlines()} == {"info"}
    server.start()
    assert server.predict(user="u") == ["i"]


def test_a_crowd_of_new_callers_is_answered_or_shed_and_the_server_recovers(server):
    address, ask = ("127.0.0.1", server.port), b"GET /v1/predict?user=a HTTP/1.1\r\nHost: localhost\r\n%s\r\n"
    with ExitStack() as stack:
        server.process.send_signal(signal.SIGSTOP)  # so that they all arrive at once
        try:
            callers = [stack.enter_context(socket.create_connection(address, 60)) for _ in range(800)]
            for caller in callers:
                caller.sendall(9 * (ask % b"") + ask % b"Connection: close\r\n")
        finally:
            server.process.send_signal(signal.SIGCONT)
        replies = b"".join(stack.enter_context(caller.makefile("rb")).read() for caller in callers)
    served, shed = replies.count(b"HTTP/1.1 200"), replies.count(b"HTTP/1.1 503")
    assert served + shed == 8_000 and served > shed == replies.count(b"retry-after: 1") > 0
    assert server.get("/v1/predict", user="a")["items"] == []
