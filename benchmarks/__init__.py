"""Measurements on real data. Run one with `python -m benchmarks.NAME DATA_FOLDER`."""

import os
import sys
from pathlib import Path

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # as in every command. Spinning threads would count as CPU time
sys.path.append(str(Path(__file__).parents[1] / "tests"))  # for its servers, its faults and its plain-torch models
