"""Rules about the source as a whole."""

import ast
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


def test_no_public_class_name_is_defined_twice():
    files = [path for folder in ("storage", "models", "service") for path in (ROOT / folder).rglob("*.py")]
    nodes = [node for path in files for node in ast.parse(path.read_text(encoding="utf-8")).body]
    names = Counter(node.name for node in nodes if isinstance(node, ast.ClassDef) and not node.name.startswith("_"))
    assert len(names) > 100
    assert [name for name, count in names.items() if count > 1] == []


@pytest.mark.parametrize(
    ("code", "unwanted"),
    [
        ("import nextedge.service.cli", "numba polars torch"),
        ("from nextedge.service import server, engine; engine.warmup.compile_kernels()", "polars sklearn torch"),
    ],
)
def test_large_libraries_are_loaded_only_when_they_are_used(code, unwanted):
    loaded = subprocess.check_output([sys.executable, "-c", f"{code}; import sys; print(*sys.modules)"], text=True)
    assert not set(unwanted.split()) & set(loaded.split())
