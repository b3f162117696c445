"""Turn an upload into a version's files: `model.onnx` and the external data that it names."""

import posixpath

from onnxgate.domain.errors import Invalid, quoted
from onnxgate.domain.files import GRAPH_FILE
from onnxgate_workers.engine.archives import Unpacker, by_path, is_archive
from onnxgate_workers.engine.calls import IntakeRequest, IntakeResult, Workspace
from onnxgate_workers.engine.content import Content, extents_of
from onnxgate_workers.engine.file_types import describe_archive
from onnxgate_workers.engine.graph import OnnxModel
from onnxgate_workers.engine.graph.validation import validate


def read_upload(request: IntakeRequest, workspace: Workspace) -> IntakeResult:
    workspace.progress("Reading the upload")
    upload = Content(request.upload)
    limits = workspace.config.limits
    if is_archive(upload):
        files = _model_files(by_path(Unpacker(limits, workspace.scratch).unpack(upload)))
    else:
        files = {GRAPH_FILE: upload}
    model = OnnxModel.open(files)
    validate(model, limits)
    weights = model.weight_ranges()
    return IntakeResult(files=extents_of({path: files[path] for path in weights}), weights=weights)


def _model_files(entries: dict[str, Content]) -> dict[str, Content]:
    """The archive's one ONNX file and all under its folder, by their paths from there."""
    graphs = [path for path in entries if path.lower().endswith(".onnx")]
    if len(graphs) > 1:
        raise Invalid("bad_archive", f"The archive holds {quoted(graphs)}. Send one model.")
    if not graphs:
        kind = describe_archive(entries)
        found = f"It looks like {kind}" if kind else f"Its files are: {quoted(entries)}"
        raise Invalid("not_onnx", f"The upload is an archive with no ONNX (.onnx) file. {found}.")
    folder = posixpath.join(posixpath.dirname(graphs[0]), "")
    graph = entries.pop(graphs[0])
    inside = {p.removeprefix(folder): entries[p] for p in entries if p.startswith(folder)}
    return inside | {GRAPH_FILE: graph}
