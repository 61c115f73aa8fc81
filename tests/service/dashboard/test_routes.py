"""The routes that the dashboard reads, and those that serve it."""

from itertools import pairwise

import numpy as np
import pytest
from harness import eventually

from nextedge.service.api.metrics import BUCKETS
from nextedge.service.api.routes.operations import load_of


def found(server, kind, text="", **query):
    return [entry[kind] for entry in server.get(f"/v1/{kind}s/search", text=text, **query)[f"{kind}s"]]


def points_of(places):
    return np.array([(place["x"], place["y"]) for place in places])


def test_search_puts_the_exact_id_first_and_then_the_most_active(shop):
    counts = {"Zoë": 1, "zoë-b": 2, "a/ZOË": 3}
    shop.post("/v1/events", [{"user": user, "item": "cedar-tent"} for user in counts for _ in range(counts[user])])
    assert found(shop, "user", "Zoë") == ["Zoë", "a/ZOË", "zoë-b"]
    assert found(shop, "user", "oë", k=2) == ["a/ZOË", "zoë-b"]
    assert found(shop, "user", ".*") == []


def test_search_reads_titles_even_of_items_with_no_events(shop):
    shop.post("/v1/items", {"item": "sku-1", "title": "Straße 靴", "categories": ["Shoes"]})
    expected = [{"item": "sku-1", "title": "Straße 靴", "category": "Shoes", "events": 0}]
    assert shop.get("/v1/items/search", text="STRASSE")["items"] == expected


def test_the_map_keeps_categories_together_and_points_in_place(shop):
    places = shop.get("/v1/map")["items"]
    points, categories = points_of(places), np.array([place["category"] for place in places])
    distances = np.linalg.norm(points[:, None] - points, axis=2) + 9 * np.eye(len(points))
    assert (categories[distances.argmin(axis=1)] == categories).mean() > 0.8
    assert np.abs(points).max() <= 1
    shop.post("/v1/events", {"user": "customer-1", "item": "cedar-tent"})
    assert (points_of(shop.get("/v1/map")["items"]) == points).all()


def test_a_trajectory_follows_a_user_from_one_category_to_another(shop):
    camping, coffee = ("tent", "sleeping-bag", "mat", "stove"), ("beans", "grinder", "dripper", "filters", "kettle")
    shop.post("/v1/events", [{"user": "mover", "item": f"cedar-{name}"} for name in camping + coffee])
    reply = shop.get("/v1/map", user="mover", steps=6)
    assert [step["item"] for step in reply["trajectory"]] == [f"cedar-{name}" for name in ("stove", *coffee)]
    nearest = np.linalg.norm(points_of(reply["trajectory"])[:, None] - points_of(reply["items"]), axis=2).argmin(axis=1)
    assert [reply["items"][place]["category"] for place in nearest[[0, -1]]] == ["Camping", "Coffee"]


def test_a_walk_is_connected_and_never_goes_back_in_time(shop):
    walks = [shop.get("/v1/walk", user="customer-2", seed=seed, length=6)["edges"] for seed in range(5)]
    for edges in walks:
        assert 2 < len(edges) <= 6 and edges[0]["user"] == "customer-2"
        for step, (edge, following) in enumerate(pairwise(edges)):
            shared = "user" if step % 2 else "item"
            assert edge[shared] == following[shared] and edge["timestamp"] <= following["timestamp"]
    assert shop.get("/v1/walk", user="customer-2", seed=0, length=6)["edges"] == walks[0] != walks[1]


def test_what_is_erased_hidden_or_deleted_is_in_no_reply(server):
    def replies():
        asked = [("/v1/users/search", {"text": text}) for text in ("", "erased", "visitor")]
        asked += [("/v1/items/search", {"text": text}) for text in ("", "hidden", "deleted")]
        asked += [("/v1/map", {"user": user, "include": ["hidden", "deleted"]}) for user in ("kept", "erased")]
        asked += [("/v1/walk", {"user": "kept", "seed": seed}) for seed in range(10)]
        return str([server.get(path, **query) for path, query in asked])

    assert server.get("/v1/map", user="kept") == {"items": [], "trajectory": [], "model": None}
    pairs = [(user, item) for item in ("hidden", "deleted", "shown") for user in ("kept", "erased", "visitor")]
    server.post("/v1/events", [{"user": user, "item": item} for user, item in pairs * 3])
    removed = "erased", "visitor", "hidden", "deleted"
    assert all(name in replies() for name in removed)
    server.post("/v1/users/merge", {"visitor": "visitor", "user": "kept"})
    server.call("DELETE", "/v1/users", user="erased")
    server.call("DELETE", "/v1/items", item="deleted")
    server.post("/v1/items", {"item": "hidden", "available": False})
    after = replies()
    assert "shown" in after and not any(name in after for name in removed)
    assert found(server, "user", "visitor") == ["kept"]
    assert server.http.get("/v1/walk", params={"user": "erased"}).status_code == 404


def test_traffic_times_predictions_and_counts_events(shop):
    shop.post("/v1/events", {"user": "customer-1", "item": "cedar-tent"})
    shop.get("/v1/predict", user="customer-1")
    samples = eventually(
        lambda: [each for each in shop.get("/v1/traffic")["samples"] if each["predict"]["p50_seconds"]]
    )
    assert samples[0]["predict"]["requests_per_second"] > 0
    assert any(
        each["events_per_second"] and each["ingest"]["p99_seconds"] for each in shop.get("/v1/traffic")["samples"]
    )


def test_percentiles_lie_within_their_buckets():
    cumulative = np.array([0 if bound < 0.001 else 98 if bound < 0.1 else 100 for bound in (*BUCKETS, np.inf)], float)
    load = load_of(cumulative, 2.0)
    assert load["requests_per_second"] == 50
    assert 0.0005 < load["p50_seconds"] < 0.001 and 0.05 < load["p99_seconds"] < 0.1
    assert load_of(0 * cumulative, 2.0)["p99_seconds"] is None


@pytest.mark.parametrize("path", ["/", "/docs", "/static/views/user.js", "/static/plotly.js"])
def test_files_come_under_a_strict_policy_and_are_revalidated(shop, path):
    reply = shop.http.get(path)
    policy = reply.headers["content-security-policy"]
    assert "default-src 'none'; script-src 'self';" in policy and "unsafe" not in policy
    assert shop.http.get(path, headers={"If-None-Match": reply.headers["etag"]}).status_code == 304


@pytest.mark.parametrize("name", ["missing.js", "views", "%2e%2e/pages.py"])
def test_no_other_file_is_served(shop, name):
    assert shop.http.get(f"/static/{name}").status_code == 404
