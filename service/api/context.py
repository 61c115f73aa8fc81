"""What routes are given to work with."""

from typing import Annotated, Any
from urllib.parse import parse_qs

from fastapi import Depends, Request

from ...storage.errors import InputError
from ..engine.classes import Rolls
from ..engine.live import LiveState


async def _engine(request: Request) -> LiveState:
    return request.app.state.engine  # type: ignore[no-any-return]


async def _rolls(request: Request) -> Rolls:
    return request.app.state.rolls  # type: ignore[no-any-return]


Live = Annotated[LiveState, Depends(_engine)]
LiveRolls = Annotated[Rolls, Depends(_rolls)]


def query_of_only(*names: str) -> list[Any]:
    """A route's dependencies, where FastAPI would otherwise ignore a part of the query string and report success."""

    async def check(request: Request) -> None:
        given = parse_qs(request.scope["query_string"].decode("latin-1"), keep_blank_values=True)
        for name, values in given.items():
            if name not in names:
                raise InputError(f"{name[:64]}: this route does not take it in the query string")
            if len(values) > 1:
                raise InputError(f"{name}: give only one")

    return [Depends(check)]
