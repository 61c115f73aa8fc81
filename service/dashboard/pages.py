"""Serving the pages, their files, and the libraries that they load from installed packages."""

import base64
import hashlib
import re
from asyncio import to_thread
from functools import cache
from importlib.metadata import distribution
from pathlib import Path

from fastapi import Request, Response
from starlette.staticfiles import StaticFiles

from ...storage.errors import NotFoundError

_STATIC = Path(__file__).with_name("static")
_LIBRARIES = {
    "plotly.js": ("plotly", "plotly/package_data/plotly.min.js"),
    "swagger-ui.js": ("fastapi-offline", "fastapi_offline/static/swagger-ui-bundle.js"),
    "swagger-ui.css": ("fastapi-offline", "fastapi_offline/static/swagger-ui.css"),
}
_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self' {styles}; img-src 'self' data:; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
)


async def dashboard(request: Request) -> Response:
    return await to_thread(_send, _STATIC / "index.html", request)


async def reference(request: Request) -> Response:
    return await to_thread(_send, _STATIC / "reference.html", request)


async def static(request: Request, name: str) -> Response:
    if not (file := (await to_thread(_files)).get(name)):
        raise NotFoundError("there is no such file")
    return await to_thread(_send, file, request)


@cache
def _files() -> dict[str, Path]:
    """All that may be served, so that no path is ever made from a request."""
    own = {file.relative_to(_STATIC).as_posix(): file for file in _STATIC.rglob("*.*")}
    return own | {
        name: Path(str(distribution(package).locate_file(path))) for name, (package, path) in _LIBRARIES.items()
    }


@cache
def _policy() -> str:
    """Plotly adds two style elements: an empty one, and one with a text from its bundle. Allow just those two."""
    styles = [b"", *re.findall(rb"textContent=`(\.maplibregl[^`]*)`", _files()["plotly.js"].read_bytes())]
    digests = [hashlib.sha256(style).digest() for style in styles]
    return _POLICY.format(styles=" ".join(f"'sha256-{base64.b64encode(digest).decode()}'" for digest in digests))


def _send(file: Path, request: Request) -> Response:
    """Browsers keep a copy but ask each time whether it is current, so an upgrade never mixes old files with new."""
    response = StaticFiles().file_response(file, file.stat(), request.scope)
    response.headers.update({"Content-Security-Policy": _policy(), "Cache-Control": "no-cache"})
    return response
