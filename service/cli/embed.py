"""`nextedge embed`: vectors for the nodes of any timestamped edge list."""

from pathlib import Path
from typing import Annotated, Any

import typer

from ...models.ctdne.options import CtdneOptions, Distribution, Mode
from ...storage.errors import InputError
from ...storage.files.destinations import VECTORS, check_destination
from .columns import ItemColumn, TimeColumn, TimeFormat, UserColumn, show_mapping
from .console import notes, progress_bars

_BIPARTITE = "Whether sources and targets are different nodes, even where their IDs are equal."


def _walks(description: str, shown_default: str | bool = True) -> Any:
    return typer.Option(help=description, rich_help_panel="Walks", show_default=shown_default)


def _training(description: str, shown_default: str | bool = True) -> Any:
    return typer.Option(help=description, rich_help_panel="Training", show_default=shown_default)


def embed(
    file: Annotated[Path, typer.Argument(help="An edge list: source, target and time.")],
    out: Annotated[Path, typer.Option(help="Where to write: .parquet, or word2vec text as .txt, .vec or .emb.")],
    bipartite: Annotated[
        bool | None, typer.Option("--bipartite/--no-bipartite", help=_BIPARTITE, show_default="if named user and item")
    ] = None,
    mode: Annotated[Mode, _walks("Walk forward in time (CTDNE), or ignore time.")] = CtdneOptions.mode,
    walk_length: Annotated[int, _walks("The most nodes in a walk.")] = CtdneOptions.walk_length,
    min_walk_length: Annotated[int, _walks("The fewest. Use 2 or 3 for short visits.")] = CtdneOptions.min_walk_length,
    walks_per_node: Annotated[
        int, _walks("The work to do, in full-length walks a node.")
    ] = CtdneOptions.walks_per_node,
    start_edge: Annotated[Distribution, _walks("How first edges favour the latest.")] = CtdneOptions.start_edge,
    next_edge: Annotated[Distribution, _walks("How next edges favour the soonest.")] = CtdneOptions.next_edge,
    time_scale: Annotated[float | None, _walks("Of the exponentials, in seconds.", "a tenth of the span")] = None,
    ties: Annotated[bool, _walks("Let a walk go on along another edge of the same time.")] = CtdneOptions.ties,
    dimensions: Annotated[int, _training("The length of each vector.")] = CtdneOptions.dimensions,
    window: Annotated[int, _training("How far apart two nodes can be and still be paired.")] = CtdneOptions.window,
    negatives: Annotated[int, _training("Random nodes for each pair.")] = CtdneOptions.negatives,
    max_tokens: Annotated[int | None, _training("Cap on walks' total length.", "100 an edge, at least 10M")] = None,
    threads: Annotated[int | None, _training("Only 1 repeats its result exactly.", "all processors")] = None,
    seed: Annotated[int, _training("Seeds the walks and the training.")] = CtdneOptions.seed,
    user_column: UserColumn = None,
    item_column: ItemColumn = None,
    time_column: TimeColumn = None,
    time_format: TimeFormat = None,
) -> None:
    """Write CTDNE or DeepWalk vectors for the nodes of an edge list."""
    from ...models.ctdne import embedding
    from ...models.ctdne.nodes import number_nodes
    from ...storage.files.columns import Columns
    from ...storage.files.edges import read_edges
    from ...storage.files.vectors import check_names, write_vectors

    options = CtdneOptions(
        mode=mode,
        walk_length=walk_length,
        min_walk_length=min_walk_length,
        walks_per_node=walks_per_node,
        start_edge=start_edge,
        next_edge=next_edge,
        time_scale=time_scale,
        ties=ties,
        dimensions=dimensions,
        window=window,
        negatives=negatives,
        max_tokens=max_tokens,
        threads=threads,
        seed=seed,
    )
    check_destination(out, VECTORS, [file])
    columns = Columns(user=user_column, item=item_column, time=time_column, time_format=time_format)
    edges = read_edges(file, columns, timed=mode == "temporal")
    show_mapping(edges.mapping)
    graph = number_nodes(edges.frame, edges.bipartite if bipartite is None else bipartite)
    check_names(out, graph.names)
    nodes, spaces = len(graph.names), "in one node space" if graph.kinds is None else "with users and items apart"
    notes.print(f"{len(graph.times):,} edges between {nodes:,} nodes, {spaces}")

    with progress_bars() as progress:
        vectors, _ = embedding.embed(graph.sources, graph.targets, graph.times, nodes, options, progress=progress)
    _report_unwalked(nodes - int(vectors.any(axis=1).sum()), nodes, options)
    write_vectors(out, graph.names, vectors, graph.kinds)
    notes.print(f"Wrote {nodes:,} vectors of {dimensions} dimensions to {out}")


def _report_unwalked(unwalked: int, nodes: int, options: CtdneOptions) -> None:
    advice = "a lower --min-walk-length or a higher --max-tokens"
    if unwalked == nodes:
        raise InputError(f"found no walk of {options.min_walk_length} nodes or more: try {advice}")
    if unwalked:
        notes.print(f"Zero vectors for {unwalked:,} of {nodes:,} nodes, which were on no walk: {advice} may help")
