"""The engine's entry points and their messages. Importing this loads neither onnx nor numpy."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, Generic, TypeVar

from pydantic import PlainSerializer

from onnxgate.domain.base import Record
from onnxgate.domain.errors import Reason
from onnxgate.domain.explanation import Explanation
from onnxgate.domain.files import LocalExtent
from onnxgate.domain.gate_context import EarlierProbes
from onnxgate.domain.goldens import GoldenMode, GoldenSummary
from onnxgate.domain.limits import Limits
from onnxgate.domain.lineage import Identities, Pairing
from onnxgate.domain.parts import GraphFiles, GraphSummary
from onnxgate.domain.policy import Hook, Policy, Runtime
from onnxgate.domain.pools import WorkerRuntime
from onnxgate.domain.recipes import steps_as_written
from onnxgate.domain.reports import CheckResult
from onnxgate.domain.selection import FileSelection
from onnxgate.domain.signature import Signature
from onnxgate.domain.steps import Effect, Step
from onnxgate_workers.engine.content import Files

RequestT = TypeVar("RequestT", bound=Record)
ResultT = TypeVar("ResultT", bound=Record)

LOADING = "Loading the model"
RUNNING_PARENT = "Running the parent"
#: The start of each stage in which a probe runs.
PROBING = "Probing"


class WorkerConfig(Record):
    """The operator's settings for this worker."""

    limits: Limits = Limits()
    threads: int = 1
    custom_op_dir: Path | None = None
    job_seconds: float | None = None
    """After this long, the sandbox ends a call."""


@dataclass(frozen=True)
class Workspace:
    """Where one call works. What it writes to `scratch` lasts as long as its job needs it."""

    scratch: Path
    config: WorkerConfig = field(default_factory=WorkerConfig)
    progress: Callable[[str], None] = lambda stage: None


@dataclass(frozen=True)
class Call(Generic[RequestT, ResultT]):
    """A function `(request, workspace) -> result`, named as `module:function` within the engine."""

    entry: str
    request: type[RequestT]
    result: type[ResultT]


class ModelInput(Record):
    """A version, as the engine needs it."""

    number: int | None = None
    files: Files
    identities: Identities
    golden_names: Pairing | Reason | None = None
    """The golden set's names → this version's, or why they cannot be paired."""
    metrics: dict[str, float] = {}
    golden_outputs: list[LocalExtent] | None = None
    """Of a baseline: what an earlier run on the goldens has left."""


class ParentInput(ModelInput):
    effect: Effect
    fingerprints: dict[str, str] = {}
    unrunnable: str | None = None
    meant_to_change: bool = False
    """Whether the steps are meant to compute something else, and not only with less precision."""
    probes: EarlierProbes | None = None
    inherit_probes: bool = False
    """Whether the parent's result stands for the edit too."""


class ControlInput(ModelInput):
    """A version that the probes compare the candidate with."""

    same_values: bool = True
    related: bool = False
    """Whether it has the candidate's lineage."""
    kept_outputs: list[LocalExtent] | None = None


class StoredGoldens(Record):
    extents: list[LocalExtent]
    sha256: str
    summary: GoldenSummary


class IntakeRequest(Record):
    upload: list[LocalExtent]
    selection: FileSelection = FileSelection()


class IntakeResult(Record):
    graphs: list[GraphFiles]
    files: Files
    """The graphs and their external data."""
    companions: Files
    left_out: list[str]
    weights: dict[str, list[tuple[int, int]]]
    """For each file, the (offset, length) of its large tensors, which storage can share."""


class DescribeRequest(Record):
    files: Files
    known_weights: list[LocalExtent] | None = None


class Description(Record):
    signature: Signature
    summary: GraphSummary
    artifacts: Files


class ApplyStepsRequest(Record):
    parent: ModelInput
    steps: list[Step]
    policy: Policy = Policy()
    goldens: StoredGoldens | None = None
    baselines: dict[str, ModelInput] = {}


class EditResult(Record):
    files: Files | None
    """None if the steps changed nothing."""
    identities: Identities
    notes: list[str]
    steps: Annotated[list[Step], PlainSerializer(steps_as_written)]
    """Without their defaults, also on the way out of the sandbox."""


class BuildGoldensRequest(Record):
    version: ModelInput
    upload: list[LocalExtent] | None
    """None stands for generated inputs, or for the stored ones when re-recording."""
    mode: GoldenMode = "first"
    stored: StoredGoldens | None = None
    steps: list[Step] = []
    """The cases may also use the names that these steps give."""
    policy: Policy = Policy()


class BuiltGoldens(Record):
    extents: list[LocalExtent] | None
    """None if the stored revision holds these cases already."""
    summary: GoldenSummary
    moved: dict[str, float | None] = {}
    """After re-recording: each output's largest change, or None if it has no measure."""


class ReferenceInput(Record):
    """The training framework's outputs, as a golden pack in the names of `upload`."""

    extents: list[LocalExtent]
    upload: ModelInput
    holds: bool
    """Whether every stored edit since the upload keeps the outputs."""


class GateRequest(Record):
    candidate: ModelInput
    parent: ParentInput | None = None
    baselines: dict[str, ModelInput] = {}
    unknown_baselines: dict[str, str] = {}
    """Aliases that rules compare with and that never existed, each with a sentence."""
    controls: list[ControlInput] = []
    fatal_probes: dict[str, Reason] = {}
    """By stage, how a probe ended the sandbox in an earlier try."""
    goldens: StoredGoldens | None = None
    reference: ReferenceInput | None = None
    policy: Policy = Policy()
    known_weights: list[LocalExtent] | None = None
    is_next_baseline: bool = False
    """Whether later versions will be compared with the candidate, if it passes."""


class GateResult(Record):
    checks: list[CheckResult]
    fingerprints: dict[str, str] = {}
    """A digest of each output over the golden set, so that a child need not run its parent."""
    runtime: dict[str, Any] = {}
    runtime_signature: Signature | None = None
    model_path: Path | None = None
    outputs_path: Path | None = None
    kept_files: dict[int, Files] = {}
    """What to keep with each control and baseline."""
    candidate_files: Files = {}
    """What to keep with the candidate."""


class SignatureRequest(Record):
    version: ModelInput
    runtime: Runtime


class PythonCheckRequest(Record):
    hook: Hook
    candidate: ModelInput
    goldens: StoredGoldens
    model_path: Path
    outputs_path: Path


INTAKE = Call("intake:read_upload", IntakeRequest, IntakeResult)
DESCRIBE = Call("describe:describe", DescribeRequest, Description)
EDIT = Call("apply_steps:apply_steps", ApplyStepsRequest, EditResult)
GOLDENS = Call("golden_builder:build_goldens", BuildGoldensRequest, BuiltGoldens)
REFERENCE = Call("golden_builder:build_reference", BuildGoldensRequest, BuiltGoldens)
GATE = Call("gate:run_gate", GateRequest, GateResult)
SIGNATURE = Call("runtime_signature:read_signature", SignatureRequest, Signature)
PYTHON_CHECK = Call("python_checks:run_python_check", PythonCheckRequest, CheckResult)


class ConvertRequest(Record):
    files: Files


class ExportArchive(Record):
    path: Path


class ProofRequest(GateRequest):
    archive: Path


CONVERT = Call("exporting:convert", ConvertRequest, ExportArchive)


PROVE = Call("exporting:prove", ProofRequest, GateResult)


class InstallationRequest(Record):
    pool: str


INSTALLATION = Call("installation:describe_installation", InstallationRequest, WorkerRuntime)


class ExplanationRequest(GateRequest):
    against: ModelInput
    probes: list[list[LocalExtent]] = []
    """The inputs of failed probes, as golden packs in the names of `against`."""


EXPLAIN = Call("explain:explain", ExplanationRequest, Explanation)


class SplitCasesRequest(Record):
    upload: list[LocalExtent]
    graphs: list[str]
    named: str | None


class SplitCases(Record):
    by_graph: Files


SPLIT_CASES = Call("split_cases:split_cases", SplitCasesRequest, SplitCases)
