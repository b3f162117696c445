"""Open the user's files. Nothing here writes to them."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from onnxgate.client.sources import goldens_source
from onnxgate.domain.documents import validation
from onnxgate.domain.documents.parsing import parse_document
from onnxgate.domain.errors import Invalid, NotFound, Problem
from onnxgate.domain.policy import Policy
from onnxgate.settings import load_settings
from onnxgate_workers.engine.content import Content
from onnxgate_workers.engine.graph import OnnxModel
from onnxgate_workers.engine.graph.model import local_files
from onnxgate_workers.engine.graph.validation import validate

PathLike = str | os.PathLike[str]


def model_files(path: PathLike) -> dict[str, Content]:
    """A model's graph and its external data, checked as an upload would be."""
    graph, limits = _readable(path), load_settings().limits
    try:
        files = local_files(graph)
        validate(OnnxModel.open(files), limits)
    except Problem as problem:
        detail = problem.detail
        if problem.code == "missing_external_data":  # whose advice is about uploads
            detail = detail.partition(" Send a zip")[0] + " Put that file beside the model."
        raise type(problem)(problem.code, f"Cannot read `{graph}`. {detail}") from None
    return files


def document(path: PathLike) -> Any:
    return parse_document(_readable(path).read_bytes(), f"`{path}`")


def golden_upload(path: PathLike, scratch: Path) -> Content:
    """A golden file as it is, or a folder of them as an archive."""
    if not Path(path).is_dir():
        return Content.of(_readable(path).resolve())
    archive = goldens_source(Path(path))
    return Content.written(archive.blocks(0, archive.size), scratch)


def _readable(path: PathLike) -> Path:
    file = Path(path)
    if not file.exists():
        raise NotFound("no_file", f"There is no file `{file}`.")
    if not file.is_file() or not os.access(file, os.R_OK):
        raise Invalid("no_file", f"`{file}` is not a file that you can read.")
    return file


def read_policy(policy: Mapping[str, Any] | PathLike | None, graph: PathLike) -> Policy:
    """The policy's rules for the graph in this file."""
    given = document(policy) if isinstance(policy, str | os.PathLike) else policy
    whole = validation.validate(Policy, {} if given is None else given, "the policy")
    return whole.for_graph(Path(graph).stem, is_bare=True)
