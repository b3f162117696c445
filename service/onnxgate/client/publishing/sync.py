"""Make a serving system's model repository serve a published version."""

from pathlib import Path

from onnxgate.client.connection import Connection, model_path
from onnxgate.client.disk import locked
from onnxgate.client.downloads import stage_files
from onnxgate.client.publishing.repository import ModelFolder
from onnxgate.domain.base import Record
from onnxgate.domain.errors import Problem, Unavailable
from onnxgate.domain.formats.layouts import Layout, LayoutOptions, arrange
from onnxgate.domain.versions import ServableVersion

_SIGNATURE_WAIT_SECONDS = 10


class Synced(Record):
    """What a model's folder serves after a sync."""

    model: str
    version: int
    digest: str
    path: Path
    changed: bool


def sync_model(
    connection: Connection,
    model: str,
    ref: int | str,
    repository: Path,
    layout: Layout,
    options: LayoutOptions,
    extra_config: str,
) -> Synced:
    def resolve() -> ServableVersion:
        wait = {} if layout == "openvino" else {"wait": _SIGNATURE_WAIT_SECONDS}
        path = model_path(model, "published", ref)
        return connection.call(ServableVersion, "GET", path, params=wait)

    repository.mkdir(parents=True, exist_ok=True)
    with locked(repository):
        version = resolve()
        while True:
            model_layout = arrange(version, layout, options, extra_config)
            folder = ModelFolder(repository, version, model_layout)
            folder.require_made_by_sync()
            folder.clear_scratch()
            if had_files := folder.has_files():
                break
            stage_files(connection, version, version.files, folder.staging, folder.file_folders())
            # The alias may have been rolled back during the download.
            staged, version = version, resolve()
            if version.version == staged.version:
                folder.add_staged_files()
                break
        fallback = _fallback(connection, model, folder) if model_layout.has_fallback else None
        changed = folder.serve_this_version(fallback) or not had_files
    return Synced(
        model=version.model,
        version=version.version,
        digest=version.digest,
        path=folder.path,
        changed=changed,
    )


def _fallback(connection: Connection, model: str, folder: ModelFolder) -> int | None:
    """The highest of the folder's lower versions that is intact and may still be served."""
    for number in folder.lower_versions():
        try:
            version = connection.call(
                ServableVersion, "GET", model_path(model, "published", number)
            )
        except Unavailable:  # the next round decides
            return number
        except Problem:
            continue
        if folder.has_files_of(version):
            return number
    return None
