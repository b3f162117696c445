"""One model's folder in a serving system's repository, which is loadable at every moment."""

import shutil
from collections.abc import Mapping
from pathlib import Path

from onnxgate.client.disk import file_matches, fsync_file, write_atomically
from onnxgate.client.downloads import Staging, safe_files
from onnxgate.domain.errors import Conflict
from onnxgate.domain.files import GRAPH_FILE
from onnxgate.domain.formats.layouts import ModelLayout
from onnxgate.domain.versions import VersionView

#: Says that `sync` made the folder, and so may delete from it.
_MARKER_FILE = ".onnxgate"


class ModelFolder:
    def __init__(self, root: Path, version: VersionView, layout: ModelLayout) -> None:
        self.path = root / layout.name
        # Not in a folder, because a server treats any folder in its repository as a model.
        self.staging = Staging(root, layout.name)
        self._version = version
        self._layout = layout
        self._number = str(version.version)
        self._scratch = root / f".onnxgate-{layout.name}"

    def require_made_by_sync(self) -> None:
        if (
            self.path.exists()
            and any(self.path.iterdir())
            and not (self.path / _MARKER_FILE).exists()
        ):
            raise Conflict(
                "foreign_folder",
                f"{self.path} was not made by `sync`, which would delete from it. Move it away, "
                "or serve the model under another name.",
            )

    def has_files(self) -> bool:
        folder = self.path / self._layout.files_at
        return all(file_matches(folder / file.path, file) for file in safe_files(self._version))

    def file_folders(self) -> list[Path]:
        """The folders that may have files of the versions that are here now, in any layout."""
        return [
            path for folder in self._version_folders() for path in (folder, folder / GRAPH_FILE)
        ]

    def add_staged_files(self) -> None:
        """Make the version's folder appear whole. A new model's settings appear with it."""
        for file in self._version.files:
            fsync_file(self.staging.path_of(file))
        self._clear_scratch()
        new = self._scratch / "new"
        for file in self._version.files:
            target = new / self._layout.files_at / file.path
            target.parent.mkdir(parents=True, exist_ok=True)
            self.staging.path_of(file).replace(target)
        if (self.path / _MARKER_FILE).exists():
            self._move_to_scratch(self.path / self._number)  # a damaged copy
            (new / self._number).rename(self.path / self._number)
        else:
            _write_changed(
                new, {_MARKER_FILE: b"Kept by `onnxgate sync`.\n", **self._layout.settings}
            )
            if self.path.exists():
                self.path.rmdir()
            new.rename(self.path)

    def serve_only_this_version(self) -> bool:
        """Point the settings at the version, then drop the others. True if anything changed."""
        changed = _write_changed(self.path, self._layout.settings)
        others = [folder for folder in self._version_folders() if folder.name != self._number]
        for folder in others:
            self._move_to_scratch(folder)
        self._clear_scratch()
        self.staging.keep_only([])
        return changed or bool(others)

    def _version_folders(self) -> list[Path]:
        return sorted(folder for folder in self.path.glob("[0-9]*") if folder.name.isdigit())

    def _move_to_scratch(self, folder: Path) -> None:
        """Deleting in place would show a server half a version."""
        if folder.exists():
            self._scratch.mkdir(exist_ok=True)
            shutil.rmtree(self._scratch / folder.name, ignore_errors=True)
            folder.rename(self._scratch / folder.name)

    def _clear_scratch(self) -> None:
        if self._scratch.exists():
            shutil.rmtree(self._scratch)


def _write_changed(folder: Path, files: Mapping[str, bytes]) -> bool:
    """Write only the files that differ, because a new timestamp makes a server reload."""
    outdated = [
        name
        for name, content in files.items()
        if not (folder / name).exists() or (folder / name).read_bytes() != content
    ]
    for name in outdated:
        write_atomically(folder / name, files[name])
    return bool(outdated)
