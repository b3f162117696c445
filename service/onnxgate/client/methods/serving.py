"""The methods of `Client` for delivering a published version to where it is served."""

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from onnxgate.client.connection import model_path
from onnxgate.client.methods.connection import AnyPath, ConnectionMethods, Ref
from onnxgate.client.publishing.bundles import download_bundle
from onnxgate.client.publishing.cache import fetch_through_cache
from onnxgate.client.publishing.runtime import import_onnxruntime
from onnxgate.client.publishing.sync import Synced, sync_model
from onnxgate.domain.documents.validation import validate
from onnxgate.domain.formats.layouts import Layout, LayoutOptions
from onnxgate.domain.versions import ServableVersion, VersionView

if TYPE_CHECKING:
    from onnxruntime import InferenceSession, SessionOptions

Provider = str | tuple[str, Mapping[str, Any]]


class ServingMethods(ConnectionMethods):
    def published(self, model: str, ref: Ref) -> ServableVersion:
        """Get a version that was published and is not withdrawn, or else raise `Problem`.

        Here `"latest"` is the newest such version.
        """
        return self._connection.call(ServableVersion, "GET", model_path(model, "published", ref))

    def fetch(
        self, model: str, ref: Ref, *, graph: str | None = None, offline_ok: bool = False
    ) -> Path:
        """Download a published version into the local cache, and return the path of `model.onnx`.

        Companion files are beside it. Of several graphs, `graph` names the one whose path to
        return. Without it, the result is their folder.

        Cached files are verified too. With `offline_ok`, if the registry is down, it warns and
        returns the version that `ref` named when it was last fetched.
        """
        version, folder = self._fetch(model, ref, offline_ok)
        return folder / version.path_to_load(graph)

    def session(
        self,
        model: str,
        ref: Ref,
        *,
        graph: str | None = None,
        providers: Sequence[Provider] = ("CPUExecutionProvider",),
        options: "SessionOptions | None" = None,
        offline_ok: bool = False,
    ) -> "InferenceSession":
        """Get a published version with `fetch`, and open it in the installed onnxruntime.

        `providers` and `options` are passed to `onnxruntime.InferenceSession`. A version of several
        graphs needs `graph`.
        """
        onnxruntime = import_onnxruntime()
        version, folder = self._fetch(model, ref, offline_ok)
        path = folder / version.graph_path(graph)
        return onnxruntime.InferenceSession(str(path), options, providers=list(providers))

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
        """Download a published version as a model repository in a `.tar.gz`, and return its path.

        - `layout` is `"triton"`, `"kserve"` or `"openvino"`.
        - `name` serves the model under another name.
        - `max_batch_size` lets Triton batch requests along the first dimension, up to that size.
        """
        options = _layout_options(name, max_batch_size)
        return download_bundle(self._connection, model, ref, layout, options, Path(target))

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
        """Make the model repository in the folder `repository` serve a published version.

        `layout`, `name` and `max_batch_size` work as in `bundle`. `extra_config` is appended to
        Triton's `config.pbtxt`. After an error, the repository still serves what it did before.

        The result has `model`, `version`, `digest`, `path` (the model's folder) and `changed`.
        """
        options = _layout_options(name, max_batch_size)
        root = Path(repository)
        return sync_model(self._connection, model, ref, root, layout, options, extra_config)

    def _fetch(self, model: str, ref: Ref, offline_ok: bool) -> tuple[VersionView, Path]:
        resolve = partial(self.published, model, ref)
        return fetch_through_cache(self._connection, model, ref, resolve, offline_ok=offline_ok)


def _layout_options(name: str | None, max_batch_size: int) -> LayoutOptions:
    return validate(LayoutOptions, {"name": name, "max_batch_size": max_batch_size}, "the request")
