"""Model versions in a store: for each, its tensors as safetensors and its description as JSON."""

import re
from collections.abc import Container
from typing import Any

import msgspec
import numpy as np
import safetensors
import safetensors.numpy
from numpy.typing import NDArray
from xxhash import xxh3_64

from ..errors import FormatError, NotFoundError, check_format
from ..log.store import Store

FORMAT = 1
KEPT = 5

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
    format: int = FORMAT


def _checksum(tensors: Tensors) -> NDArray[np.uint64]:
    checksum = xxh3_64()
    for name in sorted(tensors):
        checksum.update(np.ascontiguousarray(tensors[name]).reshape(-1).view(np.uint8).data)
    return np.array([FORMAT, checksum.intdigest()], np.uint64)


def pack(tensors: Tensors) -> bytes:
    contiguous = {name: np.ascontiguousarray(tensor) for name, tensor in tensors.items()}
    return safetensors.numpy.save({**contiguous, "stamp": _checksum(tensors)})


def unpack(content: bytes, name: str) -> Tensors:
    try:
        tensors = safetensors.numpy.load(content)
        stamp = tensors.pop("stamp")
    except (safetensors.SafetensorError, KeyError) as error:
        raise FormatError(f"model {name} is damaged: {error}") from error
    check_format(f"model {name}", stamp[0], FORMAT)
    if stamp[1] != _checksum(tensors)[1]:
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
        return unpack(content, version)

    def save(self, version: str, tensors: Tensors) -> None:
        self._store.put(f"{version}.safetensors", pack(tensors))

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
