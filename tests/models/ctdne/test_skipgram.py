import numpy as np
import pytest

from nextedge.models.ctdne.sampling import random_stream
from nextedge.models.ctdne.skipgram import RATE, Embedding, noise_table, train, zero_rows
from nextedge.models.ctdne.walks import Walks


def random_embedding(nodes, dimensions):
    embedding = Embedding(zero_rows(nodes, dimensions), zero_rows(nodes, dimensions))
    for rows, values in zip(embedding, np.random.default_rng(0).normal(0, 0.3, (2, nodes, dimensions)), strict=True):
        rows[:, :dimensions] = values
    return embedding


@pytest.mark.parametrize("dimensions", [5, 64, 130])
def test_steps_follow_the_gradient(dimensions):
    """The walk has a single node, so the negatives are known."""
    embedding = random_embedding(2, dimensions)
    vectors, contexts = (rows.astype(np.float64) for rows in embedding)
    for neighbours in (1, 2, 1):
        sigmoid = 1 / (1 + np.exp(-vectors[1] @ contexts[1]))
        step = neighbours * RATE * 0.5 * (1 - sigmoid - 3 * sigmoid)
        vectors[1], contexts[1] = vectors[1] + step * contexts[1], contexts[1] + step * vectors[1]

    train(embedding, Walks(np.int32([1, 1, 1]), np.int32([0, 3]), 2), 1, 3, (0.5, 1.0), random_stream(0))

    np.testing.assert_allclose(embedding, [vectors, contexts], atol=1e-5)


def test_scores_converge_to_shifted_pointwise_mutual_information():
    """The optimum of the objective (Levy and Goldberg 2014), on walks of two equally common nodes."""
    shares = np.array([[6, 3, 1], [3, 2, 5], [1, 5, 4]]) / 30
    pairs = np.random.default_rng(0).choice(9, 200_000, p=shares.ravel())
    tokens = np.column_stack(np.divmod(pairs, 3)).ravel().astype(np.int32)
    embedding = random_embedding(3, 8)

    train(embedding, Walks(tokens, np.arange(0, 400_001, 2, np.int32), 0), 5, 2, (0.5, 1.0), random_stream(0))

    np.testing.assert_allclose(embedding.vectors @ embedding.contexts.T, np.log(shares * 9 / 2), atol=0.15)


def test_negatives_follow_counts_to_the_power_three_quarters():
    table = noise_table(np.repeat(np.int32([7, 2, 4]), [1, 16, 81]))
    assert np.bincount(table).tolist() == [0, 0, 8, 0, 27, 0, 0, 1]
