"""Every route, with the right that it needs, by the headings of the API reference and in its order."""

from fastapi import Response

from ...dashboard import pages
from ...engine.engine import Engine
from ..route import Route
from . import handlers, operations, segment

_HIDDEN = {"include_in_schema": False}
_TEXT = {"response_class": Response, "responses": {200: {"content": {"text/plain": {}}}}}

ROUTES = {
    "events": [
        Route("POST", "/v1/events", "ingest", handlers.post_events, direct=True, options=handlers.EVENTS.options),
        Route("DELETE", "/v1/events", "admin", Engine.delete_events, strict_query=True),
        Route("GET", "/v1/event-types", "read", Engine.get_event_types),
        Route("PUT", "/v1/event-types", "admin", handlers.set_event_types),
    ],
    "recommendations": [
        Route("GET", "/v1/recommend", "read", handlers.recommend, direct=True),
        Route("POST", "/v1/recommend", "read", handlers.recommend_with_rules, direct=True, strict_query=True),
        Route("GET", "/v1/audience", "read", Engine.audience),
        Route("GET", "/v1/scenarios", "read", Engine.get_scenarios, strict_query=True),
        Route("PUT", "/v1/scenarios", "admin", Engine.put_scenario),
        Route("DELETE", "/v1/scenarios", "admin", Engine.delete_scenario, strict_query=True),
    ],
    "predictions": [
        Route("GET", "/v1/predict", "read", handlers.predict, direct=True),
        Route("POST", "/v1/predict", "read", handlers.predict_with_filters, direct=True, strict_query=True),
        Route("POST", "/v1/predict/batch", "read", Engine.predict_for_many, strict_query=True),
        Route("GET", "/v1/trending", "read", Engine.trending),
        Route("POST", "/v1/predict/sequence", "read", Engine.predict_in_order),
    ],
    "classes": [
        Route("GET", "/v1/classes", "read", Engine.class_of),
        Route("GET", "/v1/classes/members", "read", Engine.members_of),
        Route("GET", "/v1/classes/labels", "read", Engine.labels_of),
    ],
    "risk": [
        Route("GET", "/v1/risk", "read", Engine.get_risk),
        Route("POST", "/v1/labels", "ingest", handlers.post_labels, options=handlers.LABELS.options),
    ],
    "graph": [
        Route("GET", "/v1/embeddings", "read", Engine.embeddings),
        Route("GET", "/v1/similar", "read", Engine.similar),
        Route("GET", "/v1/neighbors", "read", Engine.neighbors),
    ],
    "catalogue": [
        Route("POST", "/v1/items", "admin", handlers.upsert_items, options=handlers.ITEMS.options),
        Route("PATCH", "/v1/items", "admin", handlers.patch_items, options=handlers.PATCHES.options),
        Route("GET", "/v1/items", "read", Engine.get_item),
        Route("DELETE", "/v1/items", "admin", Engine.delete_item, strict_query=True),
    ],
    "users": [
        Route("POST", "/v1/users/merge", "ingest", Engine.merge_visitor),
        Route("DELETE", "/v1/users/merge", "admin", Engine.undo_merge, strict_query=True),
        Route("GET", "/v1/users/export", "read", Engine.export_user, strict_query=True),
        Route("DELETE", "/v1/users", "admin", Engine.erase_user, strict_query=True),
    ],
    "segment": [
        Route("POST", path, "ingest", handler, direct=True, key_in_body=True, options=options)
        for path, handler, options in segment.endpoints()
    ],
    "models": [
        Route("POST", "/v1/train", "admin", Engine.start_training, options={"status_code": 202}),
        Route("GET", "/v1/train", "read", Engine.get_training),
        Route("GET", "/v1/models", "read", Engine.list_models),
        Route("POST", "/v1/models/activate", "admin", Engine.activate_model),
    ],
    "operations": [
        Route("GET", "/v1/status", "read", Engine.status),
        Route("GET", "/healthz", "public", operations.healthz),
        Route("GET", "/readyz", "public", operations.readyz),
        Route("GET", "/metrics", "read", operations.metrics, options=_TEXT),
        Route("GET", "/v1/traffic", "read", operations.traffic),
    ],
    "exploring": [
        Route("GET", "/v1/users/search", "read", Engine.search_users),
        Route("GET", "/v1/items/search", "read", Engine.search_items),
        Route("GET", "/v1/map", "read", Engine.item_map),
        Route("GET", "/v1/walk", "read", Engine.walk),
    ],
    "dashboard": [
        Route("GET", "/", "public", pages.dashboard, options=_HIDDEN),
        Route("GET", "/docs", "public", pages.reference, options=_HIDDEN),
        Route("GET", "/static/{name:path}", "public", pages.static, options=_HIDDEN),
    ],
}
