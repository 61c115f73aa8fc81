import csv
import json
from contextlib import closing

import networkx as nx
import numpy as np
import polars as pl
import pytest
from event_files import features_of, frame_of
from harness import Server, run
from streams import START

from nextedge.service.jobs.exporting import export_events, export_graph
from nextedge.storage.errors import InputError
from nextedge.storage.files.events import read_events
from nextedge.storage.log import records
from nextedge.storage.log.locations import open_store

PLAIN = ["a/b", "a:b", " a b ", "靴", "A", "a", "007", "7", "9007199254740993", "NA", "null", "#x", "<script>&"]
NAMES = [*PLAIN, 'x"; --,', "two\nlines", "=1+1", "'=1+1", "'", "-5", "@a", " +1", "\tx"]
EVENTS = [
    {"user": name, "item": name, "timestamp": START + n / 3, "type": name.strip() if n % 2 else None}
    | {"value": -n / 4 if n % 3 else None, "label": n % 2 if n % 5 else None, "features": [n, -0.25]}
    for n, name in enumerate(NAMES)
]


@pytest.fixture(scope="module")
def live(tmp_path_factory):
    """No compaction runs, so the erased user is still in the log."""
    with Server(tmp_path_factory.mktemp("export"), features=2, run_jobs="false") as server:
        server.post("/v1/events", [{**EVENTS[0], "user": "visitor"}, *EVENTS[:0:-1]])
        server.post("/v1/events", [{"user": name, "item": "a"} for name in ("erased", "erased too")])
        server.post("/v1/users/merge", {"visitor": "visitor", "user": NAMES[0]})
        server.post("/v1/users/merge", {"visitor": "erased too", "user": "erased"})
        server.call("DELETE", "/v1/users", user="erased")
        server.call("DELETE", "/v1/items", item="A")
        yield server


@pytest.fixture
def store(live):
    with closing(open_store(str(live.store))) as opened:
        yield opened


def rows_of(path):
    file = read_events(path)
    rows = zip(frame_of(file).drop("id", "order").to_dicts(), features_of(file).tolist(), strict=True)
    return [row | {"features": features} for row, features in rows]


@pytest.mark.parametrize("ending", ["parquet", "jsonl", "csv"])
def test_every_format_reads_back_as_the_events_that_were_sent(store, tmp_path, ending):
    assert export_events(store, tmp_path / f"events.{ending}", 0, float("inf")) == len(EVENTS)
    assert rows_of(tmp_path / f"events.{ending}") == EVENTS


def test_the_commands_round_trip_through_a_second_store_in_any_locale(live, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("LC_ALL", "C")
    run("export", "--out", "first.csv", store=live.store)
    run("import", "first.csv", store="second")
    assert run("export", store="second").stdout == f"Wrote {len(EVENTS)} events to events.parquet.\n"
    assert rows_of("events.parquet") == EVENTS


def test_no_text_in_a_csv_file_starts_a_formula(store, tmp_path):
    export_events(store, tmp_path / "events.csv", 0, float("inf"))
    with (tmp_path / "events.csv").open(encoding="utf-8", newline="") as file:
        texts = [row[column] for row in csv.reader(file) for column in (0, 1, 3)]
    assert "'=1+1" in texts
    assert not [text for text in texts if text.lstrip(" ").startswith(tuple("=+-@\t"))]


def test_the_graph_of_a_window_opens_in_networkx(live, store, tmp_path):
    window = "--since", "2023-11-14T22:13:21Z", "--until", START + 4
    run("export", "graph", "--out", tmp_path / "graph.graphml", *window, store=live.store)
    export_graph(store, tmp_path / "graph.json", START + 1, START + 4)
    linked = nx.node_link_graph(json.loads((tmp_path / "graph.json").read_text()), edges="edges")
    expected = [(f"user:{e['user']}", f"item:{e['item']}", e["timestamp"]) for e in EVENTS[3:13] if e["item"] != "A"]
    for graph in nx.read_graphml(tmp_path / "graph.graphml"), linked:
        assert list(graph.edges(data="timestamp")) == expected
        assert graph.nodes["item:靴"] == {"kind": "item", "name": "靴", "bipartite": 1}


def test_exported_vectors_are_those_that_are_served(live, tmp_path):
    assert (
        "nextedge train"
        in run("export", "embeddings", "--out", tmp_path / "v.txt", check=False, store=live.store).stderr
    )
    run("export", "embeddings", "--dynamic", "--out", tmp_path / "v.parquet", store=live.store)
    rows = pl.read_parquet(tmp_path / "v.parquet").rows()
    assert {row[:2] for row in rows} == {(kind, name) for kind in ("user", "item") for name in NAMES} - {("item", "A")}
    # The server's own state is in order of arrival until it is rebuilt.
    live.call("PUT", "/v1/event-types", {"types": {"unused": "context"}})
    for kind, name, vector in rows:
        assert vector == pytest.approx(live.get("/v1/embeddings", **{kind: name})["dynamic"], abs=1e-6)


def test_static_vectors_are_written_as_word2vec_text_without_erased_users(trained_store, tmp_path):
    with closing(open_store(str(trained_store))) as store:
        store.append(records.encode(records.Erase(START * 2.0, "customer-1")))
    run("export", "embeddings", "--out", tmp_path / "v.txt", store=trained_store)
    head, *lines = (line.split() for line in (tmp_path / "v.txt").read_text().splitlines())
    assert head == [str(len(lines)), str(len(lines[0]) - 1)]
    assert {"user:customer-1", "user:customer-2", "item:alder-tent"} - {line[0] for line in lines} == {
        "user:customer-1"
    }


def test_an_empty_window_gives_an_empty_file_and_a_refusal_gives_none(store, tmp_path):
    assert export_events(store, tmp_path / "none.parquet", 0, 1) == len(pl.read_parquet(tmp_path / "none.parquet")) == 0
    assert export_events(store, tmp_path / "none.csv", 0, 1) == export_graph(store, tmp_path / "none.json", 0, 1) == 0
    with pytest.raises(InputError, match=r"must end in \.parquet"):
        export_events(store, tmp_path / "events.xlsx", 0, 1)
    assert "no store" in run("export", "--out", tmp_path / "e.csv", check=False, store=tmp_path / "typo").stderr
    assert sorted(path.stem for path in tmp_path.iterdir()) == ["none"] * 3


@pytest.mark.parametrize(
    ("export", "name", "user"), [(export_events, "e.csv", "a\rb"), (export_graph, "g.graphml", "\0")]
)
def test_an_id_that_the_format_would_change_is_refused(tmp_path, export, name, user):
    with closing(open_store(str(tmp_path / "store"))) as store:
        store.append(records.encode(records.Events([user], ["i"], np.ones(1))))
        with pytest.raises(InputError, match=r"write \."):
            export(store, tmp_path / name, 0, 1)
