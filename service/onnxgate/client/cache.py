"""Versions on this machine, each in a folder that is named by its digest."""

import shutil
import time
from contextlib import suppress
from pathlib import Path

from pydantic import ValidationError

from onnxgate.client.disk import cache_folder, key_of, locked, write_whole
from onnxgate.domain.files import version_digest
from onnxgate.domain.versions import VersionView

KEPT_UNUSED_SECONDS = 30 * 24 * 3600


class Cache:
    def __init__(self, url: str) -> None:
        self._url = url
        self._versions = cache_folder() / "versions"
        self._answers = cache_folder() / "answers"

    def folder_of(self, version: VersionView) -> Path:
        """The version's folder, which now counts as used."""
        folder = self._versions / key_of(version_digest(version.files))
        folder.mkdir(parents=True, exist_ok=True)
        with suppress(OSError):  # a cache that was baked into an image may be read-only
            folder.touch()
        return folder

    def folders(self) -> list[Path]:
        return [folder for folder in self._versions.iterdir() if folder.is_dir()]

    def remember(self, ref: int | str, version: VersionView) -> None:
        if self.recall(version.model, ref) != version:
            with suppress(OSError):
                self._answers.mkdir(exist_ok=True)
                write_whole(self._answer(version.model, ref), version.model_dump_json().encode())

    def recall(self, model: str, ref: int | str) -> VersionView | None:
        try:
            return VersionView.model_validate_json(self._answer(model, ref).read_bytes())
        except (OSError, ValidationError):
            return None

    def forget(self, model: str, ref: int | str) -> None:
        with suppress(OSError):
            self._answer(model, ref).unlink()

    def drop_unused(self) -> None:
        for folder in self.folders():
            with suppress(OSError), locked(folder, wait=False) as ours:
                if ours and time.time() - folder.stat().st_mtime > KEPT_UNUSED_SECONDS:
                    shutil.rmtree(folder)

    def _answer(self, model: str, ref: int | str) -> Path:
        return self._answers / key_of(self._url, model, str(ref))
