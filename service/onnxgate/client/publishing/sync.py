"""Make a serving system's model repository serve a published version."""

from collections.abc import Callable
from pathlib import Path

from onnxgate.client.connection import Connection
from onnxgate.client.disk import locked
from onnxgate.client.downloads import stage_files
from onnxgate.client.publishing.repository import ModelFolder
from onnxgate.domain.base import Record
from onnxgate.domain.formats.layouts import Layout, LayoutOptions, arrange
from onnxgate.domain.versions import VersionView


class Synced(Record):
    """What a model's folder serves after a sync."""

    model: str
    version: int
    digest: str
    path: Path
    changed: bool


def sync_model(
    connection: Connection,
    resolve: Callable[[], VersionView],
    repository: Path,
    layout: Layout,
    options: LayoutOptions,
    extra_config: str,
) -> Synced:
    """`resolve` asks the registry which version to serve."""
    repository.mkdir(parents=True, exist_ok=True)
    with locked(repository):
        version = resolve()
        while True:
            model_layout = arrange(version, layout, options, extra_config)
            folder = ModelFolder(repository, version, model_layout)
            folder.require_made_by_sync()
            if had_files := folder.has_files():
                break
            stage_files(connection, version, version.files, folder.staging, folder.file_folders())
            # The alias may have been rolled back during the download.
            staged, version = version, resolve()
            if version.version == staged.version:
                folder.add_staged_files()
                break
        changed = folder.serve_only_this_version() or not had_files
    return Synced(
        model=version.model,
        version=version.version,
        digest=version.digest,
        path=folder.path,
        changed=changed,
    )
