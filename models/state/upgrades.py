"""Turning the tensors of a version stored in an earlier format into today's, which then answer as they did."""

from typing import Any

import numpy as np

from ...storage.artifacts.registry import Tensors
from ..jodie.cells import BIAS
from ..static_embeddings import FIRST_SQUARE

_NUMBERED_FEATURES = """
pair_count pair_seconds pair_events pair_rank pair_period pair_sessions pair_before_last pair_overtaken item_count
item_seconds item_events item_age user_count user_seconds user_gap user_session user_basket user_run last_count
pair_short_term pair_long_term pair_follows pair_nearby pair_hour pair_day user_forward user_backward transition_next
transition_next_but_one transition_previous occurs_after_last occurs_after_near occurs_after_far occurs_before_last
occurs_before_near occurs_before_far heuristic_score pair_seen pair_last pair_in_session pair_value pair_first_type
pair_second_type pair_third_type item_fast item_medium item_slow item_entry item_novel item_repeats item_value
user_repeats user_stays user_popularity last_popularity last_type last_value category_last category_recent jodie
jodie_gap jodie_stay jodie_user jodie_last static_last static_long_term ctdne_user ctdne_last ctdne_recent item_trained
encoder
"""
_OPEN = 100.0  # a gate's bias


def upgrade(groups: dict[str, Tensors], facts: dict[str, Any]) -> None:
    """In place. Format 1 stored the ranker's features by number, and formats 1 and 2 had cells with no gates."""
    if "columns" in groups.get("ranker", ()):
        facts["features"] = {"ranker": np.take(_NUMBERED_FEATURES.split(), groups["ranker"].pop("columns")).tolist()}
    if "item_gate" not in groups["jodie"]:
        groups["jodie"] = _gated(**groups["jodie"])
        statics = groups["statics"]
        statics["tuned"] = _in_second_half(statics["tuned"])
        statics["squares"] = np.full(len(statics["tuned"]), FIRST_SQUARE, np.float32)
        if "terms" in groups:
            groups["terms"]["vectors"] = _in_second_half(groups["terms"]["vectors"])


def _gated(cells: Any, scaling: Any, drift: Any, predictor: Any, gain: Any, stay: Any) -> Tensors:
    """Twice as wide, with the gates open.

    Those cells read an item's dynamic and static vectors apart. So does a cell that reads the key, if dynamic vectors
    fill the first half of the width, static ones the second, and the gain is 1.
    """
    half = gain.shape[1]
    user_cell, item_cell = np.hsplit(_after_user(cells, half), 2)
    user_gate = np.zeros((len(user_cell), 2 * half), np.float32)
    user_gate[4 * half + BIAS] = _OPEN
    predictor = _after_user(predictor, half)
    return {
        "cells": np.hstack([_in_first_half(user_cell), user_gate, _in_first_half(item_cell)]),
        "item_gate": user_gate[4 * half :],
        "scaling": scaling,
        "drift": _in_first_half(drift),
        "predictor": np.hstack([predictor * gain, predictor]),
        "stay": _after_user(stay.reshape(-1, 1), half)[: len(predictor), 0],
        "gain": np.ones((1, 2 * half), np.float32),
    }


def _after_user(matrix: Any, half: int) -> Any:
    """With rows of zeros for the second half of the user's vector."""
    return np.insert(matrix, [half] * half, 0, axis=0)


def _in_first_half(matrix: Any) -> Any:
    return np.hstack([matrix, np.zeros_like(matrix)])


def _in_second_half(matrix: Any) -> Any:
    return np.hstack([np.zeros_like(matrix), matrix])
