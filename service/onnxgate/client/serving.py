"""Take published versions into service."""

import os
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import httpx

from onnxgate.client.cache import Cache
from onnxgate.client.connection import path, raise_for_problem, version_path
from onnxgate.client.disk import holds, locked
from onnxgate.client.models import AnyPath, Ref
from onnxgate.client.publishing import PublishingCalls
from onnxgate.client.repository import ModelFolder
from onnxgate.domain.base import Record
from onnxgate.domain.documents import validate
from onnxgate.domain.errors import Problem, Unavailable
from onnxgate.domain.files import GRAPH_FILE
from onnxgate.domain.formats.layouts import Layout, LayoutOptions, arrange
from onnxgate.domain.versions import VersionView

if TYPE_CHECKING:
    from onnxruntime import InferenceSession, SessionOptions

Provider = str | tuple[str, Mapping[str, Any]]


class Synced(Record):
    model: str
    version: int
    digest: str
    path: Path
    changed: bool


class ServingCalls(PublishingCalls):
    def published(self, model: str, ref: Ref) -> VersionView:
        """A version that was published and is not withdrawn. `latest` is the newest such."""
        return self._call(VersionView, "GET", path("models", model, "published", ref))

    def fetch(self, model: str, ref: Ref, *, offline_ok: bool = False) -> Path:
        """The path of a published version's `model.onnx` in this machine's cache, verified.

        With `offline_ok`, a registry that is down gives what `ref` was when it was last fetched.
        """
        cache = Cache(self.url)
        try:
            version = self.published(model, ref)
        except Unavailable:
            if not offline_ok or (last := cache.recall(model, ref)) is None:
                raise
            folder = cache.folder_of(last)
            if not all(holds(folder / file.path, file) for file in last.files):
                raise
            message = f"{self.url} is down. Using the cached version {last.version} of {model}."
            warnings.warn(message, stacklevel=2)
            return folder / GRAPH_FILE
        except Problem as problem:
            if problem.code == "not_published":
                cache.forget(model, ref)
            raise
        graph = self._download_version(version, cache.folder_of(version), cache.folders())
        cache.remember(ref, version)
        cache.drop_unused()
        return graph

    def session(
        self,
        model: str,
        ref: Ref,
        *,
        providers: Sequence[Provider] = ("CPUExecutionProvider",),
        options: "SessionOptions | None" = None,
        offline_ok: bool = False,
    ) -> "InferenceSession":
        """Open a published version in onnxruntime, through the cache."""
        graph = self.fetch(model, ref, offline_ok=offline_ok)
        os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # it is read at the import
        import onnxruntime

        return onnxruntime.InferenceSession(graph, options, providers=list(providers))

    def bundle(
        self,
        model: str,
        ref: Ref,
        target: AnyPath,
        layout: Layout = "triton",
        *,
        name: str | None = None,
        max_batch_size: int = 0,
    ) -> Path:
        """Write a published version as a `.tar.gz` that holds a model repository."""
        target = Path(target)
        url = version_path(model, ref, "bundles", f"{layout}.tar.gz")
        params = _options(name, max_batch_size).model_dump(exclude_defaults=True)
        target.parent.mkdir(parents=True, exist_ok=True)
        partial = target.with_name(f".onnxgate-{os.urandom(6).hex()}.part")
        try:
            with self._http.stream("GET", url, params=params) as answer, partial.open("wb") as file:
                raise_for_problem(answer)
                self._tell(f"Downloading {target.name}")
                file.writelines(answer.iter_bytes())
            return partial.replace(target)
        except (httpx.RemoteProtocolError, httpx.ReadError) as error:
            raise Unavailable(
                "download_interrupted",
                f"The bundle broke off ({error}). If that happens again, a stored file may be "
                "damaged: run `onnxgate fsck` on the server.",
            ) from error
        except httpx.TransportError as error:
            raise self._unreachable(error) from error
        finally:
            partial.unlink(missing_ok=True)

    def sync(
        self,
        model: str,
        ref: Ref,
        repository: AnyPath,
        layout: Layout = "triton",
        *,
        name: str | None = None,
        max_batch_size: int = 0,
        extra_config: str = "",
    ) -> Synced:
        """Make a model repository serve a published version. On any error, what it served stays.

        `extra_config` is appended to Triton's `config.pbtxt`.
        """
        options, root = _options(name, max_batch_size), Path(repository)
        root.mkdir(parents=True, exist_ok=True)
        with locked(root):
            version = self.published(model, ref)
            while True:
                plan = arrange(version, layout, options, extra_config)
                folder = ModelFolder(root, version, plan)
                folder.require_ours()
                if had_files := folder.has_files():
                    break
                self._stage(version, version.files, folder.staging, folder.relatives())
                # The download took time, in which the version may have been rolled back from.
                staged, version = version, self.published(model, ref)
                if version.version == staged.version:
                    folder.add_staged_files()
                    break
            changed = folder.serve_only_this() or not had_files
        return Synced(
            model=model,
            version=version.version,
            digest=version.digest,
            path=folder.path,
            changed=changed,
        )


def _options(name: str | None, max_batch_size: int) -> LayoutOptions:
    return validate(LayoutOptions, {"name": name, "max_batch_size": max_batch_size}, "the request")
