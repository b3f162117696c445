"""Find what a push sends: graphs, the external data that they name, and companion files."""

import glob
import os
import posixpath
import tarfile
import zipfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from onnxgate.client.sources import UploadSource, external_locations, require_content, tar_source
from onnxgate.domain.errors import Invalid
from onnxgate.domain.file_names import place_graphs, require_valid_names
from onnxgate.domain.files import GRAPH_FILE, inner_path
from onnxgate.domain.selection import FileSelection, is_graph, is_hidden

#: An empty hidden file, so that the server takes no folder of the model for a wrapper.
_TOP_MARKER = ".onnxgate"


class FilesLeftOut(UserWarning):
    """A push did not take every file of its folder or archive."""


@dataclass(frozen=True)
class ModelUpload:
    source: UploadSource
    options: dict[str, Any] = field(default_factory=dict)
    """What the request must say of its files. Older servers refuse any, so none is a default."""
    left_out: list[str] = field(default_factory=list)


def model_upload(
    path: Path, selection: FileSelection, required: Callable[[], list[str]]
) -> ModelUpload:
    """`required` gives the policy's `contract.files`, which the server looks for in an archive."""
    if not path.is_dir():
        require_content(path)
        if not is_graph(path.name) and (tarfile.is_tarfile(path) or zipfile.is_zipfile(path)):
            options = selection.model_dump(exclude_defaults=True)
            return ModelUpload(UploadSource(path.name, [path]), options)
        if selection.all_files:
            raise Invalid("no_file", f"{path} is one file. To take all files, push its folder.")
    folder = path if path.is_dir() else path.parent
    files = [_path_in(folder, file) for file in selection.files]
    selection = selection.model_copy(update={"files": files, "required": required()})
    found = {file for file in files if (folder / file).is_file()} | _required(folder, selection)
    if path.is_dir():
        found |= set(_walk(folder, selection))
    graphs = _graphs(path, found, selection)
    data = {graph: _data_files(folder / graph) for graph in graphs}
    data_paths = [posixpath.join(posixpath.dirname(g), name) for g in graphs for name in data[g]]
    companions, left_out = selection.companions({*found, *graphs}, graphs, data_paths)
    if len(graphs) == 1 and not companions:
        return ModelUpload(_lone_graph(folder / graphs[0], data[graphs[0]]), {}, left_out)

    for name in companions if len(graphs) == 1 else (*graphs, *data_paths, *companions):
        _require_file_inside(folder, name)
    require_valid_names(place_graphs(data), companions)  # before gigabytes are sent
    members: dict[str, Path | bytes] = {_TOP_MARKER: b""}
    members |= {name if is_graph(name) else GRAPH_FILE: folder / name for name in graphs}
    members |= {name: folder / name for name in (*data_paths, *companions)}
    hidden = [name for name in (*graphs, *companions) if is_hidden(name)]
    options = {"all_files": True, "files": hidden, "exclude": [f"/{_TOP_MARKER}"]}
    return ModelUpload(tar_source(path.name, members), options, left_out)


def _graphs(path: Path, found: set[str], selection: FileSelection) -> list[str]:
    named = filter(is_graph, selection.named(found))
    if not path.is_dir():
        return sorted({path.name, *named})
    top = [file.name for file in path.glob("*.onnx") if not selection.excludes(file.name)]
    if len(top) == 1 and not selection.all_files:
        return sorted({*top, *named})
    if graphs := selection.graphs(found):
        return graphs
    raise Invalid("no_file", f"{path} has no .onnx file that is not hidden or excluded.")


def _required(folder: Path, selection: FileSelection) -> set[str]:
    globs = [glob.escape(p).replace("[*]", "*") for p in selection.required if inner_path(p) == p]
    found = (path for each in globs for path in glob.glob(each, root_dir=folder))  # noqa: PTH207
    return {Path(path).as_posix() for path in found if (folder / path).is_file()}


def _lone_graph(file: Path, data_files: list[str]) -> UploadSource:
    if not data_files:
        return UploadSource(file.name, [file], [GRAPH_FILE])
    data = {name: file.parent / name for name in data_files}
    return tar_source(file.name, data | {file.name if file.suffix == ".onnx" else GRAPH_FILE: file})


def _data_files(graph: Path) -> list[str]:
    """What is missing or leaves the folder is not sent, and the server says what is wrong."""
    require_content(graph)
    inside = filter(None, map(inner_path, external_locations(graph)))
    return sorted({name for name in inside if (graph.parent / name).is_file()})


def _walk(folder: Path, selection: FileSelection, prefix: str = "") -> Iterator[str]:
    """All but folders. One that is not entered stands for its contents, with a trailing `/`."""
    for entry in folder.iterdir():
        path = f"{prefix}{entry.name}"
        if entry.is_symlink() or not entry.is_dir():
            yield path
        elif not (is_hidden(path) or selection.excludes(path)):
            readable = os.access(entry, os.R_OK | os.X_OK)
            yield from _walk(entry, selection, f"{path}/") if readable else [path]
        else:
            yield f"{path}/"


def _path_in(folder: Path, file: str) -> str:
    """A file may be named from the model's folder, or from the working folder."""
    given = folder / file if (folder / file).exists() or not Path(file).exists() else Path(file)
    relative = os.path.relpath(given.parent.resolve() / given.name, folder.resolve())
    if (path := inner_path(relative)) is None:
        raise Invalid("unsafe_path", f"`{file}` is outside the model's folder. Copy it in first.")
    return path


def _require_file_inside(folder: Path, name: str) -> None:
    target = Path(os.path.realpath(folder / name))
    if not target.is_relative_to(folder.resolve()):
        raise Invalid(
            "unsafe_path",
            f"`{name}` is a link that leaves the model's folder. Push a copy that has the file "
            "itself (cp -rL makes one), or leave it out with `--exclude`.",
        )
    if not (target.is_file() and os.access(target, os.R_OK)):
        raise Invalid(
            "no_file", f"`{name}` is not a file that you can read. Leave it out with `--exclude`."
        )
