"""The `nextedge` command. Each command imports its libraries when it runs, so that `--help` is quick."""

import sys

import typer

from ...storage.errors import NextedgeError
from .classify import classify
from .console import notes
from .embed import embed
from .spread import spread

app = typer.Typer(
    help="Learn from a stream of interactions, and predict what each user touches next.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
app.command()(embed)
app.command()(classify)
app.command()(spread)


@app.callback()
def _group() -> None:
    pass


def main() -> None:
    try:
        app()
    except (NextedgeError, OSError) as error:
        notes.print(f"error: {error}")
        sys.exit(1)
