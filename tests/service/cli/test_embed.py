import subprocess
import sys
from pathlib import Path

import numpy as np
import polars as pl
import pytest

QUICK = "--dimensions", "8", "--min-walk-length", "2", "--threads", "1"
ODD_IDS = ["a b", "靴", "007", "7", "NA", "a:b"]


@pytest.fixture
def embed(tmp_path):
    def run(text, *arguments):
        (tmp_path / "edges.txt").write_text(text, encoding="utf-8")
        command = [Path(sys.executable).with_name("nextedge"), "embed", "edges.txt", *QUICK, *arguments]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=300)

    return run


def test_a_headerless_edge_list_gives_vectors_that_show_its_communities(embed, tmp_path):
    pairs = np.random.default_rng(0).integers(10, size=(600, 2))
    result = embed("".join(f"n{t % 2}{a} n{t % 2}{b} {t}\n" for t, (a, b) in enumerate(pairs)), "--out", "v.parquet")

    assert result.returncode == 0, result.stderr
    assert "100%" in result.stderr
    frame = pl.read_parquet(tmp_path / "v.parquet")
    assert frame.schema == {"id": pl.String, "vector": pl.Array(pl.Float32, 8)}
    vectors, groups = frame["vector"].to_numpy(), frame["id"].str.head(2).to_numpy()
    distances, together = np.linalg.norm(vectors[:, None] - vectors, axis=2), groups[:, None] == groups
    assert distances[together].max() < distances[~together].min()


def test_users_and_items_stay_apart_and_ids_stay_unchanged(embed, tmp_path):
    embed("user,item,time\n" + "".join(f"{name},{name},1\n" for name in ODD_IDS), "--out", "v.parquet")
    rows = pl.read_parquet(tmp_path / "v.parquet").select("kind", "id").rows()
    assert sorted(rows) == sorted((kind, name) for kind in ("user", "item") for name in ODD_IDS)


def test_word2vec_text_holds_the_same_numbers_as_parquet(embed, tmp_path):
    for name in ("v.parquet", "v.vec"):
        embed(
            "a,b,c\n1,1,5\n1,靴,6\n",
            "--out",
            name,
            "--bipartite",
            *("--user-column=a", "--item-column=b"),
            "--time-column=c",
        )
    header, *lines = (line.split(" ") for line in (tmp_path / "v.vec").read_text(encoding="utf-8").splitlines())
    assert header == ["3", "8"]
    assert [line[0] for line in lines] == ["user:1", "item:1", "item:靴"]
    numbers = np.float32([line[1:] for line in lines])
    assert np.array_equal(numbers, pl.read_parquet(tmp_path / "v.parquet")["vector"].to_numpy())


def test_deepwalk_needs_no_times_and_unwalked_nodes_are_counted(embed, tmp_path):
    result = embed("source,target\na,b\nc,c\n", "--out", "v.parquet", "--mode", "deepwalk")
    assert "1 of 3 nodes" in result.stderr
    assert pl.read_parquet(tmp_path / "v.parquet")["vector"].to_numpy().any(axis=1).tolist() == [True, True, False]


@pytest.mark.parametrize(
    ("rows", "arguments", "message"),
    [
        ("a b,c,1\n", ["--out", "v.vec"], "'a b' has white space"),
        ("a,b,1\n", ["--out", "v.csv"], ".parquet"),
        ("a,b,1\n", ["--out", "missing/v.vec"], "no folder missing"),
        ("a,b,1\n", ["--out", "edges.txt"], "overwrite"),
        ("a,b,1\n", ["--out", "v.vec", "--window", "0"], "window must be"),
        ("a,b,1\n", ["--out", "v.vec", "--min-walk-length", "3"], "no walk of 3 nodes"),
        ("a,b,1\na,c,soon\n", ["--out", "v.vec"], "line 3"),
    ],
)
def test_bad_input_is_one_line_and_writes_nothing(embed, tmp_path, rows, arguments, message):
    result = embed("source,target,time\n" + rows, *arguments)
    last = result.stderr.splitlines()[-1]
    assert result.returncode == 1
    assert last.startswith("error: ")
    assert message in last
    assert [path.name for path in tmp_path.iterdir()] == ["edges.txt"]
