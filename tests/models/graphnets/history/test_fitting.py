import numpy as np
import pytest
from streams import ledger_of

from nextedge.models.graphnets.history import encoders
from nextedge.models.graphnets.history.kinds import TrainingConfiguration
from nextedge.models.progress import silent
from nextedge.models.ranking import encoder_model
from nextedge.models.ranking.pipeline import Ranker
from nextedge.models.ranking.query import Query
from nextedge.models.ranking.retrieval import RetrievalSource
from nextedge.models.ranking.scorer import ROWS
from nextedge.models.state.state import State
from nextedge.models.state.version import Version
from nextedge.models.static_embeddings import NEIGHBOURS, no_static_embeddings
from nextedge.models.training.networks import NetworkFitter
from nextedge.storage.ids import digests

RING, LATE = 20, 30


def embedded(items):
    """A version that knows these items, and nothing about them."""
    keys, empty = np.sort(digests([f"i{item}" for item in items])), no_static_embeddings()
    vectors = np.zeros((len(keys) + 1, 64), np.float32)
    neighbours = np.zeros((len(vectors), NEIGHBOURS), np.int32)
    return Version(
        statics=empty._replace(
            item_digests=keys,
            items=vectors,
            tuned=vectors,
            squares=np.ones(len(vectors), np.float32),
            neighbours=neighbours,
        )
    )


def ring(start, length):
    return [(start + step) % RING for step in range(length)]


@pytest.fixture(scope="module")
def ledger():
    """Visits go up a ring. Then come new items, and last a user who is at item 5."""
    visits = [ring(start, 6) for start in range(3 * RING)] + [list(range(RING, RING + LATE)), [3, 4, 5]]
    return ledger_of(*zip(*((user, item) for user, visit in enumerate(visits) for item in visit), strict=True))


@pytest.fixture(scope="module")
def refitted(ledger):
    """Fitted to the ring, then carried over to other rows with no further training, which could mend a mistake."""
    fitter = NetworkFitter(ledger.graph, TrainingConfiguration("attention"), 0, silent)
    fitter.with_encoder(embedded(range(RING)), 18 * RING)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(encoders, "REFRESH", 0)
        return fitter.with_encoder(embedded(range(RING + LATE)), ledger.graph.size)


def encoder_scores(ledger, version, **query):
    state = State.of(ledger, version)
    state.advance()
    ranker = Ranker(state)
    items = ranker.featurize(Query(len(ledger.graph.users) - 1, **query))
    scores = ranker.buffers.features[ROWS["encoder"], : len(items)].tolist()
    return dict(zip(ledger.graph.items.select(items).names, scores, strict=True)), ranker.candidates.sources


@pytest.mark.parametrize("scanned", [0, 10_000])
def test_what_was_learned_follows_the_items_to_their_new_rows(ledger, refitted, scanned, monkeypatch):
    monkeypatch.setattr(encoder_model, "_SCANNED", scanned)
    scores, sources = encoder_scores(ledger, refitted)
    assert max(scores, key=scores.get) == "i6"
    assert np.exp(list(scores.values())).sum() == pytest.approx(1, abs=1e-3)
    assert RetrievalSource.ENCODER in sources


def test_a_score_does_not_depend_on_the_other_candidates(ledger, refitted):
    alone, _ = encoder_scores(ledger, refitted, candidates=np.array([9], np.int32))
    assert alone == pytest.approx({"i9": encoder_scores(ledger, refitted)[0]["i9"]}, abs=1e-4)


def test_without_an_encoder_its_column_is_zero(ledger):
    scores, sources = encoder_scores(ledger, embedded(range(RING)))
    assert set(scores.values()) == {0}
    assert RetrievalSource.ENCODER not in sources


def test_events_past_the_prefix_change_nothing(monkeypatch):
    monkeypatch.setattr(encoders, "FEWEST_STEPS", 5)
    ledgers = (ledger_of([0] * 20, ring(0, 10) + ring(later, 10)) for later in (0, 7))
    fitters = (NetworkFitter(each.graph, TrainingConfiguration("attention"), 0, silent) for each in ledgers)
    np.testing.assert_equal(*(fitter.with_encoder(embedded(range(RING)), 10).extras for fitter in fitters))


def test_networks_that_cannot_be_fitted_are_left_out_and_accounted_for():
    wanted = TrainingConfiguration("ggnn", sequence=True)
    fitter = NetworkFitter(ledger_of(range(RING), range(RING)).graph, wanted, 0, silent)
    version = fitter.with_sequencer(fitter.with_encoder(embedded(range(RING)), RING), RING)
    assert [clause.split(",")[0] for clause in wanted.account(version.extras)] == [
        "no ggnn encoder",
        "no sequence model",
    ]
