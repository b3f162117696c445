"""Apply a recipe to a model: all steps or none."""

from collections.abc import Mapping

from onnxgate.domain.errors import StepRefused
from onnxgate.domain.files import GRAPH_FILE
from onnxgate_workers.engine.calls import ApplyStepsRequest, EditResult, Workspace
from onnxgate_workers.engine.content import Content, contents, extents_of
from onnxgate_workers.engine.graph import OnnxModel, skeleton
from onnxgate_workers.engine.graph.ordering import sort_model
from onnxgate_workers.engine.graph.validation import validate
from onnxgate_workers.engine.precision_search.fit import fitted
from onnxgate_workers.engine.runtime import Unrunnable
from onnxgate_workers.engine.steps import apply_step
from onnxgate_workers.engine.steps.edit import Edit
from onnxgate_workers.engine.steps.support.refusals import explain_failure


def apply_steps(request: ApplyStepsRequest, workspace: Workspace) -> EditResult:
    edit = Edit(request, workspace)
    before, old_files = _state(edit.model), contents(request.parent.files)
    old_graph = skeleton.between(old_files[GRAPH_FILE], edit.model.payloads)
    for position, step in enumerate(request.steps, start=1):
        workspace.progress(f"Applying {step.op}")
        refused = f"Step {position} ({step.op}) is refused."
        try:
            apply_step(edit, fitted(edit, request, position - 1))
        except StepRefused as refusal:
            raise StepRefused(f"{refused} {refusal.detail}") from None
        except Unrunnable as error:
            cause = explain_failure(error, step, edit.model.proto)
            raise StepRefused(f"{refused} {cause}") from None
    if _state(edit.model) != before:
        sort_model(edit.model.proto)
        validate(edit.model, workspace.config.limits)
        files = edit.model.write(workspace.scratch, old_graph)
        if not _same_files(files, old_files):  # steps can undo each other
            return EditResult(
                files=extents_of(files),
                identities=edit.identities(),
                notes=edit.notes,
                steps=edit.applied_steps,
            )
    return EditResult(
        files=None, identities=request.parent.identities, notes=edit.notes, steps=edit.applied_steps
    )


def _state(model: OnnxModel) -> object:
    return model.proto.SerializeToString(), dict(model.payloads), dict(model.data_files)


def _same_files(ours: Mapping[str, Content], theirs: Mapping[str, Content]) -> bool:
    return ours.keys() == theirs.keys() and all(ours[p].same_as(theirs[p]) for p in ours)
