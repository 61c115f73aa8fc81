import pytest

from nextedge.storage.files import joining, spool, text


@pytest.fixture
def file_of(tmp_path):
    """Writes text or bytes to a file whose name says nothing of its format."""

    def write(content, name="data"):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write


@pytest.fixture(params=["whole", "in pieces"])
def any_size(request, monkeypatch):
    """Once as it is, and once as if it were a large file: a few rows a block, all of them on disk."""
    if request.param == "in pieces":
        monkeypatch.setattr(text, "PIECE", 48)
        monkeypatch.setattr(spool, "IN_MEMORY", 0)
        monkeypatch.setattr(joining, "_SHARE_BYTES", 200)
        monkeypatch.setattr(joining, "_PLACES", 2)
