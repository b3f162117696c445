"""Apply a recipe to a model: all steps or none."""

from onnxgate.domain.errors import StepRefused
from onnxgate_workers.engine.calls import Bench, Edited, EditRequest
from onnxgate_workers.engine.content import extents_of
from onnxgate_workers.engine.edits import STEPS
from onnxgate_workers.engine.edits.edit import Edit
from onnxgate_workers.engine.model.ordering import sort_model
from onnxgate_workers.engine.model.validation import validate


def apply_steps(request: EditRequest, bench: Bench) -> Edited:
    edit = Edit(request, bench)
    before = edit.model.proto.SerializeToString()
    for position, step in enumerate(request.steps, start=1):
        bench.progress(f"Applying {step.op}")
        try:
            STEPS[type(step)](edit, step)
        except StepRefused as refusal:
            raise StepRefused(f"Step {position} ({step.op}) is refused. {refusal.detail}") from None
    if edit.model.proto.SerializeToString() == before:
        return Edited(files=None, identities=request.parent.identities, notes=edit.notes)
    sort_model(edit.model.proto)
    validate(edit.model, bench.machine.limits)
    files = extents_of(edit.model.write(bench.scratch))
    return Edited(files=files, identities=edit.identities(), notes=edit.notes)
