import re
from pathlib import Path

import pytest

from nextedge.service.api.route import Route
from nextedge.service.api.routes.table import ROUTES
from nextedge.service.engine.engine import Engine

MANUAL = Path(__file__).parents[3] / "docs" / "api.md"


def documented_rights():
    """From rows such as "`POST`, `DELETE /a`, `/b` | ... | ingest, admin" and "... | read for `GET`, else admin"."""
    table = MANUAL.read_text(encoding="utf-8").partition("| Route | Does | Key |\n|---|---|---|\n")[2]
    for row in table.partition("\n\n")[0].splitlines():
        named, _, keys = row.strip("| ").split(" | ")
        routes, methods, waiting = [], [], []
        for method, path in re.findall(r"`([A-Z]*) ?(/[^`]*)?`", named):
            waiting += [method] if method else []
            if path:
                methods, waiting = waiting or methods, []
                routes += [(each, path) for each in methods]
        if split := re.fullmatch(r"(\w+) for `(\w+)`, else (\w+)", keys):
            rights = [split[1] if method == split[2] else split[3] for method, _ in routes]
        else:
            rights = keys.split(", ") if ", " in keys else [keys.replace("none", "public")] * len(routes)
        yield from zip(routes, rights, strict=True)


def test_the_manual_gives_each_route_its_right():
    declared = {
        (route.method, route.path): route.right for tag in ROUTES.keys() - {"dashboard"} for route in ROUTES[tag]
    }
    others = {(route.method, route.path): "ingest" for route in ROUTES["segment"]}  # "and Segment's other paths"
    assert declared == others | dict(documented_rights())


def test_a_route_cannot_be_made_without_a_right():
    with pytest.raises(TypeError, match="right"):
        Route("GET", "/v1/new", handler=Engine.status)
    for right in None, "", "reader":
        with pytest.raises(ValueError, match="rights"):
            Route("GET", "/v1/new", right, Engine.status)


def test_a_path_that_the_gateway_could_not_guard_is_refused():
    with pytest.raises(ValueError, match="exact path"):
        Route("GET", "/users/{user}", "admin", Engine.erase_user)
