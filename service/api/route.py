"""A route: an address, the right that it needs, and the function that answers it."""

import inspect
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import KW_ONLY, dataclass
from functools import cached_property, partial
from typing import Annotated, Any, get_args, get_origin
from urllib.parse import parse_qs, parse_qsl

from fastapi import Depends, FastAPI, Query, Request, Response
from pydantic import BaseModel, ValidationError

from ...storage.errors import InputError
from ..engine.engine import Engine
from ..engine.requests.problems import LISTED_PROBLEMS, ProblemsError
from .access import Right
from .bodies.parsing import REQUEST, bounded, parse_json
from .replies import Json, problems_in

DirectCall = Callable[[bytes, bytes], Awaitable[Response]]
"""Takes the query string and the body."""


@dataclass(frozen=True)
class Route:
    """`handler` is a method of `Engine`, or a function. Its name, docstring and types describe it in OpenAPI.

    Its parameter `self` or `engine` gets the engine, and `body` the raw body. The others come from the query string,
    except in a POST, PUT or PATCH with no `body`, where they are parsed from JSON. It returns JSON data or a response.
    """

    method: str
    path: str
    right: Right
    handler: Callable[..., Any]
    _: KW_ONLY
    direct: bool = False  # the gateway calls it, since FastAPI's dispatch would cost more than its work
    strict_query: bool = False  # refuse unknown and repeated names in the query string, which FastAPI would ignore
    key_in_body: bool = False  # the key may come as the body's `writeKey`
    options: Mapping[str, Any] | None = None  # for FastAPI's `add_api_route`

    def __post_init__(self) -> None:
        if self.right not in get_args(Right):
            raise ValueError(f"{self.path}: a route needs one of the rights {', '.join(get_args(Right))}")
        if self.right != "public" and "{" in self.path:
            raise ValueError(f"{self.path}: the gateway finds a route's right by its exact path")

    @cached_property
    def parses_json(self) -> bool:
        """Whether FastAPI parses the body for the handler."""
        names = set(inspect.signature(self.handler).parameters) - {"self", "engine", "request"}
        return self.method not in ("GET", "DELETE") and bool(names) and "body" not in names

    def add_to(self, api: FastAPI, engine: Engine, tag: str) -> DirectCall | None:
        """Register the route. If it is direct, return the call that the gateway makes in place of FastAPI's."""
        signature, options = inspect.signature(self.handler), dict(self.options or {})
        handler, given = self.handler, signature.parameters
        types = {name: each.annotation for name, each in given.items()}
        if types.pop("self", None) or types.pop("engine", None):
            handler = partial(handler, engine)
        raw = bool(types.pop("body", None))
        in_query = {} if self.parses_json else types

        async def endpoint(**arguments: Any) -> Response:
            reply = await handler(**arguments)
            return reply if isinstance(reply, Response) else Json(reply, options.get("status_code", 200))

        # FastAPI would look for a model in the body.
        declared = types | {name: Annotated[kind, Query()] for name, kind in in_query.items() if name == "asked"}
        declared |= {"body": Annotated[bytes, Depends(_raw_body)]} if raw else {}
        parameters = [each.replace(annotation=declared[name]) for name, each in given.items() if name in declared]
        endpoint.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
        if self.strict_query:
            names = {field for name, kind in in_query.items() for field in getattr(kind, "model_fields", [name])}
            options["dependencies"] = [Depends(_only_in_query(names))]
        options = {"name": self.handler.__name__, "description": inspect.getdoc(self.handler), **options}
        api.add_api_route(self.path, endpoint, methods=[self.method], tags=[tag], **options)
        if self.direct and self.parses_json:
            return _direct_call_with_json(handler, types["asked"])
        return _direct_call(handler, types.get("asked"), raw) if self.direct else None


def _direct_call(handler: Callable[..., Any], model: type[BaseModel] | None, raw: bool) -> DirectCall:
    """For a handler that takes `asked`, a model of the query string, or `body`, or both."""
    fields = model.model_fields if model else {}
    lists = {name for name, field in fields.items() if get_origin(field.annotation) is list}

    async def call(query: bytes, body: bytes) -> Response:
        arguments: dict[str, Any] = {"body": body} if raw else {}
        if model:
            given: dict[str, Any] = {}
            for name, value in parse_qsl(query.decode("latin-1"), keep_blank_values=True) if query else ():
                if name in lists:
                    given.setdefault(name, []).append(value)
                else:
                    given[name] = value
            try:
                arguments["asked"] = model.__pydantic_validator__.validate_python(given)
            except ValidationError as error:
                raise ProblemsError(problems_in(error.errors())) from None
        return Json(await handler(**arguments))

    return call


def _direct_call_with_json(handler: Callable[..., Any], model: type[BaseModel]) -> DirectCall:
    """For a handler that takes `asked`, a model of the body, and nothing in the query string."""

    async def call(query: bytes, body: bytes) -> Response:
        for name, _ in parse_qsl(query.decode("latin-1"), keep_blank_values=True)[:1] if query else ():
            raise InputError(f"{name[:64]}: this route does not take it in the query string")
        given = parse_json(await bounded(body, REQUEST))
        try:
            asked = model.__pydantic_validator__.validate_python(given)
        except ValidationError as error:
            raise ProblemsError(problems_in(error.errors()[: LISTED_PROBLEMS + 1])) from None
        return Json(await handler(asked))

    return call


async def _raw_body(request: Request) -> bytes:
    return await request.body()


def _only_in_query(names: set[str]) -> Callable[[Request], Awaitable[None]]:
    async def check(request: Request) -> None:
        given = parse_qs(request.scope["query_string"].decode("latin-1"), keep_blank_values=True)
        for name, values in given.items():
            if name not in names:
                raise InputError(f"{name[:64]}: this route does not take it in the query string")
            if len(values) > 1:
                raise InputError(f"{name}: give only one")

    return check
