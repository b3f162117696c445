"""Run the engine in this process, with no sandbox."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial

from onnxgate.domain.artifacts import WEIGHTS
from onnxgate.domain.lineage import Identities, pair_relatives
from onnxgate.domain.policy import Policy
from onnxgate.domain.signature import Signature
from onnxgate.domain.steps import Step
from onnxgate.settings import load_settings
from onnxgate_workers.engine import calls
from onnxgate_workers.engine.apply_steps import apply_steps
from onnxgate_workers.engine.content import Content, extents_of
from onnxgate_workers.engine.describe import describe
from onnxgate_workers.engine.edit_sequence import AppliedEdit, apply_edit
from onnxgate_workers.engine.gate import run_gate
from onnxgate_workers.engine.golden_builder import build_goldens


@dataclass(frozen=True)
class LocalEngine:
    workspace: calls.Workspace

    def apply_steps(self, request: calls.ApplyStepsRequest) -> calls.EditResult:
        return apply_steps(request, self.workspace)

    def describe_and_check(
        self, describing: calls.DescribeRequest, checking: calls.GateRequest
    ) -> tuple[calls.Description, calls.GateResult]:
        """In turn, so that the gate need not scan the weights that were just described."""
        description = describe(describing, self.workspace)
        known = {"known_weights": description.artifacts[WEIGHTS]}
        return description, self.run_gate(checking.model_copy(update=known))

    def run_gate(self, request: calls.GateRequest) -> calls.GateResult:
        return run_gate(request, self.workspace)

    def edit(
        self, parent_request: calls.GateRequest, steps: list[Step], first: Identities
    ) -> AppliedEdit:
        """Edit a version whose goldens use the names of its ancestor `first`."""
        return apply_edit(self, parent_request, steps, partial(pair_relatives, first))


def first_version(files: Mapping[str, Content], signature: Signature) -> calls.ModelInput:
    """Files as the start of a lineage. Its goldens use its own names."""
    names = Identities.of_upload(signature)
    return calls.ModelInput(
        files=extents_of(files), identities=names, golden_names=pair_relatives(names, names)
    )


def as_stored(built: calls.BuiltGoldens) -> calls.StoredGoldens:
    assert built.extents is not None
    digest = Content(built.extents).sha256()
    return calls.StoredGoldens(extents=built.extents, sha256=digest, summary=built.summary)


def stored_goldens(
    upload: Content,
    parent: calls.ModelInput,
    steps: list[Step],
    policy: Policy,
    workspace: calls.Workspace,
) -> calls.StoredGoldens:
    request = calls.BuildGoldensRequest(
        version=parent, upload=upload.extents, steps=steps, policy=policy
    )
    return as_stored(build_goldens(request, workspace))


def worker_config() -> calls.WorkerConfig:
    """The settings that a worker would have in this environment."""
    settings = load_settings()
    return calls.WorkerConfig(
        limits=settings.limits, threads=settings.job_threads, custom_op_dir=settings.custom_op_dir
    )
