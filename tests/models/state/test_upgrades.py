import json

import numpy as np
from streams import ledger_of

from nextedge.models.jodie.cells import context_length, initial_weights
from nextedge.models.jodie.window import TrainingWindow
from nextedge.models.ranking.pipeline import Ranker
from nextedge.models.ranking.query import Query
from nextedge.models.ranking.scorer import ROWS
from nextedge.models.state.state import State
from nextedge.models.state.version import Version


def test_cells_stored_without_gates_give_the_vectors_and_scores_that_they_did():
    random = np.random.default_rng(0)
    ledger = ledger_of(random.integers(5, size=200), random.integers(9, size=200))
    graph, scaling = ledger.graph, initial_weights().scaling * np.float32([[1], [1], [1], [0.05]])
    shapes = {"cells": (192 + context_length(0), 128), "drift": (1, 64), "predictor": (257, 64), "gain": (1, 64)}
    old = {
        name: random.normal(0, 0.3, shape).astype(np.float32) for name, shape in (shapes | {"stay": (5, 64)}).items()
    }
    statics = {
        name: random.normal(0, 0.1, (rows, 64)).astype(np.float32)
        for name, rows in (("users", 6), ("items", 10), ("tuned", 10))
    }
    statics |= {"user_digests": np.sort(graph.users.digests), "item_digests": np.sort(graph.items.digests)}
    statics["neighbours"] = np.zeros((10, 16), np.int32)
    tensors = {
        f"{part}/{name}": each
        for part, group in (("jodie", old | {"scaling": scaling}), ("statics", statics))
        for name, each in group.items()
    }
    facts = np.frombuffer(json.dumps({"types": [""], "until": 0.0}).encode(), np.uint8)
    state = State.of(ledger, Version.from_tensors(tensors | {"facts": facts}))
    state.advance()

    window = TrainingWindow(graph.edges.take(slice(200)), np.ones(1, np.uint8), "cpu")
    window.describe(scaling)
    users, items, tuned = np.zeros((5, 64)), np.zeros((9, 64)), statics["tuned"][state.jodie.vectors.item_rows]
    for user, item, context in zip(window.edges.user, window.edges.item, window.contexts, strict=True):
        outputs = np.tanh(np.concatenate([users[user], items[item], tuned[item], context]) @ old["cells"]).reshape(
            2, 64
        )
        users[user], items[item] = outputs / np.linalg.norm(outputs, axis=1, keepdims=True)
    projected = users[user] * (1 + old["drift"][0] * 0.05 * np.log(100))
    inputs = np.concatenate(
        [projected, items[item], tuned[item], statics["users"][state.jodie.vectors.user_rows[user]], [1]]
    )
    expected = {
        "jodie": (tuned + old["gain"] * items) @ (inputs @ old["predictor"]),
        "jodie_stay": inputs @ old["stay"].ravel()[:257] * (np.arange(9) == item),
        "jodie_user": items @ projected,
        "jodie_last": items @ items[item],
        "static_last": tuned @ tuned[item],
    }

    ranker = Ranker(state)
    found = ranker.featurize(Query(int(user), window.edges.time[-1] + 99))
    np.testing.assert_allclose(state.user_vector(user)[0], np.append(users[user], np.zeros(64)), atol=1e-4)
    assert len(found) == 9
    for name, values in expected.items():
        np.testing.assert_allclose(ranker.buffers.features[ROWS[name], :9], values[found], atol=1e-4, err_msg=name)
