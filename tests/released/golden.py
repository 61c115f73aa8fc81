"""Today's rankings on each release's store. After a deliberate change, `python -m released.golden` in `tests/`."""

import json
import tarfile
from pathlib import Path
from tempfile import TemporaryDirectory

from harness import Server

from .questions import rankings

ARCHIVES = sorted(Path(__file__).parent.glob("*.tar.xz"))


def pinned_beside(archive):
    return archive.with_name(archive.name.replace(".tar.xz", ".rankings.json"))


def rankings_by_version(server):
    """Leaves v1 live."""
    lists = {"v2": rankings(server)}
    server.post("/v1/models/activate", {"version": "v1"})
    return lists | {"v1": rankings(server)}


if __name__ == "__main__":
    for path in ARCHIVES:
        with TemporaryDirectory() as folder, tarfile.open(path) as archive:
            archive.extractall(folder, filter="data")
            with Server(Path(folder) / "folder", run_jobs="false") as server:
                lists = json.dumps(rankings_by_version(server))
        rounded = json.loads(lists, parse_float=lambda text: float(f"{float(text):.6g}"))
        pinned_beside(path).write_text(json.dumps(rounded).replace("]], ", "]],\n") + "\n")
