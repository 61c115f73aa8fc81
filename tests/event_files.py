"""An `EventFile` in one fixed form, whichever columns its file had."""

import numpy as np

from nextedge.storage.files.events import SCHEMA, with_all_columns


def frame_of(file):
    """All events by time, with exactly the columns of SCHEMA."""
    return with_all_columns(file.whole).select(SCHEMA.names())


def features_of(file):
    """[events, features], with zeros where an event has none."""
    return np.nan_to_num(file.whole["features"].to_numpy()) if file.feature_length else np.zeros((len(file), 0))
