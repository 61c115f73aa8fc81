"""Sequences and sampling from the untrained version, which needs no torch."""

from collections import Counter

import numpy as np
import pytest
from harness import Server
from streams import START

RING = "abcdefgh"


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    """Each visit goes three steps round a ring. The last user does one thing over and over."""
    visits = [(f"u{user}", RING[(user + step) % len(RING)]) for user in range(80) for step in range(3)]
    visits += [("loyal", "a")] * 30
    with Server(tmp_path_factory.mktemp("sequences")) as server:
        server.post("/v1/events", [{"user": u, "item": i, "timestamp": START + n} for n, (u, i) in enumerate(visits)])
        server.post("/v1/items", [{"item": item, "categories": ["vowel"]} for item in "ae"])
        yield server


def sequence(server, **body):
    return "".join(entry["item"] for entry in server.post("/v1/predict/sequence", body)["items"])


def test_each_item_follows_from_the_one_before(served):
    assert sequence(served, history=["b"], n=4) == "cdef"
    assert sequence(served, user="u1", n=3) == "efg"
    assert sequence(served, user="u1", history=["e"], n=2) == "fg"


def test_the_first_step_is_the_prediction_and_nothing_is_stored(served):
    before = served.get("/v1/predict", user="u1", k=1)
    assert served.post("/v1/predict/sequence", {"user": "u1", "n": 1}) == before | {"method": "ranker"}
    sequence(served, user="u1", n=20)
    assert served.get("/v1/predict", user="u1", k=1) == before


def test_items_are_distinct_unless_asked_otherwise(served):
    assert sorted(sequence(served, user="loyal", n=20)) == list(RING)
    assert sequence(served, user="loyal", n=3, distinct=False) == "aaa"


def test_filters_hold_at_every_step(served):
    assert sequence(served, user="u1", categories=["vowel"]) == "ea"
    assert sorted(sequence(served, user="u1", n=8, exclude_seen=True, exclude=["a"], distinct=False)) == list("efgh")


@pytest.mark.parametrize(
    ("body", "status", "message"),
    [
        ({}, 422, "give a user or a history"),
        ({"user": "u1", "n": 21}, 422, "n: "),
        ({"user": "u1", "k": 3}, 422, "k: "),
        ({"user": "u1", "temperature": 1}, 422, "temperature: "),
        ({"user": "u1", "method": "ggsnn"}, 409, "train --sequence"),
    ],
)
def test_what_cannot_be_answered_says_why(served, body, status, message):
    reply = served.http.post("/v1/predict/sequence", json=body)
    assert reply.status_code == status
    assert message in reply.json()["message"]


def test_an_empty_store_has_an_empty_sequence(server):
    assert sequence(server, user="anybody") == sequence(server, history=["anything"]) == ""


def test_a_seed_repeats_a_sample(served):
    samples = [tuple(served.predict(user="u1", temperature=5, seed=seed)) for seed in (1, 1, 2)]
    assert samples[0] == samples[1] != samples[2]
    assert sorted(samples[0]) == list(RING)
    assert served.predict(user="u1", temperature=0, seed=1) == served.predict(user="u1")


def test_samples_are_drawn_without_replacement_by_tempered_probability(served):
    draws, temperature = 1_500, 2
    scores = {entry["item"]: entry["score"] for entry in served.get("/v1/predict", user="u1")["items"]}
    first = np.array([scores[item] for item in RING]) ** (1 / temperature)
    first /= first.sum()
    second = first * ((first / (1 - first)).sum() - first / (1 - first))
    samples = [served.predict(user="u1", k=2, temperature=temperature, seed=seed) for seed in range(draws)]
    for drawn, expected in zip(map(Counter, zip(*samples, strict=True)), (first, second), strict=True):
        shares = np.array([drawn[item] for item in RING]) / draws
        assert (abs(shares - expected) < 4 * np.sqrt(expected * (1 - expected) / draws)).all()
