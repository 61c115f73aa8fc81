"""Measurements on real data. Run one with `python -m benchmarks.NAME DATA_FOLDER`."""

import sys
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1] / "tests"))  # for its servers, its faults and its plain-torch models
