"""Apply the rest of a recipe with one choice for its step, and leave the edit as it is."""

import shutil
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import mkdtemp

from onnxgate.domain.errors import StepRefused
from onnxgate.domain.lineage import Pairing, pair_relatives
from onnxgate.domain.steps import Step
from onnxgate_workers.engine.calls import ApplyStepsRequest, ModelInput, Workspace
from onnxgate_workers.engine.content import extents_of
from onnxgate_workers.engine.graph import OnnxModel
from onnxgate_workers.engine.graph.ordering import sort_model
from onnxgate_workers.engine.steps import apply_step
from onnxgate_workers.engine.steps.edit import Edit


@dataclass(frozen=True)
class Trial:
    step: Step | None
    after_step: OnnxModel
    result: ModelInput
    """After the later steps too, which is what the gate will see."""
    workspace: Workspace

    @property
    def size(self) -> int:
        return sum(extent.length for extents in self.result.files.values() for extent in extents)


class Trials:
    def __init__(self, edit: Edit, request: ApplyStepsRequest, later: Sequence[Step]) -> None:
        self._edit, self._parent, self._later = edit, request.parent, later
        self.original = self._last = self._build(None)
        """The recipe without the step."""

    def of(self, step: Step) -> Trial:
        """Its files last until the next call with another step."""
        if step != self._last.step:
            if self._last is not self.original:
                shutil.rmtree(self._last.workspace.scratch)
            self._last = self._build(step)
        return self._last

    def _build(self, step: Step | None) -> Trial:
        outer = self._edit.workspace
        folder = Path(mkdtemp(dir=outer.scratch))
        edit = self._edit.fork(replace(outer, scratch=folder, progress=lambda stage: None))
        if step:
            apply_step(edit, step)
        after_step = edit.fork(edit.workspace).model
        for later in self._later:
            try:
                apply_step(edit, later)
            except StepRefused as refusal:
                context = f"`fit` tries the later steps too, and `{later.op}` is refused."
                raise StepRefused(f"{context} {refusal.detail}") from None
        sort_model(edit.model.proto)
        identities, names = edit.identities(), self._parent.golden_names
        if isinstance(names, Pairing):
            names = names.then(pair_relatives(self._parent.identities, identities))
        result = ModelInput(
            files=extents_of(edit.model.write(folder)),
            identities=identities,
            golden_names=names,
            metrics=self._parent.metrics,
        )
        return Trial(step, after_step, result, edit.workspace)
