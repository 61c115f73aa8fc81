"""Measurements on real data. Run one with `python -m benchmarks.NAME DATA_FOLDER`."""
