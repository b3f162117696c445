"""The engine's entry points and their messages. Importing this loads neither onnx nor numpy."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Generic, TypeVar

from onnxgate.domain.base import Record
from onnxgate.domain.errors import Reason
from onnxgate.domain.files import Extent
from onnxgate.domain.limits import Limits
from onnxgate.domain.lineage import Identities, Pairing
from onnxgate.domain.policy import Hook, Policy
from onnxgate.domain.requests import GoldenMode
from onnxgate.domain.signature import Signature
from onnxgate.domain.steps import Effect, Step
from onnxgate.domain.verdicts import CheckResult
from onnxgate.domain.views import GoldenSummary, GraphSummary
from onnxgate_workers.engine.content import Files

RequestT = TypeVar("RequestT", bound=Record)
ResultT = TypeVar("ResultT", bound=Record)

LOADING = "Loading the model"
RUNNING_PARENT = "Running the parent"


class Machine(Record):
    """What the operator has settled for this worker."""

    limits: Limits = Limits()
    threads: int = 1
    custom_op_dir: Path | None = None


@dataclass(frozen=True)
class Bench:
    """Where one call works. What it writes to `scratch` lasts until its job ends."""

    scratch: Path
    machine: Machine = field(default_factory=Machine)
    progress: Callable[[str], None] = lambda stage: None


@dataclass(frozen=True)
class Call(Generic[RequestT, ResultT]):
    """A function `(request, bench) -> result`, named as `module:function` within the engine."""

    entry: str
    request: type[RequestT]
    result: type[ResultT]


class Subject(Record):
    """A version, as the engine needs it."""

    number: int | None = None
    files: Files
    identities: Identities
    golden_names: Pairing | Reason | None = None
    """The golden set's names → this version's, or why they cannot be paired."""
    metrics: dict[str, float] = {}


class Parent(Subject):
    effect: Effect
    fingerprints: dict[str, str] = {}
    unrunnable: str | None = None


class StoredGoldens(Record):
    extents: list[Extent]
    sha256: str
    summary: GoldenSummary


class IntakeRequest(Record):
    upload: list[Extent]


class Intake(Record):
    files: Files
    weights: dict[str, list[tuple[int, int]]]
    """For each file, the (offset, length) of its large tensors, which storage can share."""


class DescribeRequest(Record):
    files: Files
    known_weights: list[Extent] | None = None


class Description(Record):
    signature: Signature
    summary: GraphSummary
    artifacts: Files


class EditRequest(Record):
    parent: Subject
    steps: list[Step]
    policy: Policy = Policy()
    goldens: StoredGoldens | None = None


class Edited(Record):
    files: Files | None
    """None if the steps changed nothing."""
    identities: Identities
    notes: list[str]


class GoldensRequest(Record):
    subject: Subject
    upload: list[Extent] | None
    """None stands for generated inputs, or for the stored ones when re-recording."""
    mode: GoldenMode = "first"
    stored: StoredGoldens | None = None
    steps: list[Step] = []
    """The cases may also use the names that these steps give."""
    policy: Policy = Policy()


class BuiltGoldens(Record):
    extents: list[Extent] | None
    """None if the stored revision holds these cases already."""
    summary: GoldenSummary
    moved: dict[str, float | None] = {}
    """After re-recording: each output's largest change, or None if it has no measure."""


class GateRequest(Record):
    candidate: Subject
    parent: Parent | None = None
    baselines: dict[str, Subject] = {}
    goldens: StoredGoldens | None = None
    policy: Policy = Policy()
    known_weights: list[Extent] | None = None


class GateResult(Record):
    checks: list[CheckResult]
    fingerprints: dict[str, str] = {}
    """A digest of each output over the golden set, which spares a child running its parent."""
    runtime: dict[str, Any] = {}
    model_path: Path | None = None
    outputs_path: Path | None = None


class HookRequest(Record):
    hook: Hook
    candidate: Subject
    goldens: StoredGoldens
    model_path: Path
    outputs_path: Path


INTAKE = Call("intake:take_in", IntakeRequest, Intake)
DESCRIBE = Call("describe:describe", DescribeRequest, Description)
EDIT = Call("editing:apply_steps", EditRequest, Edited)
GOLDENS = Call("goldens.building:build_goldens", GoldensRequest, BuiltGoldens)
GATE = Call("gate:run_gate", GateRequest, GateResult)
HOOK = Call("hooks:run_hook", HookRequest, CheckResult)
