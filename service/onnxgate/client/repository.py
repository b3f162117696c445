"""One model's folder in a serving system's repository, which is loadable at every moment."""

import shutil
from collections.abc import Mapping
from pathlib import Path

from onnxgate.client.disk import flush, holds, write_whole
from onnxgate.client.downloading import Staging, safe_files
from onnxgate.domain.errors import Conflict
from onnxgate.domain.files import GRAPH_FILE
from onnxgate.domain.formats.layouts import ModelLayout
from onnxgate.domain.versions import VersionView

#: Says that `sync` made the folder, and so may delete from it.
_MARK = ".onnxgate"


class ModelFolder:
    def __init__(self, root: Path, version: VersionView, plan: ModelLayout) -> None:
        self.path = root / plan.name
        # Loose files, because a server takes any folder in its repository for a model.
        self.staging = Staging(root, plan.name)
        self._version = version
        self._plan = plan
        self._number = str(version.version)
        self._workshop = root / f".onnxgate-{plan.name}"

    def require_ours(self) -> None:
        if self.path.exists() and any(self.path.iterdir()) and not (self.path / _MARK).exists():
            raise Conflict(
                "foreign_folder",
                f"{self.path} was not made by `sync`, which would delete from it. Move it away, "
                "or serve the model under another name.",
            )

    def has_files(self) -> bool:
        home = self.path / self._plan.files_at
        return all(holds(home / file.path, file) for file in safe_files(self._version))

    def relatives(self) -> list[Path]:
        """Where the files of the versions that are here now may be."""
        return [place for home in self._numbered() for place in (home, home / GRAPH_FILE)]

    def add_staged_files(self) -> None:
        """Make the version's folder appear whole. A new model's settings appear with it."""
        for file in self._version.files:
            flush(self.staging.place_of(file))
        self._clear_workshop()
        new = self._workshop / "new"
        for file in self._version.files:
            target = new / self._plan.files_at / file.path
            target.parent.mkdir(parents=True, exist_ok=True)
            self.staging.place_of(file).replace(target)
        if (self.path / _MARK).exists():
            self._set_aside(self.path / self._number)  # a damaged copy
            (new / self._number).rename(self.path / self._number)
        else:
            _write(new, {_MARK: b"Kept by `onnxgate sync`.\n", **self._plan.settings})
            if self.path.exists():
                self.path.rmdir()
            new.rename(self.path)

    def serve_only_this(self) -> bool:
        """Point the settings at the version, then drop the others. True if anything changed."""
        changed = _write(self.path, self._plan.settings)
        others = [home for home in self._numbered() if home.name != self._number]
        for home in others:
            self._set_aside(home)
        self._clear_workshop()
        self.staging.keep_only([])
        return changed or bool(others)

    def _numbered(self) -> list[Path]:
        return sorted(home for home in self.path.glob("[0-9]*") if home.name.isdigit())

    def _set_aside(self, home: Path) -> None:
        """Deleting in place would show a server half a version."""
        if home.exists():
            self._workshop.mkdir(exist_ok=True)
            shutil.rmtree(self._workshop / home.name, ignore_errors=True)
            home.rename(self._workshop / home.name)

    def _clear_workshop(self) -> None:
        if self._workshop.exists():
            shutil.rmtree(self._workshop)


def _write(folder: Path, files: Mapping[str, bytes]) -> bool:
    """Leaves an equal file untouched, because a new time stamp makes a server reload."""
    outdated = [
        name
        for name, content in files.items()
        if not (folder / name).exists() or (folder / name).read_bytes() != content
    ]
    for name in outdated:
        write_whole(folder / name, files[name])
    return bool(outdated)
