"""Which build of torch is installed, and what the packaging and Docker files promise."""

import os
import re
import shutil
import socket
import subprocess
import sys
import threading
import tomllib
import zipfile
from contextlib import ExitStack
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
import yaml
from harness import free_port, program
from packaging.requirements import Requirement
from packaging.version import Version

ROOT = Path(__file__).parents[1]
PINS = dict(line.split("==") for line in (ROOT / "requirements.lock").read_text().splitlines())
CPU_BUILD = f"{PINS['torch']}+cpu"
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="elsewhere PyPI's torch has no CUDA")


def write_wheel(folder, version):
    folder.mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(folder / f"torch-{version}-py3-none-any.whl", "w") as wheel:
        about = f"torch-{version}.dist-info"
        wheel.writestr(f"{about}/METADATA", f"Metadata-Version: 2.1\nName: torch\nVersion: {version}\n")
        wheel.writestr(f"{about}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        wheel.writestr(f"{about}/RECORD", "")


@pytest.fixture(scope="module")
def indexes(tmp_path_factory):
    """URLs on loopback, by name. `pypi` and `cpu` serve empty wheels, and the others never serve any."""
    folder = tmp_path_factory.mktemp("indexes")
    for name, version in ("pypi", PINS["torch"]), ("cpu", CPU_BUILD), ("cpu", "99.0+cpu"):
        write_wheel(folder / name / "torch", version)
    with ExitStack() as stack:
        handler = partial(SimpleHTTPRequestHandler, directory=folder)
        server = stack.enter_context(ThreadingHTTPServer(("127.0.0.1", 0), handler))
        threading.Thread(target=server.serve_forever, daemon=True).start()
        stack.callback(server.shutdown)
        silent = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
        ports = {"silent": silent.getsockname()[1], "closed": free_port()}
        ports |= dict.fromkeys(["pypi", "cpu"], server.server_port)
        yield {name: f"http://127.0.0.1:{port}/{name}" for name, port in ports.items()}


@pytest.fixture
def environment(indexes):
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("PIP_")}
    isolated = {"PIP_CONFIG_FILE": os.devnull, "PIP_DISABLE_PIP_VERSION_CHECK": "1", "PIP_NO_CACHE_DIR": "1"}
    return lambda pip_index, torch_index: {
        **inherited,
        **isolated,
        "no_proxy": "*",
        "PIP_DEFAULT_TIMEOUT": "600",
        "PIP_INDEX_URL": indexes[pip_index],
        "TORCH_INDEX": indexes[torch_index],
    }


@on_linux
@pytest.mark.parametrize(
    ("pip_index", "torch_index", "installed"),
    [("pypi", "cpu", [CPU_BUILD]), ("cpu", "closed", [CPU_BUILD]), ("pypi", "closed", []), ("pypi", "silent", [])],
)
def test_the_cpu_build_is_taken_from_whichever_index_has_it(environment, tmp_path, pip_index, torch_index, installed):
    # An environment with nothing in it, which borrows this one's pip.
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path], check=True)
    (packages,) = tmp_path.glob("lib/*/site-packages")
    (packages / "pip").symlink_to(pytest.importorskip("pip").__path__[0])
    command = [tmp_path / "bin/python", ROOT / "scripts/install_torch.py"]

    def install(*names):
        return subprocess.run(command, env=environment(*names), capture_output=True, text=True, timeout=200, check=True)

    assert ("CUDA" in install(pip_index, torch_index).stderr) == (not installed)
    assert [path.stem.removeprefix("torch-") for path in packages.glob("torch-*")] == installed
    if installed:
        assert not install("closed", "closed").stderr


def test_make_and_the_dockerfile_install_the_cpu_build_before_the_rest(tmp_path):
    for name in "Makefile", "pyproject.toml", "requirements.lock":
        shutil.copy(ROOT / name, tmp_path)
    plan = subprocess.check_output([program("make"), "--dry-run", "demo"], cwd=tmp_path, text=True)
    for steps in plan, (ROOT / "Dockerfile").read_text():
        assert steps.index("python scripts/install_torch.py") < steps.index("pip install")


@pytest.mark.parametrize("name", ["numba", "uvicorn"])
def test_a_library_whose_internals_are_used_is_held_to_the_tested_minor_version(name):
    dependencies = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    (allowed,) = (each.specifier for each in map(Requirement, dependencies) if each.name == name)
    tested = Version(PINS[name])
    assert [step for step in (-1, 0, 1) if f"{tested.major}.{tested.minor + step}.{tested.micro}" in allowed] == [0]


def test_containers_get_a_minute_to_stop():
    runs = re.findall(r"docker run .*", (ROOT / "docs/deployment.md").read_text(encoding="utf-8").replace("\\\n", ""))
    assert runs and all("--stop-timeout 60" in run for run in runs)
    services = yaml.safe_load((ROOT / "docker-compose.yml").read_text())["services"]
    assert {service.get("stop_grace_period") for service in services.values()} == {"60s"}
