"""The sequence of an edit, for jobs and for local files: apply the steps, then prove the result.

Importing this loads neither onnx nor numpy, since a job makes each call in the sandbox.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Protocol

from onnxgate.domain.artifacts import STRUCTURE
from onnxgate.domain.errors import ProofFailed, Reason
from onnxgate.domain.gate_context import EarlierProbes
from onnxgate.domain.inspection.structure import Structure
from onnxgate.domain.lineage import Identities, Pairing
from onnxgate.domain.probes import PROBES_CHECK, ProbeDetails, meant_to_change
from onnxgate.domain.reports import PROOF_CHECK, CheckResult, blocking
from onnxgate.domain.steps import Effect, Step, effect_of
from onnxgate.domain.versions import inherited_metrics
from onnxgate_workers.engine.calls import (
    ApplyStepsRequest,
    DescribeRequest,
    Description,
    EditResult,
    GateRequest,
    GateResult,
    ModelInput,
    ParentInput,
)
from onnxgate_workers.engine.content import Content, Files


class Engine(Protocol):
    """Makes the engine's calls: in the sandbox, or in this process."""

    def apply_steps(self, request: ApplyStepsRequest) -> EditResult: ...

    def describe_and_check(
        self, describing: DescribeRequest, checking: GateRequest
    ) -> tuple[Description, GateResult]:
        """One call, so that an engine can run the two side by side or in turn."""


@dataclass(frozen=True)
class AppliedEdit:
    changed: bool
    notes: list[str]
    steps: list[Step]
    """As the version records them, such as with what `fit` chose."""
    gate_request: GateRequest
    """Checks the child, and compares it with its parent."""

    @property
    def child(self) -> ModelInput:
        return self.gate_request.candidate

    def follow_probes(self, earlier: EarlierProbes | None) -> None:
        """Take note of the parent's probes. An edit that keeps every bit inherits their result."""
        parent = self.gate_request.parent
        assert parent is not None
        parent.probes = earlier
        parent.inherit_probes = bool(earlier and earlier.current and parent.effect == Effect.EXACT)


def apply_edit(
    engine: Engine,
    parent_request: GateRequest,
    steps: list[Step],
    golden_names: Callable[[Identities], Pairing | Reason | None],
    fingerprints: Mapping[str, str] | None = None,
) -> AppliedEdit:
    """Apply steps to the version that `parent_request` checks.

    `golden_names` pairs the goldens with the child. With the `fingerprints` of the parent's last
    report, the proof may not have to run the parent.
    """
    parent, effect = parent_request.candidate, effect_of(steps)
    result = engine.apply_steps(
        ApplyStepsRequest(
            parent=parent,
            steps=steps,
            policy=parent_request.policy,
            goldens=parent_request.goldens,
            baselines=parent_request.baselines,
        )
    )
    request = parent_request.model_copy()
    request.parent = ParentInput(
        **dict(parent),
        effect=effect,
        fingerprints=dict(fingerprints or {}),
        meant_to_change=meant_to_change(step.op for step in steps),
    )
    request.candidate = ModelInput(
        files=result.files or parent.files,
        identities=result.identities,
        golden_names=golden_names(result.identities),
        metrics=inherited_metrics(parent.metrics, effect),
    )
    return AppliedEdit(result.files is not None, result.notes, result.steps, request)


def prove_edit(engine: Engine, edit: AppliedEdit) -> tuple[Description, GateResult]:
    """Describe and check the child. Raises if it differs from its parent more than steps allow."""
    request = edit.gate_request
    describing = DescribeRequest(files=edit.child.files, known_weights=request.known_weights)
    description, result = engine.describe_and_check(describing, request)
    for check in result.checks:
        if check.outcome == "fail" and (fault := _proof_fault(check, request.parent)):
            raise ProofFailed(fault)
    proof = [check for check in result.checks if check.name == PROOF_CHECK]
    # A proof that could not run stops the edit too.
    if faults := blocking(proof or result.checks):
        raise ProofFailed(faults[0].message)
    return description, result


def _proof_fault(check: CheckResult, parent: ParentInput | None) -> str | None:
    if check.name == PROBES_CHECK and parent and parent.effect == Effect.CLOSE:
        for found in ProbeDetails.model_validate(check.details).failures:
            if found.control == parent.number and not found.found_in:
                advice = found.golden_advice("MODEL")
                return f"The edit should keep the outputs. {found.message} {advice}"
    return check.message if check.name == PROOF_CHECK else None


def structure_in(artifacts: Files) -> Structure:
    """The structure among a description's artifacts, for the diff of an edit."""
    return Structure.unpack(Content(artifacts[STRUCTURE]).read())
