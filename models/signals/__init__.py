"""Bounded counters over the stream, which need no training."""
