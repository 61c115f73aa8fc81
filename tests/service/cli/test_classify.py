import csv
from itertools import combinations
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from typer.testing import CliRunner

from nextedge.service.cli import app
from nextedge.storage.errors import InputError
from nextedge.storage.files.vectors import write_vectors

LEFT, RIGHT = ["007", "a/b", "NA", "=1+1"], ["7", "靴", "null", "-3"]
EDGES = "source,target\nNA,null\n" + "".join(f"{a},{b}\n" for side in (LEFT, RIGHT) for a, b in combinations(side, 2))
LABELS = "node,label\n007,left\n7,right\nNA,\n"
FEATURES = "node,age\n" + "".join(f"{node},{60 if node in LEFT else 20}\n" for node in RIGHT + LEFT)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def classify(*options, edges=EDGES, labels=LABELS, features=None, out="out.parquet"):
    for name, text in ("edges.csv", edges), ("labels.csv", labels), ("features.csv", features or ""):
        Path(name).write_text(text, encoding="utf-8")
    options += ("--features", "features.csv") if features else ()
    arguments = ["classify", "edges.csv", "--labels", "labels.csv", "--out", out, "--steps", "40", *options]
    assert CliRunner().invoke(app, arguments, catch_exceptions=False).exit_code == 0


def written():
    return dict(pl.read_parquet("out.parquet").select("node", "label").rows())


def test_each_clique_takes_its_label_and_ids_stay_as_written():
    classify()
    assert written() == dict.fromkeys(LEFT, "left") | dict.fromkeys(RIGHT, "right")


def test_a_node_with_no_edges_is_labelled_from_its_features():
    classify("--model", "gat", features=FEATURES + "old,61\nyoung,19\n")
    assert (written()["old"], written()["young"]) == ("left", "right")


def test_csv_output_holds_no_formula():
    classify(out="out.csv")
    header, *rows = csv.reader(Path("out.csv").read_text(encoding="utf-8").splitlines())
    assert header == ["node", "label", "confidence"]
    assert {"'=1+1", "-3", "007"} < {row[0] for row in rows}


def test_users_and_items_can_share_ids():
    classify("--bipartite", edges="user,item\n1,2\n2,1\n", labels="node,label\nuser:1,a\nuser:2,b\n")
    assert written() == {"user:1": "a", "item:2": "a", "user:2": "b", "item:1": "b"}


def test_vectors_from_embed_serve_as_features():
    vectors = np.array([[1, 0], [0, 1], [0, 1], [1, 0], [0, 1]], np.float32)
    write_vectors(Path("vectors.parquet"), ["1", "2", "1", "2", "3"], vectors, ["user"] * 2 + ["item"] * 3)
    files = {"edges": "user,item\n1,2\n2,1\n", "labels": "node,label\nuser:1,a\nuser:2,b\n"}
    classify("--bipartite", "--features", "vectors.parquet", **files)
    assert written()["item:3"] == "b"


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"labels": LABELS + "nobody,left\n"}, "line 5: node is not in the graph: 'nobody'"),
        ({"labels": LABELS + "007,right\n"}, "line 2: node has two different labels"),
        ({"labels": LABELS + "a/b,Left\n"}, "line 5: label is spelled another way in other rows: 'Left'"),
        ({"labels": "node,label\nNA,left\n"}, "from 2 to 256 different labels"),
        ({"labels": "NA,left\nnull,right\n"}, "needs a header with the columns node,label"),
        ({"features": "node,age\nNA,1\n"}, "no row for node"),
        ({"features": FEATURES + "x,old\n"}, "line 10: age must be a plain number"),
        ({"features": FEATURES + "x,inf\n"}, "line 10: age must be within"),
        ({"features": FEATURES + "NA,3\n"}, "node has two different rows"),
        ({"edges": "user,item\n1,2\n2,1\n"}, "--no-bipartite"),
        ({"out": "labels.csv"}, "also an input"),
        ({"out": "missing/out.csv"}, "no folder missing"),
    ],
)
def test_a_bad_file_is_explained_and_nothing_is_written(files, message):
    with pytest.raises(InputError, match=message):
        classify(**files)
    assert not Path("out.parquet").exists()
