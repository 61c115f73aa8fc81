"""`nextedge classify`: label a few nodes of a graph, and infer the rest."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from .columns import ItemColumn, UserColumn
from .console import notes, progress_bars

Edges = Annotated[Path, typer.Argument(help="The graph: source,target.", show_default=False)]
Directed = Annotated[bool, typer.Option("--directed", help="Pass messages only from source to target.")]
Bipartite = Annotated[bool | None, typer.Option(help="Keep sources and targets apart, as user:ID and item:ID.")]
Device = Annotated[str, typer.Option(help="Where torch trains, such as cpu or cuda.")]
Seed = Annotated[int, typer.Option(min=0, max=2**32, help="The same seed gives the same result.")]


def classify(
    edges: Edges,
    labels: Annotated[Path, typer.Option(help="The known labels: node,label.")],
    out: Annotated[Path, typer.Option(help="Gets node,label,confidence, as .csv, .jsonl or .parquet.")],
    features: Annotated[Path | None, typer.Option(help="Numbers about every node: node,…")] = None,
    model: Annotated[Literal["gcn", "gat"], typer.Option(help="Convolution or attention.")] = "gcn",
    steps: Annotated[int, typer.Option(min=1, help="Steps of training.")] = 200,
    directed: Directed = False,
    bipartite: Bipartite = None,
    device: Device = "cpu",
    seed: Seed = 0,
    user_column: UserColumn = None,
    item_column: ItemColumn = None,
) -> None:
    """Infer a label for every node of a graph from a few known ones."""
    import polars as pl

    from ...storage.files import nodes
    from ...storage.files.columns import Columns

    nodes.check_output(out, (edges, labels, features))
    network, vectors = nodes.read_network(edges, Columns(user_column, item_column), bipartite), None
    if features:
        linked = len(network.names)
        network, vectors = nodes.read_features(features, network)
        if len(lone := network.names[linked:]):
            notes.print(f"Nodes with features but no edges: {len(lone):,}, such as {lone[0]!r}.")
    known = nodes.read_labels(labels, network)

    from ...models.graphnets import classify as classifier  # slow to load, so a bad file is reported first

    training = classifier.Training(model, steps, device, seed)
    with progress_bars() as progress:
        result = classifier.classify(network.edges, known.codes, vectors, directed, training, progress)
    columns = {"node": network.names, "label": known.names[result.labels], "confidence": result.confidence.round(4)}
    nodes.write_nodes(out, pl.DataFrame(columns))
    notes.print(f"Wrote {len(network.names):,} nodes to {out}, from {(known.codes >= 0).sum():,} known labels.")
    if check := result.check:
        notes.print(
            f"On {check.labels:,} held-out labels: {check.accuracy:.1%} right, "
            f"against {check.majority:.1%} for the commonest label."
        )
    else:
        notes.print("There are too few labels to hold any out, so the accuracy is unknown.")
