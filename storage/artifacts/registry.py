"""Model versions in a store: for each, its tensors as safetensors and its description as JSON."""

import json
import re
from collections.abc import Container
from typing import Any

import msgspec
import numpy as np
import safetensors.numpy
from numpy.typing import NDArray
from xxhash import xxh3_64

from ..errors import FormatError, NotFoundError, check_format
from ..log.store import Store

FORMAT = 3  # of a version's tensors. `Version.from_tensors` also reads the earlier ones
KEPT = 5
_HEADER_START = 8  # after its length
_SLICE = 1 << 20  # bytes that are hashed at once, while other threads wait
_KINDS = {"F": "f", "I": "i", "U": "u"}  # numpy's letter for each of safetensors', which the number of bits follows

Tensors = dict[str, NDArray[Any]]


class Description(msgspec.Struct, frozen=True):
    version: str
    created: float
    offset: int  # of the last entry that training read
    events: int
    seconds: float
    passed: bool  # the gate
    reason: str
    metrics: dict[str, Any]
    format: int = 1  # of the description alone


def _checksum(tensors: Tensors) -> int:
    checksum = xxh3_64()
    for name in sorted(tensors):
        content = tensors[name].reshape(-1).view(np.uint8).data
        for start in range(0, len(content), _SLICE):
            checksum.update(content[start : start + _SLICE])
    return checksum.intdigest()


def pack(tensors: Tensors, stored_format: int) -> bytes:
    """Safetensors, with one more tensor that holds the number of their format and their checksum."""
    tensors = {name: np.ascontiguousarray(tensor) for name, tensor in tensors.items()}
    return safetensors.numpy.save({**tensors, "stamp": np.array([stored_format, _checksum(tensors)], np.uint64)})


def unpack(content: bytes | memoryview, name: str, newest_format: int) -> Tensors:
    """Read-only views of `content`. The safetensors library would copy them all, and hold the GIL meanwhile."""
    try:
        start, tensors = _HEADER_START + int.from_bytes(content[:_HEADER_START], "little"), {}
        for key, entry in json.loads(bytes(content[_HEADER_START:start])).items():
            (first, end), kind = entry["data_offsets"], entry["dtype"]
            dtype = "?" if kind == "BOOL" else f"<{_KINDS[kind[0]]}{int(kind[1:]) // 8}"
            tensors[key] = np.frombuffer(memoryview(content)[start + first : start + end], dtype).reshape(
                entry["shape"]
            )
        found, checksum = tensors.pop("stamp").tolist()
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise FormatError(f"model {name} is damaged: {error}") from error
    if not 1 <= found <= newest_format:
        check_format(f"model {name}", found, newest_format)
    if checksum != _checksum(tensors):
        raise FormatError(f"model {name} is damaged: its checksum is wrong")
    return tensors


def number(version: str | None) -> int:
    return int(version[1:]) if version else 0


class Registry:
    """Versions are named v1, v2, … Writers hold the store's `jobs` lease."""

    def __init__(self, store: Store) -> None:
        self._store = store

    def versions(self) -> list[str]:
        """Oldest first."""
        numbers = {int(found[1]) for name in self._store.names() if (found := re.match(r"v(\d+)\.", name))}
        return [f"v{each}" for each in sorted(numbers)]

    def next_version(self, live: str | None) -> str:
        return f"v{max(map(number, [*self.versions(), live])) + 1}"

    def describe(self) -> list[Description]:
        """The versions whose descriptions are whole, newest first."""
        descriptions = []
        for version in reversed(self.versions()):
            try:
                descriptions.append(msgspec.json.decode(self._store.get(f"{version}.json") or b"", type=Description))
            except msgspec.DecodeError:
                continue
        return descriptions

    def load(self, version: str) -> Tensors:
        content = self._store.get(f"{version}.safetensors") if version in self.versions() else None
        if content is None:
            raise NotFoundError(f"version: there is no model {version!r}")
        return unpack(content, version, FORMAT)

    def save(self, version: str, tensors: Tensors) -> None:
        self._store.put(f"{version}.safetensors", pack(tensors, FORMAT))

    def publish(self, description: Description, tensors: Tensors) -> None:
        self.save(description.version, tensors)
        self._store.put(f"{description.version}.json", msgspec.json.encode(description))

    def remove(self, version: str) -> None:
        self._store.delete(f"{version}.json")
        self._store.delete(f"{version}.safetensors")

    def prune(self, live: Container[str]) -> None:
        """Keep the newest `KEPT` versions and the live ones."""
        for version in self.versions()[:-KEPT]:
            if version not in live:
                self.remove(version)
