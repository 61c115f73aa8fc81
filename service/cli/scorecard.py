"""Showing an evaluation, as tables or as a plot."""

from pathlib import Path
from typing import Any

from rich import box
from rich.table import Table
lazy from matplotlib.figure import Figure

from ...storage.system.atomic import replacing
from .console import out

_TIMES = {"at_event": "Asked at the event's time", "after_previous": "Asked just after the user's previous event"}
_SPLITS = {
    "repeat": "Repeat",
    "first_time": "First time",
    "new_user": "New user",
    "cold_item": "Cold item",
    "basket_first": "Basket's first",
}
_MODELS = {
    "full": "Full model",
    "no_embeddings": "No embeddings",
    "jodie": "JODIE alone",
    "ctdne": "CTDNE alone",
    "cooccurrence": "Co-occurrence",
}


def _name(model: str) -> str:
    return _MODELS.get(model, model.capitalize())


def _cell(figures: dict[str, Any], metric: str, margin: bool = True) -> str:
    if figures[metric] is None:
        return "-"
    low, high = figures[f"{metric}_interval"]
    return f"{figures[metric]:.3f}" + (f" ±{(high - low) / 2:.3f}" if margin else "")


def _table(title: str, *columns: str) -> Table:
    table = Table("Model", title=title, title_justify="left", box=box.SIMPLE_HEAD)
    for column in columns:
        table.add_column(column, justify="right")
    return table


def _print_heading(report: dict[str, Any]) -> None:
    out.print(f"Trained on {report['trained_on']:,} events, tested on {report['tested_on']:,}. ± is a 95% interval.\n")


def print_figures(report: dict[str, Any]) -> None:
    """Those of a paper's protocol, where recall is called the hit rate."""
    _print_heading(report)
    table = _table("", f"HR@{report['k']}", f"NDCG@{report['k']}", f"MRR@{report['depth']}")
    table.add_row(_name("full"), *(_cell(report, metric) for metric in ("recall", "ndcg", "mrr")))
    out.print(table, soft_wrap=False)


def print_tables(report: dict[str, Any]) -> None:
    k = report["k"]
    _print_heading(report)
    for when, models in report["results"].items():
        overall = _table(_TIMES[when], "MRR@100", f"Recall@{k}", f"NDCG@{k}", "Coverage")
        events = {split: models["full"][split]["events"] for split in ("all", "liked", *_SPLITS)}
        shown = _SPLITS | ({"liked": "Liked"} if events["liked"] < events["all"] else {})
        counts = (f"{label}\n{events[split]:,}" for split, label in shown.items())
        by_split = _table("MRR@100 by kind of event, and how many there are", *counts)
        for model, splits in models.items():
            cells = (_cell(splits["all"], metric) for metric in ("mrr", "recall", "ndcg"))
            overall.add_row(_name(model), *cells, f"{splits['coverage']:.1%}")
            by_split.add_row(_name(model), *(_cell(splits[split], "mrr") for split in shown))
        out.print(overall, by_split, soft_wrap=False)


def save_plot(report: dict[str, Any], path: Path) -> None:
    figure = Figure((12, 6.5), layout="constrained")
    splits = {"all": "All events", "repeat": "Repeat pairs", "first_time": "First-time pairs"}
    for row, (when, models) in zip(figure.subfigures(2, squeeze=False).flat, report["results"].items(), strict=True):
        row.suptitle(_TIMES[when], x=0.01, ha="left", weight="bold")
        for axes, (split, label) in zip(row.subplots(1, 3, sharey=True), splits.items(), strict=True):
            for place, model in enumerate(reversed(models)):
                if (figures := models[model][split])["events"]:
                    axes.barh(place, figures["mrr"], color="#2563eb" if model == "full" else "#a3aebf")
                    axes.plot(figures["mrr_interval"], [place, place], color="#111827")
            axes.set_yticks(range(len(models)), [_name(model) for model in reversed(models)])
            axes.set_xlabel(f"MRR@100: {label.lower()} ({models['full'][split]['events']:,})")
            axes.spines[["top", "right"]].set_visible(False)
    with replacing(path) as scratch:
        figure.savefig(scratch, format=path.suffix[1:].lower(), dpi=130)
