import numpy as np
import pytest
from harness import Server
from streams import START, ledger_of

from nextedge.models.progress import silent
from nextedge.models.risk.forecast import Forecast
from nextedge.models.state.version import Version
from nextedge.models.training.gate import Verdict
from nextedge.service.engine.recovery import load_version
from nextedge.service.jobs import risk, training
from nextedge.service.jobs.scheduler import training_due
from nextedge.service.settings import Settings
from nextedge.storage.ledger.replay import ledger_in_time_order
from nextedge.storage.log import records
from nextedge.storage.log.locations import open_store

DAY = 86_400


def planted():
    """Events, and the users to ban: every eighth, who alone ends on the item "spam"."""
    random, events = np.random.default_rng(0), []
    for user in range(640):
        times = START + DAY * (random.uniform(0, 30) + random.exponential(0.5, random.geometric(0.2)).cumsum())
        events += [{"user": f"u/{user}", "item": f"i{random.integers(20)}", "timestamp": time} for time in times]
        if user % 8 == 0:
            events[-1]["item"] = "spam"
    events = sorted((event for event in events if event["timestamp"] < START + 30 * DAY), key=lambda e: e["timestamp"])
    return events, [event["user"] for event in events if event["item"] == "spam"]


EVENTS, BANNED = planted()
END = float(EVENTS[-1]["timestamp"])


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("risk") / "store", churn_days=3) as server:
        server.post("/v1/events", EVENTS)
        assert server.post("/v1/labels", [{"user": user, "label": True} for user in BANNED])["accepted"] == len(BANNED)
        assert server.train()["state"] == "succeeded"
        yield server


def visit(server, user, *items):
    server.post("/v1/events", [{"user": user, "item": item, "timestamp": END} for item in items])


def listed(server, **query):
    return [entry["user"] for entry in server.get("/v1/risk", **query)["users"]]


def test_before_training_there_is_a_reason_and_no_score(server):
    assert listed(server) == []
    visit(server, "a", "x")
    reply = server.get("/v1/risk", user="a")
    assert (reply["state_change"], reply["churn"], reply["model"]) == (None, None, None)
    assert "no trained version" in reply["reasons"]["churn"]


def test_a_new_user_who_acts_like_the_banned_ones_tops_the_list_until_reported(trained):
    visit(trained, "suspect", "i1", "spam")
    visit(trained, "regular", "i1", "i2")
    suspect, regular = (trained.get("/v1/risk", user=user) for user in ("suspect", "regular"))
    assert suspect["state_change"] > 0.5 > 0.05 > regular["state_change"]
    assert (suspect["reasons"], suspect["churn_days"], suspect["model"]) == ({}, 3, "v1")
    assert listed(trained, k=1) == ["suspect"]
    trained.post("/v1/labels", {"user": "suspect", "label": 1})
    assert not {"suspect", *BANNED} & set(listed(trained, k=1_000))
    trained.post("/v1/labels", {"user": "suspect", "label": 0})
    assert listed(trained, k=1) == ["suspect"]
    trained.call("DELETE", "/v1/users", user="suspect")
    assert "suspect" not in listed(trained, k=1_000) + listed(trained, k=1_000, by="churn")
    assert trained.get("/v1/risk", user="suspect")["reasons"]["churn"] == "this user has no events"


def test_churn_rises_with_silence_from_the_streams_clock(trained):
    visit(trained, "quiet", "i3", "i4")
    now, later = trained.get("/v1/risk", user="quiet"), trained.get("/v1/risk", user="quiet", at=END + 2.5 * DAY)
    assert now["at"] == END and now["churn"] < 0.35 and later["churn"] > 0.65
    assert now["state_change"] == later["state_change"]


def test_the_list_is_ordered_and_agrees_with_single_answers(trained):
    users = trained.get("/v1/risk", by="churn", k=7)["users"]
    scores = [entry["churn"] for entry in users]
    assert len(users) == 7 and scores == sorted(scores, reverse=True)
    assert scores == pytest.approx([trained.get("/v1/risk", user=entry["user"])["churn"] for entry in users], rel=1e-4)


def test_the_version_carries_held_out_figures_and_outlasts_a_restart(trained):
    figures = trained.get("/v1/models")["versions"][0]["metrics"]["risk"]
    assert figures["state_change"]["auc"] > 0.95 and figures["churn"]["auc"] > 0.7
    before = trained.get("/v1/risk", user="u/1")
    trained.stop()
    trained.start()
    assert trained.get("/v1/risk", user="u/1") == before


@pytest.mark.parametrize(
    ("row", "field"),
    [
        ({"user": "stranger", "label": 1}, "user"),
        ({"user": "u/1", "label": 2}, "label"),
        ({"user": "u/1"}, "label"),
        ({"user": "u/1", "label": 1, "timestamp": START - 1}, "timestamp"),
    ],
)
def test_a_label_that_cannot_be_used_is_refused_by_row_and_field(trained, row, field):
    rows, offset = [{"user": "u/1", "label": 0}, row], trained.get("/v1/status")["offset"]
    refused = trained.http.post("/v1/labels", json=rows)
    assert refused.status_code == 422 and refused.json()["message"].startswith(f"row 1, {field}:")
    assert trained.get("/v1/status")["offset"] == offset
    skipped = trained.post("/v1/labels", rows, on_error="skip")
    assert skipped["accepted"] == 1 and skipped["rejected"] == refused.json()["errors"]


@pytest.mark.parametrize("query", ["k=0", "by=bans", "user=", "user=a&by=churn", "at=soon", "usr=a"])
def test_a_bad_question_is_refused(trained, query):
    assert trained.http.get(f"/v1/risk?{query}").status_code == 422


def test_later_labels_go_live_even_if_the_gate_rejects_the_run(tmp_path, monkeypatch):
    store, settings = open_store(str(tmp_path / "store")), Settings(churn_days=3)
    users, items, times = zip(*(event.values() for event in EVENTS), strict=True)
    store.append(records.encode(records.Events(list(users), list(items), np.array(times))))

    def run(passed):
        monkeypatch.setattr(training, "train", lambda *_, **__: Verdict(Version(), passed, "judged", {}))
        job, ledger = training.run_training(store, settings, silent), ledger_in_time_order(store)
        assert not training_due(ledger.backlog, settings, 1e11)
        return job.state, ledger.version, set(Forecast.of(load_version(store, ledger.version)).heads)

    assert run(True) == ("succeeded", "v1", {"churn"})
    assert run(False) == ("rejected", "v1", {"churn"})
    store.append(records.encode(records.Labels(BANNED, [END] * len(BANNED), [1] * len(BANNED))))
    assert training_due(ledger_in_time_order(store).backlog, settings, 1e11)
    assert run(False) == ("succeeded", "v4", {"churn", "state_change"})
    store.close()


def test_a_failure_to_fit_costs_only_the_scores(monkeypatch):
    def exhausted(*_):
        raise MemoryError

    monkeypatch.setattr(risk, "fit_forecast", exhausted)
    verdict = risk.with_forecast(Verdict(Version(), True, "judged", {"mrr": 1}), ledger_of([0], [0]).graph, DAY)
    assert verdict.passed and verdict.metrics["mrr"] == 1
    assert "MemoryError" in Forecast.of(verdict.version).reasons["churn"]
