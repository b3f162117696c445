"""The local cache of published versions, each in a folder that is named by its digest."""

import shutil
import time
import warnings
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from pydantic import ValidationError

from onnxgate.client.connection import Connection
from onnxgate.client.disk import cache_folder, file_matches, hashed_name, locked, write_atomically
from onnxgate.client.downloads import download_version
from onnxgate.domain.compatibility import read_answer
from onnxgate.domain.errors import Problem, Unavailable
from onnxgate.domain.files import version_digest
from onnxgate.domain.versions import VersionView

_MAX_UNUSED_SECONDS = 30 * 24 * 3600
_NO_LONGER_SERVED = ("not_published", "alias_not_found", "version_not_found", "model_not_found")


def fetch_through_cache(
    connection: Connection,
    model: str,
    ref: int | str,
    resolve: Callable[[], VersionView],
    *,
    offline_ok: bool,
) -> tuple[VersionView, Path]:
    """A version, and its folder in the cache. `resolve` asks the registry what `ref` is."""
    cache = _Cache(connection.url)
    try:
        version = resolve()
    except Unavailable:
        if not offline_ok or (last := cache.load_ref(model, ref)) is None:
            raise
        folder = cache.folder_of(last)
        if not all(file_matches(folder / file.path, file) for file in last.files):
            raise
        message = f"{connection.url} is down. Using the cached version {last.version} of {model}."
        warnings.warn(message, stacklevel=4)  # the caller of `Client.fetch`
        return last, folder
    except Problem as problem:
        if problem.code in _NO_LONGER_SERVED:
            cache.delete_ref(model, ref)
        raise
    folder = cache.folder_of(version)
    download_version(connection, version, folder, cache.folders())
    cache.save_ref(ref, version)
    cache.delete_unused()
    return version, folder


class _Cache:
    """Versions' files, and the version that each ref named when it was last fetched."""

    def __init__(self, url: str) -> None:
        self._url = url
        self._versions = cache_folder() / "versions"
        self._refs = cache_folder() / "answers"

    def folder_of(self, version: VersionView) -> Path:
        """The version's folder, which now counts as used."""
        folder = self._versions / hashed_name(version_digest(version.files))
        folder.mkdir(parents=True, exist_ok=True)
        with suppress(OSError):  # a cache that was built into an image may be read-only
            folder.touch()
        return folder

    def folders(self) -> list[Path]:
        return [folder for folder in self._versions.iterdir() if folder.is_dir()]

    def save_ref(self, ref: int | str, version: VersionView) -> None:
        if self.load_ref(version.model, ref) != version:
            with suppress(OSError):
                self._refs.mkdir(exist_ok=True)
                content = version.model_dump_json().encode()
                write_atomically(self._ref_file(version.model, ref), content)

    def load_ref(self, model: str, ref: int | str) -> VersionView | None:
        try:
            return read_answer(VersionView, self._ref_file(model, ref).read_bytes())
        except (OSError, ValidationError):
            return None

    def delete_ref(self, model: str, ref: int | str) -> None:
        with suppress(OSError):
            self._ref_file(model, ref).unlink()

    def delete_unused(self) -> None:
        for folder in self.folders():
            with suppress(OSError), locked(folder, wait=False) as acquired:
                if acquired and time.time() - folder.stat().st_mtime > _MAX_UNUSED_SECONDS:
                    shutil.rmtree(folder)

    def _ref_file(self, model: str, ref: int | str) -> Path:
        return self._refs / hashed_name(self._url, model, str(ref))
