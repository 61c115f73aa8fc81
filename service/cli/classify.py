"""`nextedge classify`: label a few nodes of a graph, and infer the rest."""

from pathlib import Path
from typing import Annotated, Any, Literal

import typer
lazy import polars as pl

from ...storage.errors import InputError
from ...storage.files.columns import Columns
from ...storage.files.destinations import TABLES, check_destination
from .columns import ItemColumn, UserColumn
from .console import notes, progress_bars
from .options import Bipartite, Device, Directed, Seed, StoreOption
from .stores import run_job
lazy from ...models.graphnets.nodes.assignments import HoldoutScore
lazy from ...models.graphnets.nodes.classify import ClassifierOptions
lazy from ...models.graphnets.nodes.classify import classify as classify_nodes
lazy from ...storage.files import nodes
lazy from ...storage.files.edges import read_network
lazy from ...storage.files.writers import write_nodes
lazy from ..jobs.classification import run_classification
lazy from ..settings import load_settings

_LABELS = "The known labels: node,label. For a store: item,label or user,label, and by default its categories."


def classify(
    edges: Annotated[Path | None, typer.Argument(help="The graph: source,target. By default, a store's.")] = None,
    labels: Annotated[Path | None, typer.Option(help=_LABELS)] = None,
    out: Annotated[Path | None, typer.Option(help="Gets node,label,confidence, as .csv, .jsonl or .parquet.")] = None,
    store: StoreOption = None,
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
    """Infer a label for every node of a graph, or every item or user of a store, from a few known ones."""
    training = {"model": model, "steps": steps, "device": device, "seed": seed}
    if out:
        check_destination(out, TABLES, (edges, labels, features))
    if edges is None:
        if features or directed or bipartite is not None or user_column or item_column:
            raise InputError("--features, --directed, --bipartite and the column options need an edge list")
        _classify_store(store, labels, out, training)
    elif store:
        raise InputError("give an edge list or --store, not both")
    elif labels is None or out is None:
        raise InputError("an edge list needs --labels and --out")
    else:
        _classify_file(edges, labels, features, out, Columns(user_column, item_column), directed, bipartite, training)


def _classify_file(
    edges: Path,
    labels: Path,
    features: Path | None,
    out: Path,
    columns: Columns,
    directed: bool,
    bipartite: bool | None,
    training: dict[str, Any],
) -> None:
    network, vectors = read_network(edges, columns, bipartite), None
    if features:
        linked = len(network.names)
        network, vectors = nodes.read_features(features, network)
        if len(lone := network.names[linked:]):
            notes.print(f"Nodes with features but no edges: {len(lone):,}, such as {lone[0]!r}.")
    known = nodes.read_labels(labels, network)

    with progress_bars() as progress:
        result = classify_nodes(network.edges, known.codes, vectors, directed, ClassifierOptions(**training), progress)
    table = {"node": network.names, "label": known.names[result.labels], "confidence": result.confidence.round(4)}
    write_nodes(out, pl.DataFrame(table))
    notes.print(f"Wrote {len(network.names):,} nodes to {out}, from {(known.codes >= 0).sum():,} known labels.")
    _report(result.check)


def _classify_store(location: str | None, labels: Path | None, out: Path | None, training: dict[str, Any]) -> None:
    options = ClassifierOptions(**training)
    kind, table, known, check = run_job(
        load_settings(store=location), lambda store, progress: run_classification(store, labels, options, progress)
    )
    if out:
        write_nodes(out, table)
    notes.print(f"Classified {len(table):,} {kind}s from {known:,} known labels. /v1/classes serves them.")
    _report(check)


def _report(check: HoldoutScore | None) -> None:
    if check:
        notes.print(
            f"On {check.labels:,} held-out labels: {check.accuracy:.1%} right, "
            f"against {check.majority:.1%} for the commonest label."
        )
    else:
        notes.print("There are too few labels to hold any out, so the accuracy is unknown.")
