"""A version with an encoder and a GGS-NN, from the command line to the server."""

import json
from pathlib import Path

import pytest
from harness import Server, run
from streams import START, write_csv

RING = 150


def item(place):
    return f"i{place % RING}"


def ring_events(visits):
    """Each visit goes up a ring of items, seven at a time."""
    places = [(visit, 11 * visit + 7 * step) for visit in range(visits) for step in range(6)]
    return [{"user": f"u{v}", "item": item(at), "timestamp": START + 20 * n} for n, (v, at) in enumerate(places)]


def has_torch(server):
    return "libtorch" in Path(f"/proc/{server.process.pid}/maps").read_text()


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    """The server is started on an untrained store, which is then trained beside it."""
    folder = tmp_path_factory.mktemp("networks")
    with Server(folder / "store") as server:
        server.post("/v1/events", ring_events(300))
        server.post("/v1/predict/sequence", {"user": "u0"})
        server.had_torch = has_torch(server)
        server.report = run("train", "--encoder", "ggnn", "--sequence", store=server.store).stdout
        server.has_torch = has_torch(server)
        yield server


def sequence(server, **body):
    return [entry["item"] for entry in server.post("/v1/predict/sequence", body)["items"]]


def test_torch_is_loaded_only_once_a_version_needs_it_and_before_any_request(served):
    assert (served.had_torch, served.has_torch) == (False, True)
    assert "with the ggnn encoder; with the sequence model" in served.report


@pytest.mark.parametrize("who", [{"user": "u0"}, {"history": [item(28), "unheard-of", item(35)]}])
def test_the_encoder_proposes_and_scores(served, who):
    items = served.post("/v1/predict", {**who, "k": RING, "explain": True})["items"]
    assert items[0]["item"] == item(42)
    assert items[0]["explanation"]["signals"]["encoder"] > 0
    assert "encoder" in {entry["source"] for entry in items}


@pytest.mark.parametrize("method", ["ranker", "ggsnn"])
def test_both_methods_continue_the_ring_and_obey_filters(served, method):
    assert sequence(served, history=[item(0), item(7)], n=3, method=method) == [item(14), item(21), item(28)]
    assert item(42) not in sequence(served, user="u0", n=20, exclude=[item(42)], method=method)
    assert len(set(sequence(served, user="stranger", n=20, method=method))) == 20
    assert sequence(served, user="u0", candidates=[], method=method) == []


def test_the_ranker_goes_on_where_the_ggsnn_knows_no_more_items(served):
    served.post("/v1/items", {"item": "new"})
    assert sequence(served, user="u0", candidates=["new", item(42)], method="ggsnn") == [item(42), "new"]


def test_answers_outlast_a_snapshot_and_a_replay(served):
    def answers():
        steps = served.post("/v1/predict/sequence", {"user": "u5", "method": "ggsnn"})
        return served.post("/v1/predict", {"user": "u5", "k": 40}), steps

    before = answers()
    for snapshot in (True, False):
        served.stop()
        assert (served.store / "snapshot.bin").exists()
        if not snapshot:
            (served.store / "snapshot.bin").unlink()
        served.start()
        assert has_torch(served)
        assert answers() == before
    assert "replaying the log instead" not in served.log


def test_evaluate_takes_an_encoder(tmp_path):
    done = run("evaluate", write_csv(tmp_path / "ring.csv", ring_events(120)), "--json", "--encoder", "relation")
    assert "Encoder" in done.stderr
    assert json.loads(done.stdout)["mrr"] > 0.6


def test_a_wrong_encoder_is_refused_by_name(tmp_path):
    assert "NEXTEDGE_ENCODER" in run("train", check=False, store=tmp_path, encoder="lstm").stderr
