"""Explain the difference between two local files."""

from collections.abc import Callable, Mapping
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from onnxgate.domain.errors import Invalid
from onnxgate.domain.explanation import Explanation
from onnxgate.domain.policy import Policy
from onnxgate_workers.engine import calls
from onnxgate_workers.engine import explain as engine
from onnxgate_workers.engine.content import Content
from onnxgate_workers.engine.graph import OnnxModel
from onnxgate_workers.local.engine import first_version, stored_goldens, worker_config
from onnxgate_workers.local.reading import PathLike, golden_upload, model_files, read_policy


def explain(
    path: PathLike,
    against: PathLike,
    *,
    goldens: PathLike | None = None,
    policy: Mapping[str, Any] | PathLike | None = None,
    progress: Callable[[str], None] = lambda stage: None,
) -> Explanation:
    """Find where the difference between a model and the control `against` enters.

    `goldens` may use the names of either model. Without them, inputs are generated.
    """
    candidate, control = (
        first_version(files, OnnxModel.open(files).signature)
        for files in map(model_files, (path, against))
    )
    request = calls.ExplanationRequest(
        candidate=candidate, against=control, policy=read_policy(policy, path)
    )
    with TemporaryDirectory(prefix="onnxgate-") as scratch:
        workspace = calls.Workspace(Path(scratch).resolve(), worker_config(), progress)
        if goldens is not None:
            upload = golden_upload(goldens, workspace.scratch)
            request.goldens = _read_for_either(
                upload, control, candidate, request.policy, workspace
            )
        return engine.explain(request, workspace)


def _read_for_either(
    upload: Content,
    control: calls.ModelInput,
    candidate: calls.ModelInput,
    policy: Policy,
    workspace: calls.Workspace,
) -> calls.StoredGoldens:
    """Read goldens, and mark the model whose names they do not use."""
    try:
        goldens = stored_goldens(upload, control, [], policy, workspace)
        candidate.golden_names = None
    except Invalid as problem:
        try:
            goldens = stored_goldens(upload, candidate, [], policy, workspace)
        except Invalid:
            raise problem from None
        control.golden_names = None
    return goldens
