"""Immutable objects by key: content-addressed blobs, and uploads that wait for their job."""

from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

from onnxgate.domain.errors import Invalid
from onnxgate.settings import Settings
from onnxgate.store.storage.base import Storage
from onnxgate.store.storage.cache import BlobCache
from onnxgate.store.storage.folder import FolderStorage


def storage_folder(settings: Settings) -> Path | None:
    """None unless the storage is a folder."""
    url = urlsplit(settings.storage_url or "")
    if url.scheme == "file":
        return Path(url2pathname(url.path))
    return None if url.scheme else Path(settings.storage_url or settings.data_dir).resolve()


def open_storage(settings: Settings) -> Storage:
    if folder := storage_folder(settings):
        return FolderStorage(folder)
    url = urlsplit(settings.storage_url or "")
    if url.scheme == "s3" and url.netloc:
        return _open_s3(url.netloc, url.path.strip("/"), settings)
    raise Invalid(
        "invalid_setting", "ONNXGATE_STORAGE_URL must be a folder, or s3://bucket/prefix."
    )


def _open_s3(bucket: str, prefix: str, settings: Settings) -> Storage:
    try:
        from onnxgate.store.storage.s3 import S3Storage
    except ModuleNotFoundError as error:
        advice = "Install onnxgate with its `s3` extra."
        raise Invalid("missing_extra", f"S3 storage needs {error.name}. {advice}") from None
    return S3Storage(bucket, prefix, BlobCache(settings.data_dir / "cache", settings.cache_bytes))
