import json

import httpx
import pytest
from harness import Server, run

KEYS = {"admin": "admin-secret", "ingest": "ingest-secret", "read": "read-secret"}
SHOP = "https://shop.example"
EVENT = {"user": "u", "item": "i"}
TRACK = {"userId": "by-segment", "event": "Product Viewed", "properties": {"product_id": "i"}}


@pytest.fixture(scope="module")
def locked(tmp_path_factory):
    keys = {"api_key": KEYS["admin"], "ingest_key": KEYS["ingest"], "read_key": KEYS["read"]}
    with Server(tmp_path_factory.mktemp("locked"), **keys, cors_origins=SHOP, log_level="debug") as running:
        yield running


@pytest.fixture(scope="module")
def stranger(locked):
    with httpx.Client(base_url=locked.url, trust_env=False) as http:
        yield http


def test_every_route_needs_a_key(locked, stranger, refusal):
    routes = [(method, path) for path, item in locked.get("/openapi.json")["paths"].items() for method in item]
    for method, path in routes:
        for headers in {}, {"Authorization": "Bearer wrong"}, {"Authorization": "Basic !"}, {"X-API-Key": "admin"}:
            reply = stranger.request(method, path, headers=headers)
            if path in ("/healthz", "/readyz"):
                assert reply.is_success
            else:
                refusal(reply, 401, "unauthorized")


@pytest.mark.parametrize(
    ("method", "url", "body", "right"),
    [
        ("POST", "/v1/events", EVENT, "ingest"),
        ("POST", "/v1/track", TRACK, "ingest"),
        ("POST", "/v1/users/merge", {"visitor": "v", "user": "u"}, "ingest"),
        ("GET", "/v1/predict?user=u", None, "read"),
        ("POST", "/v1/predict/batch", {"users": ["u"]}, "read"),
        ("GET", "/v1/neighbors?user=u", None, "read"),
        ("GET", "/metrics", None, "read"),
        ("POST", "/v1/items", {"item": "i"}, "admin"),
        ("DELETE", "/v1/items?item=x", None, "admin"),
        ("PUT", "/v1/event-types", {"types": {}}, "admin"),
    ],
)
def test_each_key_opens_only_its_own_routes(stranger, method, url, body, right):
    for name, key in KEYS.items():
        reply = stranger.request(method, url, json=body, headers={"X-API-Key": key})
        assert reply.status_code == (200 if name in (right, "admin") else 403), name


@pytest.mark.parametrize(("method", "url"), [("DELETE", "/v1/users?user=u"), ("POST", "/v1/train")])
def test_only_the_admin_erases_and_trains(stranger, refusal, method, url):
    for key in KEYS["read"], KEYS["ingest"]:
        refusal(stranger.request(method, url, headers={"Authorization": f"Bearer {key}"}), 403, "forbidden")


@pytest.mark.parametrize("url", ["/v1/events?user=u", "/v1/users/merge?visitor=v"])
def test_the_ingest_key_adds_but_does_not_undo(stranger, refusal, url):
    refusal(stranger.delete(url, headers={"X-API-Key": KEYS["ingest"]}), 403, "forbidden")


def test_an_unknown_route_is_a_404_whatever_the_key(stranger, refusal):
    for headers in {}, *({"X-API-Key": key} for key in ("wrong", *KEYS.values())):
        for method, path in ("POST", "/v1/m"), ("GET", "/v1/predictions"), ("PUT", "/v1/events/"), ("GET", "/metrics/"):
            refusal(stranger.request(method, path, headers=headers), 404, "not_found")
        refusal(reply := stranger.get("/v1/track", headers=headers), 405, "method_not_allowed")
        assert reply.headers["Allow"] == "POST"


def test_only_the_bodys_own_write_key_counts_and_only_in_a_small_body(stranger, refusal):
    key = {"writeKey": KEYS["ingest"]}
    refusal(stranger.post("/v1/track", json={**TRACK, "context": key}), 401, "unauthorized")
    awkward = {**TRACK, "context": {"writeKey": "another", "speed": float("nan")}, **key}
    assert stranger.post("/v1/track", content=json.dumps(awkward, indent=1)).json()["accepted"] == 1
    large = json.dumps({**TRACK, **key}).ljust(2**20 + 1)
    assert "Authorization" in refusal(stranger.post("/v1/track", content=large), 401, "unauthorized")
    assert stranger.post("/v1/track", content=large, auth=(KEYS["ingest"], "")).json()["accepted"] == 1


@pytest.mark.parametrize(
    "call", ["track", "batch", "alias", "identify", "page", "screen", "group", *"tbaipsg", "import", "import/"]
)
def test_a_segment_call_may_carry_its_key_in_the_body(locked, stranger, refusal, call):
    body = {**TRACK, "previousId": f"before-{call}", "batch": [{"type": "track", **TRACK}]}
    offset = locked.get("/v1/status")["offset"]
    for key in None, "", "wrong", 5, "\ud800":
        refusal(stranger.post(f"/v1/{call}", content=json.dumps({**body, "writeKey": key})), 401, "unauthorized")
    refusal(stranger.post(f"/v1/{call}", content="not JSON"), 401, "unauthorized")
    refusal(stranger.post(f"/v1/{call}", json={**body, "writeKey": KEYS["read"]}), 403, "forbidden")
    assert locked.get("/v1/status")["offset"] == offset
    assert stranger.post(f"/v1/{call}", json={**body, "writeKey": KEYS["ingest"]}).json()["success"]
    assert stranger.post(f"/v1/{call}", json=body, auth=(KEYS["ingest"], "")).json()["success"]


def test_logs_are_json_with_request_ids_and_hold_no_key_or_id(locked, stranger):
    locked.http.get("/v1/predict", params={"user": "private-person"}, headers={"X-Request-ID": "trace-1"})
    made = stranger.get("/v1/status", params={"key": KEYS["admin"]}, headers={"X-Request-ID": 'a "b"'})
    locked.get("/healthz")
    lines = {line.get("request_id"): line for line in map(json.loads, locked.log.splitlines())}
    assert (lines["trace-1"]["route"], lines["trace-1"]["status"]) == ("/v1/predict", 200)
    assert lines[made.headers["X-Request-ID"]]["status"] == 401
    assert "secret" not in locked.log and "private-person" not in locked.log


def test_cors_is_for_the_listed_origins_only(api, locked, stranger):
    def allowed(http, origin):
        headers = {"Origin": origin, "Access-Control-Request-Method": "POST"}
        reply = http.options("/v1/events", headers={**headers, "Access-Control-Request-Headers": "authorization"})
        return reply.headers.get("Access-Control-Allow-Origin")

    assert allowed(stranger, SHOP) == SHOP
    assert allowed(stranger, "https://other.example") is allowed(api.http, SHOP) is None
    assert stranger.get("/v1/status", headers={"Origin": SHOP}).headers["Access-Control-Allow-Origin"] == SHOP
    assert "Access-Control-Allow-Origin" not in api.http.get("/v1/status", headers={"Origin": SHOP}).headers


def test_without_a_key_only_local_host_names_are_served(api, locked, refusal):
    for host in "shop.example", "localhost.shop.example", "127.0.0.1.shop.example:80":
        refusal(api.http.get("/v1/status", headers={"Host": host}), 403, "forbidden_host")
        assert locked.http.get("/v1/status", headers={"Host": host}).is_success
    for host in "localhost:8000", "[::1]:8000", "127.0.0.1":
        assert api.http.get("/v1/status", headers={"Host": host}).is_success


@pytest.mark.parametrize("headers", [{"Origin": SHOP}, {"Origin": "null"}, {"Sec-Fetch-Site": "cross-site"}])
def test_without_a_key_other_sites_cannot_write(api, refusal, headers):
    for path in "/v1/events", "/v1/train", "/v1/track":
        reply = api.http.post(path, content=json.dumps(EVENT), headers={"Content-Type": "text/plain", **headers})
        refusal(reply, 403, "forbidden_origin")
    assert api.http.post("/v1/events", json=EVENT, headers={"Origin": api.url}).is_success


def test_without_a_key_the_server_refuses_to_listen_beyond_loopback(tmp_path):
    done = run("serve", "--host", "nextedge.invalid", check=False, store=tmp_path / "store")
    assert done.returncode == 1 and "set NEXTEDGE_API_KEY" in done.stderr
