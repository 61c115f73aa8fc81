"""Options that several commands share."""

from typing import Annotated

import typer

StoreOption = Annotated[
    str | None,
    typer.Option("--store", help="A folder or a redis:// URL; NEXTEDGE_STORE.", show_default="./nextedge-data"),
]
PortOption = Annotated[
    int | None, typer.Option("--port", help="0 takes any free one; NEXTEDGE_PORT.", show_default="8000")
]
SkipBad = Annotated[bool, typer.Option("--skip-bad", help="Leave out bad rows, where the default is to stop.")]
