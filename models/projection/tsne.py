"""t-SNE (van der Maaten and Hinton, 2008) of some hundreds of vectors."""

import numpy as np
lazy from sklearn.manifold import TSNE

from ...storage.compute.arrays import Floats

_PERPLEXITY, _STEPS = 30.0, 400


def tsne(vectors: Floats) -> Floats:
    """Points [n, 2] within -1 and 1, near each other where the vectors are. The same vectors give the same points."""

    if len(np.unique(vectors, axis=0)) < 2:
        return np.zeros((len(vectors), 2), np.float32)
    perplexity = min(len(vectors) / 4, _PERPLEXITY)
    points = TSNE(perplexity=perplexity, max_iter=_STEPS, random_state=0).fit_transform(vectors)
    centred: Floats = points - (points.min(axis=0) + points.max(axis=0)) / 2
    return centred / np.abs(centred).max()
