"""Fetch a published version into the local cache, or take it from there if the registry is down."""

import warnings
from collections.abc import Callable
from pathlib import Path

from onnxgate.client.connection import Connection
from onnxgate.client.disk import file_matches
from onnxgate.client.downloads import download_version
from onnxgate.client.version_cache import VersionCache
from onnxgate.domain.errors import Problem, Unavailable
from onnxgate.domain.versions import VersionView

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
    cache = VersionCache(connection.url)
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
