"""Make a serving system's model repository serve a published version."""

from pathlib import Path

from onnxgate.client.connection import Connection, model_path
from onnxgate.client.disk import locked
from onnxgate.client.downloads import stage_files
from onnxgate.client.publishing.repository import ModelFolder, drop_other_graphs
from onnxgate.domain.base import Record
from onnxgate.domain.errors import Problem, Unavailable
from onnxgate.domain.formats.layouts import Layout, LayoutOptions, arrange
from onnxgate.domain.versions import ServableVersion

_SIGNATURE_WAIT_SECONDS = 20


class Synced(Record):
    """What a model's folder serves after a sync."""

    model: str
    version: int
    digest: str
    path: Path
    """The model's folder. For several graphs, the repository."""
    changed: bool
    graphs: dict[str, Path] = {}
    """The folder of each of several graphs."""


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
            folders = [
                ModelFolder(repository, served, arrange(served, layout, options, extra_config))
                for served in version.served_models()
            ]
            if not (lacking := _stage_lacking(connection, folders)):
                break
            # The alias may have been rolled back during the download.
            staged, version = version, resolve()
            if version.version == staged.version:
                break
        fallbacks = [_fallback(connection, model, folder) for folder in folders]
        # All is on disk before any graph changes, so they change within moments of each other.
        for folder in lacking:
            folder.add_staged_files()
        changes = [folder.serve_this_version() for folder in folders]
        changes += map(ModelFolder.drop_other_versions, folders, fallbacks)
        paths = [folder.path for folder in folders]
        changes.append(drop_other_graphs(repository, options.name or version.model, paths))
    return Synced(
        model=version.model,
        version=version.version,
        digest=version.digest,
        path=repository if version.graphs else paths[0],
        changed=any(changes) or bool(lacking),
        graphs={graph.name: path for graph, path in zip(version.graphs, paths, strict=False)},
    )


def _stage_lacking(connection: Connection, folders: list[ModelFolder]) -> list[ModelFolder]:
    """Download the files of each folder that lacks them, and return those folders."""
    for folder in folders:
        folder.require_made_by_sync()
        folder.clear_scratch()
    lacking = [folder for folder in folders if not folder.has_files()]
    for folder in lacking:
        served, held = folder.version, folder.file_folders()
        stage_files(connection, served, served.files, folder.staging, held, held)
    return lacking


def _fallback(connection: Connection, model: str, folder: ModelFolder) -> int | None:
    """The highest of the folder's lower versions that is intact and may still be served."""
    for number in folder.lower_versions() if folder.layout.has_fallback else ():
        try:
            version = connection.call(
                ServableVersion, "GET", model_path(model, "published", number)
            )
        except Unavailable:  # the next round decides
            return number
        except Problem:
            continue
        if any(map(folder.has_files_of, version.served_models())):
            return number
    return None
