"""Run a version over cases. Memory does not grow with their number."""

import hashlib
import pickle
from collections.abc import Callable, Iterable, Iterator
from copy import deepcopy
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from uuid import uuid4

from onnxgate.domain.policy import Runtime
from onnxgate.domain.signature import Signature
from onnxgate_workers.engine.calls import LOADING, ModelInput, Workspace
from onnxgate_workers.engine.case_runner import BoundsOf, CaseRunner
from onnxgate_workers.engine.case_scheduling import run_cases
from onnxgate_workers.engine.content import contents, save_files
from onnxgate_workers.engine.goldens.pack import GoldenCase
from onnxgate_workers.engine.graph import OnnxModel
from onnxgate_workers.engine.graph.ordering import structural_faults
from onnxgate_workers.engine.graph.walk import opsets_of
from onnxgate_workers.engine.runtime import Runner, Unrunnable
from onnxgate_workers.engine.values import non_finite_kinds, value_digest

_MAX_BYTES_IN_MEMORY = 16 * 2**20
#: A larger model's session is not kept for later, since the other checks need its memory.
_MAX_IDLE_MODEL_BYTES = 128 * 2**20


@dataclass
class RunResult:
    """The result of running a version. After an error, the cases before it are kept."""

    scratch: Path
    load_error: str | None = None
    run_error: str | None = None
    signature: Signature | None = None
    """As onnxruntime reports it, if the version loaded."""
    cpu_nodes: list[str] | None = None
    """Those that the policy's provider left to the CPU, if onnxruntime says."""
    fingerprints: dict[str, str] = field(default_factory=dict)
    """By each output's lineage key, a digest of its values and the inputs that gave them."""
    has_non_finite: bool = False
    batched: bool = False
    """Whether rows ran in batches, which can round in another way than single rows."""
    is_ragged: bool = False
    """Whether the outputs of some block's rows could not be joined."""
    memory_bytes: int = 0
    _in_memory: list[GoldenCase] = field(default_factory=list)
    _overflow: Path | None = None

    @property
    def error(self) -> str | None:
        return self.load_error or self.run_error

    def add(self, result: GoldenCase) -> None:
        """The first results stay in memory. The rest go to a file that only this object reads."""
        self.memory_bytes += result.memory_bytes
        self.is_ragged |= result.is_ragged
        if self.memory_bytes <= _MAX_BYTES_IN_MEMORY:
            # An array that onnxruntime gave would keep all of its session's memory in use.
            self._in_memory.append(replace(result, outputs=deepcopy(result.outputs)))
            return
        self._overflow = self._overflow or self.scratch / uuid4().hex
        with self._overflow.open("ab") as file:
            pickle.dump(result, file, pickle.HIGHEST_PROTOCOL)

    def results(self) -> Iterator[GoldenCase]:
        yield from self._in_memory
        if self._overflow:
            with self._overflow.open("rb") as file:
                while file.peek(1):
                    yield pickle.load(file)


class LazyModel:
    """A version whose files are written to disk only when something runs them."""

    def __init__(
        self,
        model_input: ModelInput,
        runtime: Runtime,
        workspace: Workspace,
        before_loading: Callable[[], None] = lambda: None,
    ) -> None:
        self.model_input = model_input
        self.files = contents(model_input.files)
        self._runtime = runtime
        self._workspace = workspace
        self._before_loading = before_loading
        self._idle: Runner | None = None

    @cached_property
    def model(self) -> OnnxModel:
        return OnnxModel.open(self.files)

    @cached_property
    def path(self) -> Path:
        return save_files(self.files, self._workspace.scratch)

    def runner(self) -> Runner:
        """The session that `run` left, once. After that, a new one."""
        idle, self._idle = self._idle, None
        if idle:
            return idle
        self._before_loading()
        try:
            return Runner(self.model, self.path, self._runtime, self._workspace.config)
        except Unrunnable as error:
            proto = self.model.proto
            opsets = ", ".join(f"{domain} {number}" for domain, number in opsets_of(proto).items())
            sentences = [
                *structural_faults(proto),
                f"onnxruntime cannot load the model (IR {proto.ir_version}, opset {opsets}):",
                error.detail,
            ]
            raise Unrunnable(" ".join(sentences)) from None

    def runner_of(self, variant: OnnxModel) -> Runner:
        """Load a changed copy of the model in the same runtime."""
        self._before_loading()
        path = variant.save(self._workspace.scratch)
        return Runner(variant, path, self._runtime, self._workspace.config)

    def release(self) -> None:
        self._idle = None

    def run(
        self,
        cases: Iterable[GoldenCase],
        stage: str | None = None,
        bounds_of: BoundsOf = lambda output: None,
        *,
        keep_session: bool = False,
    ) -> RunResult:
        """Run every case. `stage` replaces the default progress messages.

        `bounds_of` gives the bounds by which the results will be compared with the cases' outputs.
        """
        self._workspace.progress(stage or LOADING)
        result = RunResult(self._workspace.scratch)
        try:
            runner = self.runner()
        except Unrunnable as error:
            result.load_error = error.detail
            return result
        result.signature, result.cpu_nodes = runner.signature, runner.cpu_nodes
        try:
            self._run_into(result, runner, cases, stage, bounds_of)
        except Unrunnable as error:
            result.run_error = error.detail
        is_small = sum(map(len, self.files.values())) <= _MAX_IDLE_MODEL_BYTES
        if keep_session and is_small and not runner.is_random:
            self._idle = runner
        return result

    def _run_into(
        self,
        result: RunResult,
        runner: Runner,
        cases: Iterable[GoldenCase],
        stage: str | None,
        bounds_of: BoundsOf,
    ) -> None:
        identities, case_runner = self.model_input.identities, CaseRunner(runner, self.model)
        digests = {key: hashlib.sha256() for key in identities.outputs.values()}
        for case, outputs in run_cases(
            cases,
            partial(case_runner.run, bounds_of=bounds_of),
            lambda names: self._workspace.progress(stage or f"Running case {names}"),
            may_overlap=runner.may_overlap,
        ):
            result.batched |= case.rows is not None and case_runner.batches
            by_key = {identities.all_inputs[name]: value for name, value in case.inputs.items()}
            inputs_digest = GoldenCase(case.name, by_key).inputs_digest()
            for key, value in {identities.outputs[n]: v for n, v in outputs.items()}.items():
                digests[key].update(inputs_digest + value_digest(value))
                result.has_non_finite |= bool(non_finite_kinds(value))
            result.add(GoldenCase(case.name, outputs=outputs, rows=case.rows))
        empty_digest = hashlib.sha256().hexdigest()  # no case ran, which proves nothing
        found = {key: digest.hexdigest() for key, digest in digests.items()}
        result.fingerprints = {
            key: digest for key, digest in found.items() if digest != empty_digest
        }
