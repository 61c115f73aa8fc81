"""Options that several commands share. Those named `…Option` override a setting."""

from typing import Annotated

import typer

from ...models.graphnets.history.kinds import EncoderKind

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
    str | None,
    typer.Option("--device", help="Where JODIE and the graph networks train; NEXTEDGE_DEVICE.", show_default="cpu"),
]
EventTypesOption = Annotated[str | None, typer.Option("--event-types", help="Roles, as in view=context,skip=negative.")]
AutoTrainOption = Annotated[bool | None, typer.Option(help="Retrain as events come in.", show_default="on")]
RetentionOption = Annotated[float | None, typer.Option(help="Drop older events.", show_default="keep all")]

Directed = Annotated[bool, typer.Option("--directed", help="Pass messages only from source to target.")]
Bipartite = Annotated[bool | None, typer.Option(help="Keep sources and targets apart, as user:ID and item:ID.")]
Device = Annotated[str, typer.Option(help="Where torch trains, such as cpu or cuda.")]
Seed = Annotated[int, typer.Option(min=0, max=2**32, help="The same seed gives the same result.")]
SkipBad = Annotated[bool, typer.Option("--skip-bad", help="Leave out bad rows, where the default is to stop.")]
Encoding = Annotated[str, typer.Option(help="Of a text file, such as cp1252, latin-1 or utf-16.")]
SqlQuery = Annotated[
    str | None, typer.Option(metavar="SQL", help="Read the result of this DuckDB query on the table `file`.")
]
Guests = Annotated[
    list[str] | None,
    typer.Option(
        "--guest", metavar="USER", help="A user that stands for anybody: each order is a visitor. Repeatable."
    ),
]
