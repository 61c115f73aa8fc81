from pathlib import Path

import polars as pl
import pytest
from typer.testing import CliRunner

from nextedge.service.cli import app
from nextedge.storage.errors import InputError

HEADER = "node,timestamp,state\n"
DAY, NEW_YEAR = 86_400, 1_704_067_200


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def spread(states, *options):
    """On a line of thirty nodes."""
    Path("edges.csv").write_text("source,target\n" + "".join(f"{node},{node + 1}\n" for node in range(29)))
    Path("states.csv").write_text(HEADER + states)
    arguments = ["spread", "edges.csv", "--states", "states.csv", "--out", "out.parquet", "--horizon", "3", *options]
    assert CliRunner().invoke(app, arguments, catch_exceptions=False).exit_code == 0
    return pl.read_parquet("out.parquet")


def test_a_rumour_that_moves_a_node_a_day_is_filled_in_forecast_and_drawn():
    rows = [(node, day) for day in range(20) for node in range(30) if node != 10 or day not in (3, 15)]
    states = "".join(f"{node},2024-01-{day + 1:02},{'$heard^$' if node <= day else 'not'}\n" for node, day in rows)
    table = spread(states, "--plot", "curve.svg")
    assert table.filter(source="filled").select("node", "timestamp", "state").rows() == [
        ("10", NEW_YEAR + 3 * DAY, "not"),
        ("10", NEW_YEAR + 15 * DAY, "$heard^$"),
    ]
    last = table.filter(timestamp=NEW_YEAR + 22 * DAY, source="forecast", state="$heard^$")
    assert set(last["node"]) == {str(node) for node in range(23)}
    assert "$heard^$" in Path("curve.svg").read_text()


def test_a_list_of_changes_is_carried_forward():
    table = spread(
        "".join(f"{node},{10 * node + node % 3},on\n" for node in range(20)), "--changes-from=off", "--step=10"
    )
    assert table.filter(state="on").group_by("timestamp").len().sort("timestamp")["len"].to_list() == list(range(1, 24))


@pytest.mark.parametrize(
    ("states", "options", "message"),
    [
        ("0,0,S\n99,1,I\n", (), "line 3: node is not in the graph: '99'"),
        ("0,0,S\n0,0,I\n", (), "two different states at one time"),
        ("0,0,S\n0,1,S\n", (), "from 2 to 16 different states"),
        ("0,0,S\n1,0,I\n", (), "single step"),
        ("0,0,S\n0,1,I\n", (), "--changes-from"),
        ("0,0,S\n0,2,S\n0,5,I\n", (), "--step"),
        ("0,0,S\n0,1,S\n0,2,I\n", ("--step", "nan"), "positive"),
        ("0,0,S\n0,1,S\n0,2,I\n", ("--step", "1e-9"), "too many"),
        ("0,0,S\n0,1,S\n0,2,I\n", ("--plot", "curve.doc"), ".png"),
        ("0,0,S\n0,1,S\n0,2,I\n", ("--device", "abacus"), "device"),
    ],
)
def test_bad_input_is_explained_and_nothing_is_written(states, options, message):
    with pytest.raises(InputError, match=message):
        spread(states, *options)
    assert not Path("out.parquet").exists()
