"""Divide an upload of cases among a version's graphs. Each has its own subfolder or file."""

import posixpath
import tarfile
from collections.abc import Mapping
from pathlib import Path

from onnxgate.domain.errors import Invalid, quoted
from onnxgate.domain.selection import is_hidden
from onnxgate_workers.engine.archives import Unpacker, by_path, is_archive
from onnxgate_workers.engine.calls import SplitCases, SplitCasesRequest, Workspace
from onnxgate_workers.engine.content import Content, extents_of


def split_cases(request: SplitCasesRequest, workspace: Workspace) -> SplitCases:
    upload, files = Content(request.upload), {}
    if is_archive(upload):
        entries = by_path(Unpacker(workspace.config.limits, workspace.scratch).unpack(upload))
        files = _unwrapped(entries, request.graphs)
    owners = {path: _owner(path, request.graphs) for path in files}
    if request.named and not any(owners.values()):
        return SplitCases(by_graph={request.named: request.upload})
    if (stray := [path for path in files if owners[path] is None]) or not files:
        found = f" No graph has the name of {quoted(stray)}." if any(owners.values()) else ""
        raise Invalid(
            "graph_required",
            f"The version has several graphs: {quoted(request.graphs, most=50)}. Put the cases of "
            f"each in a subfolder of its name, or name one with `--graph`.{found}",
        )
    shares = {
        graph: _tar(
            {path: files[path] for path in files if owners[path] == graph}, workspace.scratch
        )
        for graph in request.graphs
        if graph in owners.values()
    }
    return SplitCases(by_graph=extents_of(shares))


def _unwrapped(entries: Mapping[str, Content], graphs: list[str]) -> dict[str, Content]:
    """Without the folders that wrap every file, unless one of them is a graph's."""
    shared = posixpath.commonpath([posixpath.dirname(path) for path in entries] or [""])
    visible = [path for path in entries if not is_hidden(path.removeprefix(f"{shared}/"))]
    names = shared.split("/") if shared else []
    for depth in range(len(names), -1, -1):
        files = {path.split("/", depth)[depth]: entries[path] for path in visible}
        if any(_owner(path, graphs) for path in files):
            break
    return files


def _owner(path: str, graphs: list[str]) -> str | None:
    top, is_folder, _ = path.partition("/")
    name = top if is_folder else posixpath.splitext(top.removesuffix(".gz"))[0]
    return name if name in graphs else None


def _tar(files: Mapping[str, Content], scratch: Path) -> Content:
    """An archive that refers to the files' bytes, and does not copy them."""
    if len(files) == 1 and "/" not in (path := next(iter(files))):
        return files[path]
    headers = []
    for path, content in files.items():
        entry = tarfile.TarInfo(path)
        entry.size = len(content)
        headers.append(entry.tobuf(tarfile.PAX_FORMAT))
    end = 2 * tarfile.BLOCKSIZE
    framing = Content.written([bytes(end), *headers], scratch)
    extents, offset = [], end
    for header, content in zip(headers, files.values(), strict=True):
        padding = framing.part(0, -len(content) % tarfile.BLOCKSIZE)
        extents += [*framing.part(offset, len(header)).extents, *content.extents, *padding.extents]
        offset += len(header)
    return Content([*extents, *framing.part(0, end).extents])
