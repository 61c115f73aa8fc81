"""Kernels are compiled again exactly when they must be. Each run is a new process, on a copy of the installation."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import nextedge.storage

MODULES = {
    "constants": "SCALE = 2",
    "shapes": "from collections import namedtuple\nPair = namedtuple('Pair', 'first second')",
    "callee": """
from ..storage.compute.kernels import inlined, shared
from . import constants

@inlined
def element(numbers, index):
    return numbers[index]

@shared
def scaled(numbers, index):
    return constants.SCALE * element(numbers, index)
""",
    "caller": """
from ..storage.compute.kernels import kernel
from .callee import scaled

@kernel
def pick(numbers, pair):
    return scaled(numbers, pair.first)
""",
}
# The array is the start of a longer one, so that a read past its end is harmless.
PROGRAM = """
import json, numpy as np
from nextedge.toy.caller import pick
from nextedge.toy.shapes import Pair
{before}
try:
    answer = pick(np.arange(10)[:3], Pair(first=5, second=1))
except IndexError:
    answer = "out of bounds"
print(json.dumps([answer, "loaded" if pick.stats.cache_hits else "compiled"]))
"""


class Installation:
    def __init__(self, folder):
        self.folder, self.package = folder, folder / "nextedge"
        storage = Path(nextedge.storage.__file__).parent
        shutil.copytree(storage, self.package / "storage", ignore=shutil.ignore_patterns("__pycache__"))
        (self.package / "toy").mkdir()
        for name, source in MODULES.items():
            (self.package / f"toy/{name}.py").write_text(source)

    def edit(self, name, old, new):
        path = self.package / name
        assert old in path.read_text()
        path.write_text(path.read_text().replace(old, new))

    def run(self, before="", **variables):
        env = {name: value for name, value in os.environ.items() if not name.startswith("NUMBA_")}
        env |= {"HOME": str(self.folder / "home"), "XDG_CACHE_HOME": str(self.folder / "home"), **variables}
        command = [sys.executable, "-B", "-c", PROGRAM.format(before=before)]
        done = subprocess.run(command, cwd=self.folder, env=env, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        self.warnings = done.stderr
        return tuple(json.loads(done.stdout))

    def cached(self):
        return list(self.folder.rglob("nextedge-kernels/*"))


@pytest.fixture
def installation(tmp_path):
    return Installation(tmp_path)


def test_only_an_edit_that_can_reach_a_kernel_compiles_it_again(installation):
    assert installation.run() == (10, "compiled")
    installation.edit("storage/log/redis/store.py", "FORMAT = ", "FORMAT = 1 + ")
    assert installation.run() == (10, "loaded")
    installation.edit("toy/constants.py", "SCALE = 2", "SCALE = 3")
    assert installation.run() == (15, "compiled")
    installation.edit("toy/shapes.py", "first second", "second first")  # which the kernel's module does not import
    assert installation.run() == (15, "compiled")


def test_a_process_that_outlives_an_upgrade_does_not_cache_old_code_as_new(installation):
    assert installation.run(before="open('nextedge/toy/constants.py', 'w').write('SCALE = 3')") == (10, "compiled")
    assert installation.run() == (15, "compiled")


def test_bounds_are_checked_on_request_whatever_is_cached(installation):
    assert installation.run() == (10, "compiled")
    assert installation.run(NUMBA_BOUNDSCHECK="1") == ("out of bounds", "compiled")
    assert installation.run() == (10, "loaded")


def test_a_damaged_file_is_replaced_and_the_least_recently_used_make_room(installation):
    installation.run()
    (path,) = installation.cached()
    path.write_bytes(path.read_bytes()[:-100])
    for age in 1, 2, 3:
        with path.with_name(f"stale-{age}").open("wb") as stale:
            stale.truncate(30 * 2**20)
        os.utime(stale.name, (0, 1_000 - age))
    assert installation.run() == (10, "compiled")
    assert {each.name for each in installation.cached()} == {path.name, "stale-1", "stale-2"}


def test_kernels_run_where_nothing_can_be_written(installation):
    for blocked in "nextedge/storage/compute/__pycache__", "nextedge/toy/__pycache__":
        (installation.folder / blocked).touch()  # a file in a folder's place stops root too
    assert installation.run() == (10, "compiled")
    assert [path.is_relative_to(installation.folder / "home") for path in installation.cached()] == [True]
    shutil.rmtree(installation.folder / "home")
    (installation.folder / "home").touch()
    assert installation.run() == (10, "compiled")
    assert "NUMBA_CACHE_DIR" in installation.warnings


def test_kernels_run_on_a_full_disk(installation):
    full = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (1_000, 1_000))"
    assert installation.run(before=full) == (10, "compiled")
    assert "NUMBA_CACHE_DIR" in installation.warnings and not installation.cached()
