"""What routes are given to work with."""

from typing import Annotated

from fastapi import Depends, Request

from ..engine.engine import Engine


async def _engine(request: Request) -> Engine:
    return request.app.state.engine  # type: ignore[no-any-return]


Live = Annotated[Engine, Depends(_engine)]
