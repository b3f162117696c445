"""The local cache of published versions, each in a folder that is named by its digest."""

import shutil
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from pydantic import ValidationError

from onnxgate.client.disk import cache_folder, hashed_name, locked, write_atomically
from onnxgate.domain.compatibility import read_answer
from onnxgate.domain.files import version_digest
from onnxgate.domain.versions import VersionView

_MAX_UNUSED_SECONDS = 30 * 24 * 3600


class VersionCache:
    """Versions' files, and the version that each ref named when it was last fetched."""

    def __init__(self, url: str) -> None:
        self._url = url
        self._versions = cache_folder() / "versions"
        self._refs = cache_folder() / "answers"

    def folder_of(self, version: VersionView) -> Path:
        """The version's folder, which now counts as used."""
        folder = self._folder(version)
        folder.mkdir(parents=True, exist_ok=True)
        with suppress(OSError):  # a cache that was built into an image may be read-only
            folder.touch()
        return folder

    def folders(self) -> list[Path]:
        return [folder for folder in self._versions.iterdir() if folder.is_dir()]

    def folders_near(self, version: VersionView) -> Iterator[Path]:
        """The folders of the model's fetched versions, from the nearest number on."""
        fetched = filter(None, map(_load, self._refs.glob("*")))
        others = [other for other in fetched if other.model == version.model]
        others.sort(key=lambda other: abs(other.version - version.version))
        yield from dict.fromkeys(map(self._folder, others))

    def save_ref(self, ref: int | str, version: VersionView) -> None:
        if self.load_ref(version.model, ref) != version:
            with suppress(OSError):
                self._refs.mkdir(exist_ok=True)
                content = version.model_dump_json().encode()
                write_atomically(self._ref_file(version.model, ref), content)

    def load_ref(self, model: str, ref: int | str) -> VersionView | None:
        return _load(self._ref_file(model, ref))

    def delete_ref(self, model: str, ref: int | str) -> None:
        with suppress(OSError):
            self._ref_file(model, ref).unlink()

    def delete_unused(self) -> None:
        for folder in self.folders():
            with suppress(OSError), locked(folder, wait=False) as acquired:
                if acquired and time.time() - folder.stat().st_mtime > _MAX_UNUSED_SECONDS:
                    shutil.rmtree(folder)

    def _folder(self, version: VersionView) -> Path:
        return self._versions / hashed_name(version_digest(version.files))

    def _ref_file(self, model: str, ref: int | str) -> Path:
        return self._refs / hashed_name(self._url, model, str(ref))


def _load(ref_file: Path) -> VersionView | None:
    try:
        return read_answer(VersionView, ref_file.read_bytes())
    except (OSError, ValidationError):
        return None
