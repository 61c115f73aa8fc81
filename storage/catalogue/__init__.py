"""Item metadata, and the index that filters read."""
