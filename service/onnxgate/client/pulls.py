"""Pull a version into a folder that may hold another one, and files of the user's own."""

from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from onnxgate.client.connection import Connection, api_path
from onnxgate.client.disk import file_matches, locked, write_atomically
from onnxgate.client.downloads import replace_files, safe_files
from onnxgate.domain.errors import Conflict, quoted
from onnxgate.domain.files import GRAPH_FILE, FileView, inner_path
from onnxgate.domain.versions import VersionView
from onnxgate.hashing import file_sha256

#: Lists what pulls wrote, so that the next can remove the files that its version lacks.
_RECORD_FILE = ".onnxgate"
_RECORD = TypeAdapter(list[FileView])


def pull_version(connection: Connection, version: VersionView, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    record, is_whole = folder / _RECORD_FILE, bool(version.companions or version.graphs)
    with locked(folder):
        earlier, paths = _read(record), {file.path for file in version.files}
        _refuse_to_overwrite(connection, version, folder, {file.path for file in earlier})
        # A file that the user has changed since is theirs.
        obsolete = [f for f in earlier if f.path not in paths and file_matches(folder / f.path, f)]
        if is_whole and not earlier and GRAPH_FILE not in paths:
            obsolete = _lone_version_in(connection, version.model, folder, paths)
        if is_whole and (added := [file for file in version.files if file not in earlier]):
            write_atomically(record, _RECORD.dump_json(earlier + added))  # in case this is killed
        replace_files(connection, version, folder, [file.path for file in obsolete])
        if is_whole and _read(record) != version.files:
            write_atomically(record, _RECORD.dump_json(version.files))
        elif earlier and not is_whole:
            record.unlink()


def _refuse_to_overwrite(
    connection: Connection, version: VersionView, folder: Path, pulled: set[str]
) -> None:
    """The folder may be a project with a `README.md` of its own, which no version could restore."""
    new = set(version.companions) - pulled
    taken = [
        file.path
        for file in version.files
        if file.path in new
        and (there := folder / file.path).exists()
        and not (file_matches(there, file) or _versions_with(connection, version.model, there))
    ]
    if taken:
        raise Conflict(
            "foreign_folder",
            f"The pull would overwrite {quoted(taken)} in {folder.resolve()}. Choose another "
            "folder, or move that away.",
        )


def _read(record: Path) -> list[FileView]:
    try:
        files = _RECORD.validate_json(record.read_bytes())
    except (OSError, ValidationError):
        return []
    return [file for file in files if inner_path(file.path) == file.path]


def _lone_version_in(
    connection: Connection, model: str, folder: Path, kept: set[str]
) -> list[FileView]:
    """The files of an earlier pull of one bare graph, which leaves no record."""
    for found in _versions_with(connection, model, folder / GRAPH_FILE):
        if found.graph_paths == [GRAPH_FILE]:
            others = (file for file in safe_files(found) if file.path not in kept)
            return [file for file in others if file_matches(folder / file.path, file)]
    return []


def _versions_with(connection: Connection, model: str, file: Path) -> list[VersionView]:
    if not file.is_file():
        return []
    found = connection.get_list(VersionView, api_path("versions"), file_digest=file_sha256(file))
    return [version for version in found if version.model == model]
