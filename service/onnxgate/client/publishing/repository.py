"""One model's folder in a serving system's repository, which is loadable at every moment."""

import shutil
from collections.abc import Collection, Mapping
from contextlib import suppress
from pathlib import Path

from onnxgate.client.disk import file_matches, fsync_file, hashed_name, write_atomically
from onnxgate.client.downloads import Staging, safe_files
from onnxgate.domain.errors import Conflict
from onnxgate.domain.files import GRAPH_FILE
from onnxgate.domain.formats.layouts import ModelLayout
from onnxgate.domain.versions import ServedModel, VersionView

#: Says that `sync` made the folder, and so may delete from it.
_MARKER_FILE = ".onnxgate"
_MARKER_TEXT = b"Kept by `onnxgate sync`.\n"
_GROUP_TEXT = b"It is a graph of "


class ModelFolder:
    def __init__(self, root: Path, version: ServedModel, layout: ModelLayout) -> None:
        group = layout.name.removesuffix(f"-{version.part.name}") if version.part else None
        self._marker = _marker_text(group)
        self.path = root / layout.name
        # Not in a folder, because a server treats any folder in its repository as a model.
        self.staging = Staging(root, layout.name)
        self.version = version
        self.layout = layout
        self._number = str(version.version)
        # Servers ignore a folder that is inside a model's own and is not named by a number.
        self._scratch = self.path / ".onnxgate-scratch"
        # A new model has no folder to work in yet, so it is put together beside the repository.
        self._outside = _outside(root, layout.name)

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
        marker = self.path / _MARKER_FILE
        found = marker.read_bytes() if marker.exists() else self._marker
        if found != self._marker and _GROUP_TEXT in found + self._marker:
            raise Conflict(
                "foreign_folder",
                f"{self.path} serves another model. Serve one of the two under another name.",
            )

    def has_files(self) -> bool:
        return _holds(self.path / self.layout.files_at, self.version)

    def has_files_of(self, other: VersionView) -> bool:
        """For a layout that has a version's files directly in its numbered folder."""
        return _holds(self.path / str(other.version), other)

    def lower_versions(self) -> list[int]:
        """The numbers of the versions that are here and below this one, highest first."""
        numbers = [int(folder.name) for folder in self._version_folders()]
        return sorted((n for n in numbers if n < self.version.version), reverse=True)

    def file_folders(self) -> list[Path]:
        """The folders that may have files of the versions that are here now, in any layout."""
        return [
            path for folder in self._version_folders() for path in (folder, folder / GRAPH_FILE)
        ]

    def add_staged_files(self) -> None:
        """Make the version's folder appear whole. A new model's settings appear with it."""
        for file in self.version.files:
            fsync_file(self.staging.path_of(file))
        if not (self.path / _MARKER_FILE).exists():
            if self._can_work_outside():
                self._move_staged_files(self._outside)
                _write_changed(self._outside, {_MARKER_FILE: self._marker, **self.layout.settings})
                if self.path.exists():
                    self.path.rmdir()
                self._outside.rename(self.path)
                return
            self.path.mkdir(exist_ok=True)
            (self.path / _MARKER_FILE).write_bytes(self._marker)
        self._move_staged_files(new := self._scratch / "new")
        self._move_to_scratch(self.path / self._number)  # a damaged copy
        (new / self._number).rename(self.path / self._number)

    def serve_this_version(self) -> bool:
        """Point the settings at the version. True if anything changed."""
        return _write_changed(self.path, self.layout.settings)

    def drop_other_versions(self, fallback: int | None) -> bool:
        kept = {self._number, str(fallback)}
        others = [folder for folder in self._version_folders() if folder.name not in kept]
        for folder in others:
            self._move_to_scratch(folder)
        self.clear_scratch()
        self.staging.keep_only([])
        return bool(others)

    def clear_scratch(self) -> None:
        """Also remove what a killed `sync` left, which for release 0.1.0 was in the repository."""
        released = self.path.with_name(f".onnxgate-{self.path.name}")
        for folder in (self._scratch, self._outside, released):
            if folder.is_dir():
                shutil.rmtree(folder)

    def _can_work_outside(self) -> bool:
        """False if the repository's parent is read-only, or is on another mount."""
        staged = self.staging.path_of(self.version.files[0])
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
        for file in self.version.files:
            target = model_folder / self.layout.files_at / file.path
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


def drop_other_graphs(root: Path, name: str, kept: Collection[Path]) -> bool:
    """Remove the models that served an earlier version of `name`, and that this one lacks."""
    markers = {root / name: _marker_text(None)} | dict.fromkeys(
        root.glob(f"{name}-*"), _marker_text(name)
    )
    dropped = False
    for folder, text in markers.items():
        marker = folder / _MARKER_FILE
        if folder not in kept and marker.is_file() and marker.read_bytes() == text:
            with suppress(OSError):  # out of the server's sight first, where that is possible
                folder = folder.rename(_outside(root, folder.name))
            shutil.rmtree(folder)
            dropped = True
    return dropped


def _marker_text(group: str | None) -> bytes:
    return _MARKER_TEXT + (b"" if group is None else _GROUP_TEXT + f"{group}.\n".encode())


def _outside(root: Path, name: str) -> Path:
    real_root = root.resolve()
    return real_root.parent / f".onnxgate-{hashed_name(real_root.name, name)}"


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
