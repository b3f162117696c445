"""The state that the steps of one recipe work on."""

import copy
from collections.abc import Iterator, Mapping, Sequence
from typing import Self
from uuid import uuid4

from onnxgate.domain.lineage import Identities, Pairing, pair_relatives
from onnxgate.domain.signature import Port
from onnxgate.domain.steps import Step
from onnxgate_workers.engine.calls import ApplyStepsRequest, Workspace
from onnxgate_workers.engine.content import Content, contents
from onnxgate_workers.engine.goldens.pack import GoldenCase, read_pack
from onnxgate_workers.engine.graph import OnnxModel
from onnxgate_workers.engine.runtime import Runner


class Edit:
    """Steps change `model` in place, and say in `notes` what they did beyond their parameters."""

    def __init__(self, request: ApplyStepsRequest, workspace: Workspace) -> None:
        self.model = OnnxModel.open(contents(request.parent.files))
        self.policy = request.policy
        self.workspace = workspace
        self.notes: list[str] = []
        self.applied_steps: list[Step] = []
        """The recipe as the version will record it. The last one is the step that is running."""
        self.input_keys = dict(request.parent.identities.all_inputs)
        self.output_keys = dict(request.parent.identities.outputs)
        self._request = request

    def fork(self, workspace: Workspace) -> Self:
        """A copy on which to try steps. It shares the weights."""
        other, model = copy.copy(self), self.model
        other.model = OnnxModel(
            copy.deepcopy(model.proto), dict(model.payloads), dict(model.data_files)
        )
        other.workspace, other.notes, other.applied_steps = workspace, [], []
        other.input_keys, other.output_keys = dict(self.input_keys), dict(self.output_keys)
        return other

    def follow_renames(self, names: Mapping[str, str]) -> None:
        self.input_keys = {names.get(name, name): key for name, key in self.input_keys.items()}
        self.output_keys = {names.get(name, name): key for name, key in self.output_keys.items()}

    def identities(self) -> Identities:
        """The current interface's keys. A tensor that a step exposed gets a new one."""
        signature = self.model.signature
        return Identities(
            inputs=_keys(signature.inputs, self.input_keys),
            optional_inputs=_keys(signature.optional_inputs, self.input_keys),
            outputs=_keys(signature.outputs, self.output_keys),
        )

    def golden_cases(self) -> Iterator[GoldenCase]:
        """The golden cases in the model's current names, for a step's own proof."""
        parent, goldens = self._request.parent, self._request.goldens
        if goldens and isinstance(parent.golden_names, Pairing):
            names = parent.golden_names.then(pair_relatives(parent.identities, self.identities()))
            yield from (case.renamed(names) for case in read_pack(Content(goldens.extents)))

    def cases_for(self, ports: Sequence[Port]) -> Iterator[GoldenCase]:
        """The golden cases that feed every one of the ports in a shape that it accepts."""
        for case in self.golden_cases():
            if all(port.name in case.inputs for port in ports) and case.fits(ports):
                yield case

    def runner(self, variant: OnnxModel | None = None) -> Runner:
        """The current model, or a variant of it, in onnxruntime."""
        model = variant or self.model
        return Runner(
            model, model.save(self.workspace.scratch), self.policy.runtime, self.workspace.config
        )


def _keys(ports: Sequence[Port], known: Mapping[str, str]) -> dict[str, str]:
    return {port.name: known.get(port.name) or uuid4().hex for port in ports}
