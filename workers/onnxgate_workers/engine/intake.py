"""Turn an upload into a version's files: its graphs, their external data and its companions."""

import posixpath

from onnxgate.domain.errors import Invalid, Problem, quoted
from onnxgate.domain.file_names import place_graphs, require_valid_names
from onnxgate.domain.files import GRAPH_FILE
from onnxgate.domain.limits import Limits
from onnxgate.domain.selection import FileSelection, is_graph
from onnxgate_workers.engine.archives import Unpacker, by_path, is_archive
from onnxgate_workers.engine.calls import IntakeRequest, IntakeResult, Workspace
from onnxgate_workers.engine.content import Content
from onnxgate_workers.engine.file_types import describe_archive
from onnxgate_workers.engine.graph import OnnxModel
from onnxgate_workers.engine.graph.validation import validate

#: The (offset, length) of the tensors in each file of a graph.
_Weights = dict[str, list[tuple[int, int]]]


def read_upload(request: IntakeRequest, workspace: Workspace) -> IntakeResult:
    workspace.progress("Reading the upload")
    upload, limits = Content(request.upload), workspace.config.limits
    entries = {GRAPH_FILE: upload}
    if is_archive(upload):
        entries = _unwrapped(by_path(Unpacker(limits, workspace.scratch).unpack(upload)))
    paths = _graph_paths(entries, request.selection)
    weights = {path: _read_graph(entries, path, limits, named=len(paths) > 1) for path in paths}
    graphs = place_graphs({path: sorted(weights[path].keys() - {GRAPH_FILE}) for path in paths})

    result = IntakeResult(graphs=graphs, files={}, weights={}, companions={}, left_out=[])
    used = set()
    for path, graph in zip(paths, graphs, strict=True):
        in_upload = graph.model_copy(update={"path": path})
        for own_path, ranges in weights[path].items():
            source, target = in_upload.path_of(own_path), graph.path_of(own_path)
            used.add(source)
            result.files[target] = entries[source].extents
            result.weights[target] = sorted({*result.weights.get(target, ()), *ranges})
    companions, result.left_out = request.selection.companions(entries, paths, used)
    require_valid_names(graphs, companions)
    result.companions = {path: entries[path].extents for path in companions}
    return result


def _unwrapped(entries: dict[str, Content]) -> dict[str, Content]:
    """Without the folders that wrap every file."""
    shared = posixpath.commonpath([posixpath.dirname(path) for path in entries] or [""])
    return {path.removeprefix(f"{shared}/"): content for path, content in entries.items()}


def _graph_paths(entries: dict[str, Content], selection: FileSelection) -> list[str]:
    if paths := selection.graphs(entries):
        return paths
    if skipped := [path for path in entries if is_graph(path)]:
        raise Invalid("not_onnx", f"Every graph is hidden or excluded: {quoted(skipped)}.")
    kind = describe_archive(entries)
    found = f"It looks like {kind}" if kind else f"Its files are: {quoted(entries)}"
    raise Invalid("not_onnx", f"The upload is an archive with no ONNX (.onnx) file. {found}.")


def _read_graph(entries: dict[str, Content], path: str, limits: Limits, *, named: bool) -> _Weights:
    folder = posixpath.join(posixpath.dirname(path), "")
    beside = {p.removeprefix(folder): entries[p] for p in entries if p.startswith(folder)}
    try:
        model = OnnxModel.open(beside | {GRAPH_FILE: entries[path]})
        validate(model, limits)
        return model.weight_ranges()
    except Problem as problem:
        if named:
            problem.detail = f"Cannot read `{path}`. {problem.detail}"
        raise
