"""Exact t-SNE (van der Maaten and Hinton, 2008), for some hundreds of points: its time and memory are quadratic.

Its kernel on the map is squared. The lighter tail keeps the points of a cluster far enough apart to click.
"""

import numpy as np

from ...storage.compute.arrays import Floats

_PERPLEXITY = 30.0
_STEPS, _EXAGGERATED_STEPS, _EXAGGERATION = 250, 60, 6.0
_MOMENTUM = 0.8


def tsne(vectors: Floats) -> Floats:
    """Points [n, 2] within -1 and 1, near each other where the vectors are. The same vectors give the same points."""
    if len(vectors) < 2:
        return np.zeros((len(vectors), 2), np.float32)
    wanted, points = _affinities(vectors), _principal_components(vectors) * np.float32(1e-2)
    velocity, rate = np.zeros_like(points), len(points) / (2 * _EXAGGERATION)
    for step in range(_STEPS):
        nearness = 1 / (1 + _squared_distances(points))
        np.fill_diagonal(nearness, 0)
        kernel = nearness * nearness
        pull = (wanted * (_EXAGGERATION if step < _EXAGGERATED_STEPS else 1) - kernel / kernel.sum()) * nearness
        velocity = _MOMENTUM * velocity + rate * (pull @ points - pull.sum(axis=1, keepdims=True) * points)
        points += velocity
    return _fitted(points)


def _affinities(vectors: Floats) -> Floats:
    """Joint probabilities from one Gaussian for each point, its width bisected until it has the wanted perplexity."""
    distances = _squared_distances(vectors)
    np.fill_diagonal(distances, 1e6)
    distances -= distances.min(axis=1, keepdims=True)
    entropy = np.log(np.clip(len(vectors) / 4, 1, _PERPLEXITY))
    log_precision = np.full((len(vectors), 1), 3, np.float32)
    for halving in range(12):
        energies = np.minimum(distances * np.exp(log_precision), 50)
        totals = (weights := np.exp(-energies)).sum(axis=1, keepdims=True)
        too_wide = np.log(totals) + (weights * energies).sum(axis=1, keepdims=True) / totals > entropy
        log_precision += np.where(too_wide, 4, -4) / 2**halving
    chances: Floats = weights / totals
    return (chances + chances.T) / np.float32(2 * len(vectors))


def _squared_distances(points: Floats) -> Floats:
    lengths = (points * points).sum(axis=1, keepdims=True)
    ones = np.ones_like(lengths)
    distances: Floats = np.hstack([-2 * points, lengths, ones]) @ np.hstack([points, ones, lengths]).T
    return np.maximum(distances, 0, out=distances)


def _principal_components(vectors: Floats) -> Floats:
    centred = vectors - vectors.mean(axis=0)
    return _fitted(centred @ np.linalg.eigh(centred.T @ centred).eigenvectors[:, -2:])


def _fitted(points: Floats) -> Floats:
    centred: Floats = points - (points.min(axis=0) + points.max(axis=0)) / 2
    return centred / np.float32(max(np.abs(centred).max(), 1e-12))
