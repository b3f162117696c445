"""One model's folder in a serving system's repository, which is loadable at every moment."""

import shutil
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from onnxgate.client.disk import file_matches, fsync_file, hashed_name, write_atomically
from onnxgate.client.downloads import Staging, safe_files
from onnxgate.domain.errors import Conflict
from onnxgate.domain.files import GRAPH_FILE
from onnxgate.domain.formats.layouts import ModelLayout
from onnxgate.domain.versions import VersionView

#: Says that `sync` made the folder, and so may delete from it.
_MARKER_FILE = ".onnxgate"
_MARKER_TEXT = b"Kept by `onnxgate sync`.\n"


class ModelFolder:
    def __init__(self, root: Path, version: VersionView, layout: ModelLayout) -> None:
        self.path = root / layout.name
        # Not in a folder, because a server treats any folder in its repository as a model.
        self.staging = Staging(root, layout.name)
        self._version = version
        self._layout = layout
        self._number = str(version.version)
        # Servers ignore a folder that is inside a model's own and is not named by a number.
        self._scratch = self.path / ".onnxgate-scratch"
        # A new model has no folder to work in yet, so it is put together beside the repository.
        real_root = root.resolve()
        self._outside = real_root.parent / f".onnxgate-{hashed_name(real_root.name, layout.name)}"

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
        return _holds(self.path / self._layout.files_at, self._version)

    def has_files_of(self, other: VersionView) -> bool:
        """For a layout that has a version's files directly in its numbered folder."""
        return _holds(self.path / str(other.version), other)

    def lower_versions(self) -> list[int]:
        """The numbers of the versions that are here and below this one, highest first."""
        numbers = [int(folder.name) for folder in self._version_folders()]
        return sorted((n for n in numbers if n < self._version.version), reverse=True)

    def file_folders(self) -> list[Path]:
        """The folders that may have files of the versions that are here now, in any layout."""
        return [
            path for folder in self._version_folders() for path in (folder, folder / GRAPH_FILE)
        ]

    def add_staged_files(self) -> None:
        """Make the version's folder appear whole. A new model's settings appear with it."""
        for file in self._version.files:
            fsync_file(self.staging.path_of(file))
        if not (self.path / _MARKER_FILE).exists():
            if self._can_work_outside():
                self._move_staged_files(self._outside)
                _write_changed(self._outside, {_MARKER_FILE: _MARKER_TEXT, **self._layout.settings})
                if self.path.exists():
                    self.path.rmdir()
                self._outside.rename(self.path)
                return
            self.path.mkdir(exist_ok=True)
            (self.path / _MARKER_FILE).write_bytes(_MARKER_TEXT)
        self._move_staged_files(new := self._scratch / "new")
        self._move_to_scratch(self.path / self._number)  # a damaged copy
        (new / self._number).rename(self.path / self._number)

    def serve_this_version(self, fallback: int | None) -> bool:
        """Point the settings at the version, then drop the others. True if anything changed."""
        changed = _write_changed(self.path, self._layout.settings)
        kept = {self._number, str(fallback)}
        others = [folder for folder in self._version_folders() if folder.name not in kept]
        for folder in others:
            self._move_to_scratch(folder)
        self.clear_scratch()
        self.staging.keep_only([])
        return changed or bool(others)

    def clear_scratch(self) -> None:
        """Also remove what a killed `sync` left, which for release 0.1.0 was in the repository."""
        released = self.path.with_name(f".onnxgate-{self.path.name}")
        for folder in (self._scratch, self._outside, released):
            if folder.is_dir():
                shutil.rmtree(folder)

    def _can_work_outside(self) -> bool:
        """False if the repository's parent is read-only, or is on another mount."""
        staged = self.staging.path_of(self._version.files[0])
        try:
            self._outside.mkdir()
            # Only a rename tells: two mounts of one file system have the same device number.
            staged.rename(self._outside / staged.name).rename(staged)
        except OSError:
            with suppress(OSError):
                self._outside.rmdir()
            return False
        return True

    def _move_staged_files(self, model_folder: Path) -> None:
        for file in self._version.files:
            target = model_folder / self._layout.files_at / file.path
            target.parent.mkdir(parents=True, exist_ok=True)
            self.staging.path_of(file).replace(target)

    def _version_folders(self) -> list[Path]:
        return sorted(folder for folder in self.path.glob("[0-9]*") if folder.name.isdigit())

    def _move_to_scratch(self, folder: Path) -> None:
        """Deleting in place would show a server half a version."""
        if folder.exists():
            self._scratch.mkdir(exist_ok=True)
            shutil.rmtree(self._scratch / folder.name, ignore_errors=True)
            folder.rename(self._scratch / folder.name)


def _holds(folder: Path, version: VersionView) -> bool:
    return all(file_matches(folder / file.path, file) for file in safe_files(version))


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
