"""The `nextedge` command. Each command imports its libraries when it runs, so that `--help` is quick."""

import gc
import os
import sys

import typer

from ...storage.errors import NextedgeError
from .backup import backup, restore
from .check import check
from .classify import classify
from .console import notes
from .demo import demo
from .embed import embed
from .evaluate import evaluate
from .export import export
from .importing import import_file
from .recommend import recommend
from .serve import serve
from .spread import spread
from .training import compact, train, trainer

app = typer.Typer(
    help="Learn from a stream of interactions, and predict what each user touches next.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
_STORE_COMMANDS = serve, demo, import_file, export, train, evaluate, recommend, compact, trainer, backup, restore, check
for command in *_STORE_COMMANDS, embed, classify, spread:
    app.command("import" if command is import_file else None)(command)


def main() -> None:
    # Our matrices are small, and the threads of BLAS spin for seconds when a server has one of the cores.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    gc.set_threshold(20_000)  # imports, and batches of events, make thousands of objects that are in no cycle
    try:
        app()
    except (NextedgeError, OSError) as error:
        notes.print(f"error: {error}")
        sys.exit(1)
