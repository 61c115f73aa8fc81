"""Options that several commands share."""

from typing import Annotated

import typer

from ...models.graphnets.kinds import EncoderKind

StoreOption = Annotated[
    str | None,
    typer.Option("--store", help="A folder or a redis:// URL; NEXTEDGE_STORE.", show_default="./nextedge-data"),
]
PortOption = Annotated[
    int | None, typer.Option("--port", help="0 takes any free one; NEXTEDGE_PORT.", show_default="8000")
]
EncoderOption = Annotated[
    EncoderKind | None, typer.Option("--encoder", help="Give the ranker a history encoder; NEXTEDGE_ENCODER.")
]
SequenceOption = Annotated[
    bool | None, typer.Option("--sequence/--no-sequence", help="Also fit a GGS-NN for sequences; NEXTEDGE_SEQUENCE.")
]
DeviceOption = Annotated[
    str | None, typer.Option("--device", help="Where graph networks train; NEXTEDGE_DEVICE.", show_default="cpu")
]
SkipBad = Annotated[bool, typer.Option("--skip-bad", help="Leave out bad rows, where the default is to stop.")]
