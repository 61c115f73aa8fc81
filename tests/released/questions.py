"""What is asked of a server on a release's store."""

USERS = [f"customer-{number}" for number in (1, 2, 3, 5, 8, 13, 21, 34, 55, 89)]


def facts(server):
    """All that the store holds. No later release may answer otherwise."""
    status = server.get("/v1/status")
    items = sorted(found["item"] for found in server.get("/v1/items/search", k=100)["items"])
    users = [*USERS, "visitor", "late-visitor", "erased", "erased-last", "unfinished", "靴"]
    return {
        "status": {name: status[name] for name in ("events", "users", "items", "model", "clock", "features")},
        "erasure_pending": status["erasure_pending"],
        "types": server.get("/v1/event-types")["types"],
        "items": [server.get("/v1/items", item=item) for item in (*items, "alder-tent")],
        "deleted": server.http.get("/v1/items", params={"item": "birch-tent"}).status_code,
        "edges": {user: server.get("/v1/neighbors", user=user, limit=1_000)["edges"] for user in users},
        "versions": server.get("/v1/models")["versions"],
        "training": server.get("/v1/train"),
        "classes": [server.get("/v1/classes/labels"), server.get("/v1/classes", item="cedar-tent")],
        "statics": [
            server.get("/v1/embeddings", **node)["static"] for node in ({"user": USERS[0]}, {"item": items[0]})
        ],
    }


def rankings(server):
    """Lists, by name, as pairs of an item and its score."""
    asked = {user: {"user": user} for user in (*USERS, "stranger")} | {
        "unseen": {"user": USERS[0], "exclude_seen": ["purchase"]},
        "filtered": {"user": USERS[1], "categories": ["Coffee"], "attributes": {"price": {"max": 90}}},
        "candidates": {"user": USERS[2], "candidates": ["cedar-tent", "cedar-mat", "hazel-mug", "rowan-beans"]},
        "history": {"history": ["cedar-tent", "cedar-sleeping-bag"]},
    }
    replies = {name: server.post("/v1/predict", body) for name, body in asked.items()}
    replies["trending"] = server.get("/v1/trending")
    replies["similar"] = server.get("/v1/similar", item="cedar-tent")
    replies["sequence"] = server.post("/v1/predict/sequence", {"user": USERS[0]})
    return {name: [[each["item"], each["score"]] for each in reply["items"]] for name, reply in replies.items()}
