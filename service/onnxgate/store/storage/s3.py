"""Storage in an S3 bucket. Keys, region and endpoint come from the usual `AWS_` settings."""

import hashlib
import logging
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import cached_property
from http import HTTPStatus
from pathlib import Path
from typing import Any, NamedTuple
from uuid import uuid4

import boto3
import botocore.exceptions
from boto3.exceptions import Boto3Error
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError
from s3transfer.exceptions import RetriesExceededError, S3DownloadFailedError

from onnxgate.domain.errors import Problem, Unavailable
from onnxgate.store.storage.base import BLOBS, BLOCK, ObjectInfo, damaged, digest_in, sha256_of
from onnxgate.store.storage.cache import BlobCache

_TRANSFER_CONFIG = Config(
    connect_timeout=5,
    read_timeout=60,
    retries={"mode": "standard", "total_max_attempts": 3},
    max_pool_connections=32,
)
_PROBE_CONFIG = Config(connect_timeout=2, read_timeout=2, retries={"total_max_attempts": 1})
_TRANSIENT_CODES = ("RequestTimeout", "SlowDown", "Throttling", "429", "408")
_EXPIRED_CODES = ("ExpiredToken", "TokenRefreshRequired")
_MISSING_CODES = ("NoSuchKey", "404")
#: Waiting cannot fix these.
_WRONG_SETTINGS = (
    botocore.exceptions.ConfigNotFound,
    botocore.exceptions.ConfigParseError,
    botocore.exceptions.InvalidConfigError,
    botocore.exceptions.InvalidRegionError,
    botocore.exceptions.NoCredentialsError,
    botocore.exceptions.NoRegionError,
    botocore.exceptions.ParamValidationError,
    botocore.exceptions.PartialCredentialsError,
    botocore.exceptions.ProfileNotFound,
)
_BROKEN_TRANSFERS = (BotoCoreError, Boto3Error, RetriesExceededError, S3DownloadFailedError)

log = logging.getLogger("onnxgate.store.s3")  # operators filter logs by this name


class _Head(NamedTuple):
    size: int
    etag: str

    def cache_name(self, digest: str) -> str:
        """With the ETag in it, a good copy is never used for an object that was changed."""
        return f"{digest}-{hashlib.sha256(self.etag.encode()).hexdigest()[:16]}"


class S3Storage:
    def __init__(self, bucket: str, prefix: str, cache: BlobCache) -> None:
        self._bucket = bucket
        self._prefix = f"{prefix}/" if prefix else ""
        self._cache = cache

    def put(self, key: str, source: Path) -> None:
        with source.open("rb") as file, self._translated(key):
            self._client.upload_fileobj(Fileobj=file, **self._location(key))
        if (digest := digest_in(key)) and (head := self._head(key)):
            self._cache.add(head.cache_name(digest), source)

    def fetch(self, key: str, folder: Path) -> Path:
        target = folder / key.rpartition("/")[2]
        if (head := self._head(key)) is None:
            raise damaged(key, "missing")
        digest = digest_in(key)
        partial = folder / uuid4().hex
        cached = digest and self._cache.link_to(head.cache_name(digest), partial)
        if not (cached and sha256_of(partial) == digest):
            partial.unlink(missing_ok=True)
            with partial.open("wb") as file, self._translated(key):
                self._client.download_fileobj(Fileobj=file, **self._location(key))
            if digest:
                self._cache.add(head.cache_name(digest), partial)
        return partial.replace(target)

    def read(self, key: str, offset: int, length: int) -> Iterator[bytes]:
        if not length:
            return
        with self._translated(key):
            wanted = f"bytes={offset}-{offset + length - 1}"
            answer = self._client.get_object(Range=wanted, **self._location(key))
            with closing(answer["Body"]) as body:
                if answer["ContentLength"] != length:
                    raise damaged(key, "cut short")
                yield from body.iter_chunks(BLOCK)

    def local_path(self, key: str) -> Path | None:
        """Never the cache's file, which may be evicted at any moment."""
        return None

    def delete(self, key: str) -> None:
        with self._translated(key):
            self._client.delete_object(**self._location(key))

    def size(self, key: str) -> int | None:
        head = self._head(key)
        return head.size if head else None

    def entries(self, prefix: str) -> Iterator[ObjectInfo]:
        with self._translated(prefix):
            pages = self._client.get_paginator("list_objects_v2").paginate(
                Bucket=self._bucket, Prefix=self._prefix + prefix
            )
            for found in (each for page in pages for each in page.get("Contents", ())):
                key = found["Key"].removeprefix(self._prefix)
                yield ObjectInfo(key, found["Size"], found["LastModified"])

    def probe(self) -> None:
        with self._translated(BLOBS):
            self._probe_client.list_objects_v2(
                Bucket=self._bucket, Prefix=self._prefix + BLOBS, MaxKeys=1
            )

    @cached_property
    def _client(self) -> Any:
        """Made on first use, so that no connection crosses a fork."""
        return self._new_client(_TRANSFER_CONFIG)

    @cached_property
    def _probe_client(self) -> Any:
        return self._new_client(_PROBE_CONFIG)

    def _new_client(self, config: Config) -> Any:
        try:
            return boto3.Session().client("s3", config=config)
        except ValueError as error:  # an endpoint that is no URL
            raise self._refusal(str(error)) from None

    def _location(self, key: str) -> dict[str, str]:
        return {"Bucket": self._bucket, "Key": self._prefix + key}

    def _head(self, key: str) -> _Head | None:
        with self._translated(key):
            try:
                answer = self._client.head_object(**self._location(key))
            except ClientError as error:
                if _is_transient(error):
                    raise
                return self._head_by_get(key)
            return _Head(answer["ContentLength"], answer["ETag"])

    def _head_by_get(self, key: str) -> _Head | None:
        """A HEAD's refusal has no body, so it cannot say that the bucket or the token is gone."""
        try:
            answer = self._client.get_object(**self._location(key))
        except ClientError as error:
            if _code(error) in _MISSING_CODES:
                return None
            raise
        answer["Body"].close()
        return _Head(answer["ContentLength"], answer["ETag"])

    @contextmanager
    def _translated(self, key: str) -> Iterator[None]:
        """Tell damage, a refusal and an outage apart: only the last is worth a retry."""
        try:
            yield
        except ClientError as error:
            code = _code(error)
            if code in _MISSING_CODES:
                raise damaged(key, "missing") from None
            if code == "InvalidRange":
                raise damaged(key, "cut short") from None
            if code in _EXPIRED_CODES:
                raise self._outage(error, "says that the server's AWS token has expired") from None
            raise (self._outage(error) if _is_transient(error) else self._refusal(code)) from None
        except _WRONG_SETTINGS as error:
            raise self._refusal(str(error)) from None
        except _BROKEN_TRANSFERS as error:
            raise self._outage(error) from None

    def _outage(self, error: Exception, what: str = "does not answer") -> Unavailable:
        log.warning("S3 is unavailable: %s", error)
        return Unavailable("storage_unavailable", f"The bucket `{self._bucket}` {what}. Try again.")

    def _refusal(self, why: str) -> Problem:
        return Problem(
            "storage_refused",
            f"The bucket `{self._bucket}` cannot be used ({why}). Check ONNXGATE_STORAGE_URL, and "
            "the server's AWS_ settings and permissions.",
        )


def _code(error: ClientError) -> str:
    return str(error.response.get("Error", {}).get("Code"))


def _is_transient(error: ClientError) -> bool:
    status = error.response.get("ResponseMetadata", {}).get("HTTPStatusCode", 0)
    return status >= HTTPStatus.INTERNAL_SERVER_ERROR or _code(error) in _TRANSIENT_CODES
