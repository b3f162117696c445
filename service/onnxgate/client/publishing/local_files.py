"""Compare a local file or folder with the files that a version should have."""

import os
from collections.abc import Iterator, Mapping
from pathlib import Path

from onnxgate.domain.errors import Invalid, Reason, quoted
from onnxgate.domain.evidence import UNSIGNED_PATHS
from onnxgate.hashing import file_sha256


class LocalFiles:
    """A folder must have exactly a version's files. A file needs the version's others beside it."""

    def __init__(self, path: Path) -> None:
        if not (path.is_file() or path.is_dir()):
            raise Invalid("no_file", f"There is no file or folder {path}.")
        self.path = Path(os.path.abspath(path))  # noqa: PTH100 (a link keeps its own name)
        self.is_folder = path.is_dir()
        self.paths = sorted(_walk(self.path, UNSIGNED_PATHS)) if self.is_folder else [self.path]
        self._digests: dict[Path, str] = {}

    def sha256(self, file: Path) -> str:
        if file not in self._digests:
            self._digests[file] = file_sha256(file)
        return self._digests[file]

    def differences(self, root: Path, expected: Mapping[str, str]) -> list[Reason]:
        """`expected` has the SHA-256 of each file, by its path in `root`."""
        missing = [name for name in expected if not (root / name).is_file()]
        changed = [
            name
            for name, sha256 in expected.items()
            if name not in missing and self.sha256(root / name) != sha256
        ]
        present = (path.relative_to(root).as_posix() for path in self.paths)
        extra = [name for name in present if name not in expected]
        reasons = []
        if missing:
            reasons.append(Reason("missing_file", f"Missing: {quoted(missing)}."))
        if changed:
            reasons.append(Reason("changed_file", f"Changed: {quoted(changed)}."))
        if extra:
            reasons.append(Reason("extra_file", f"Not part of the version: {quoted(extra)}."))
        return reasons


def _walk(folder: Path, skipped: tuple[str, ...] = ()) -> Iterator[Path]:
    """All but folders. A link to a folder is not followed, and so counts as an extra file."""
    for path in folder.iterdir():
        if path.name in skipped:
            continue
        if path.is_dir() and not path.is_symlink():
            yield from _walk(path)
        else:
            yield path
