"""Keep a network's values on disk, because together they can be far larger than memory."""

import pickle
from collections.abc import Iterator, MutableMapping
from pathlib import Path
from uuid import uuid4

from onnxgate_workers.engine.values import Value


class ValueStore(MutableMapping[str, Value]):
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._paths: dict[str, Path] = {}

    def __setitem__(self, name: str, value: Value) -> None:
        with self._paths.setdefault(name, self._folder / uuid4().hex).open("wb") as file:
            pickle.dump(value, file, pickle.HIGHEST_PROTOCOL)

    def __getitem__(self, name: str) -> Value:
        with self._paths[name].open("rb") as file:
            value: Value = pickle.load(file)
        return value

    def __delitem__(self, name: str) -> None:
        self._paths.pop(name).unlink()

    def __contains__(self, name: object) -> bool:
        return name in self._paths

    def __iter__(self) -> Iterator[str]:
        return iter(self._paths)

    def __len__(self) -> int:
        return len(self._paths)
