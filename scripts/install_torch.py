"""Install torch's CPU build into the Python that runs this. Run it before `pip install .`.

On Linux, PyPI has only a build that brings gigabytes of CUDA packages and cannot be imported without them. This looks
for the CPU build on pip's own indexes, then on PyTorch's, or on the one that `TORCH_INDEX` names. If none has it, the
next `pip install` takes PyPI's. Arguments go to `pip install`.
"""

import os
import re
import subprocess
import sys
from importlib.metadata import distributions
from pathlib import Path

PIP = [sys.executable, "-m", "pip"]
TORCH_INDEX = os.environ.get("TORCH_INDEX") or "https://download.pytorch.org/whl/cpu"
# A firewall may drop packets in silence, and pip's own patience would then last minutes.
IMPATIENT = ["--retries", "1", "--timeout", "4"]


def pinned_version() -> str:
    lock = (Path(__file__).parents[1] / "requirements.lock").read_text(encoding="utf-8")
    return str(re.findall(r"^torch==(\S+)", lock, re.MULTILINE)[0])


def offers(version: str, options: list[str]) -> bool:
    """Whether pip, given these options, finds this version for this machine. No wheel is downloaded."""
    listing = subprocess.run([*PIP, "index", "versions", "torch", *IMPATIENT, *options], capture_output=True, text=True)
    return version in listing.stdout.replace(",", " ").split()


def main() -> int:
    version = pinned_version()
    installed = [each.version.partition("+")[0] for each in distributions(name="torch")]
    if sys.platform != "linux" or version in installed:
        return 0
    for options in [], ["--index-url", TORCH_INDEX]:
        if offers(f"{version}+cpu", options):
            return subprocess.call([*PIP, "install", "--no-deps", *options, *sys.argv[1:], f"torch=={version}+cpu"])
    print(
        f"Found no CPU build of torch {version}, so pip will take PyPI's, with about 2.7 GB of CUDA packages.\n"
        "To avoid that, set TORCH_INDEX to a mirror of PyTorch's index, or PIP_FIND_LINKS to a folder that has it.",
        file=sys.stderr,
    )
    return 0


if __name__ == "__main__":
    sys.exit(main())
