"""The papers' protocols, through the command. `tests/service/jobs/test_training.py` has the stream's."""

import json

import pytest
from harness import run
from streams import write_csv


@pytest.fixture
def rings(tmp_path):
    """Each session walks five steps round a ring of items. Those of the test take other steps."""
    events = [
        {"user": session, "item": (session + step * way) % 40, "timestamp": 5 * session + step, "split": split}
        for session, (way, split) in enumerate([(1, "train")] * 100 + [(-7, "test")] * 20)
        for step in range(5)
    ]
    return write_csv(tmp_path / "rings.csv", events)


def test_sessions_are_split_by_their_column_and_nothing_is_learned_from_the_test(rings):
    report = json.loads(run("evaluate", rings, "--protocol", "sessions", "--json").stdout)
    assert (report["trained_on"], report["tested_on"], report["k"], report["depth"]) == (500, 80, 20, 20)
    assert report["mrr"] < 0.2


def test_leave_one_out_finds_the_next_step(rings):
    table = run("evaluate", rings, "--protocol", "leave-one-out", "-k", 1).stdout
    assert "Trained on 360 events, tested on 120" in table and "HR@1" in table
    assert float(table.partition("Full model")[2].split()[0]) > 0.4  # chance is 0.03


def test_what_a_protocol_cannot_use_is_refused(rings, tmp_path):
    assert (
        "--store: it does not go with"
        in run("evaluate", rings, "--protocol", "tgb", "--store", "x", check=False).stderr
    )
    rings.write_text(rings.read_text().replace("test", "held"))
    assert "no event has the value 'test'" in run("evaluate", rings, "--protocol", "sessions", check=False).stderr
    singles = write_csv(tmp_path / "singles.csv", [{"user": n, "item": n, "timestamp": n} for n in range(200)])
    assert (
        "no event of this file to test" in run("evaluate", singles, "--protocol", "leave-one-out", check=False).stderr
    )
