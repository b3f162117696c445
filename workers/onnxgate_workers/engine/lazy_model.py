"""Run a version over cases. Outputs go to disk, so memory does not grow with their number."""

import hashlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from onnxgate.domain.policy import Runtime
from onnxgate_workers.engine.calls import LOADING, ModelInput, Workspace
from onnxgate_workers.engine.content import Content, contents, save_files
from onnxgate_workers.engine.goldens.pack import GoldenCase, read_pack, write_pack
from onnxgate_workers.engine.graph import OnnxModel
from onnxgate_workers.engine.graph.ordering import structural_faults
from onnxgate_workers.engine.graph.walk import opsets_of
from onnxgate_workers.engine.runtime import Runner, Unrunnable
from onnxgate_workers.engine.values import non_finite_kinds, value_digest


@dataclass
class RunResult:
    """The result of running a version. After an error, the cases before it are kept."""

    path: Path | None = None
    load_error: str | None = None
    run_error: str | None = None
    fingerprints: dict[str, str] = field(default_factory=dict)
    """By each output's lineage key, a digest of its values and the inputs that gave them."""
    has_non_finite: bool = False

    @property
    def error(self) -> str | None:
        return self.load_error or self.run_error

    def results(self) -> Iterator[GoldenCase]:
        return read_pack(Content.of(self.path)) if self.path else iter(())


class LazyModel:
    """A version whose files are written to disk only when something runs them."""

    def __init__(self, model_input: ModelInput, runtime: Runtime, workspace: Workspace) -> None:
        self.model_input = model_input
        self.files = contents(model_input.files)
        self._runtime = runtime
        self._workspace = workspace

    @cached_property
    def model(self) -> OnnxModel:
        return OnnxModel.open(self.files)

    @cached_property
    def path(self) -> Path:
        return save_files(self.files, self._workspace.scratch)

    def runner(self) -> Runner:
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

    def run(self, cases: Iterable[GoldenCase], stage: str | None = None) -> RunResult:
        """Run every case. `stage` replaces the default progress messages."""
        self._workspace.progress(stage or LOADING)
        result = RunResult()
        try:
            runner = self.runner()
        except Unrunnable as error:
            result.load_error = error.detail
        else:
            result.path = write_pack(
                self._outputs(runner, cases, result, stage), self._workspace.scratch
            )
        return result

    def _outputs(
        self, runner: Runner, cases: Iterable[GoldenCase], result: RunResult, stage: str | None
    ) -> Iterator[GoldenCase]:
        identities = self.model_input.identities
        digests = {key: hashlib.sha256() for key in identities.outputs.values()}
        for case in cases:
            self._workspace.progress(stage or f"Running case {case.name}")
            try:
                outputs = runner.run(case.inputs)
            except Unrunnable as error:
                result.run_error = f"The model cannot run case `{case.name}`: {error.detail}"
                return
            by_key = {identities.all_inputs[name]: value for name, value in case.inputs.items()}
            inputs_digest = GoldenCase(case.name, by_key).inputs_digest()
            for key, value in {identities.outputs[n]: v for n, v in outputs.items()}.items():
                digests[key].update(inputs_digest + value_digest(value))
                result.has_non_finite |= bool(non_finite_kinds(value))
            yield GoldenCase(case.name, outputs=outputs)
        empty_digest = hashlib.sha256().hexdigest()  # no case ran, which proves nothing
        found = {key: digest.hexdigest() for key, digest in digests.items()}
        result.fingerprints = {
            key: digest for key, digest in found.items() if digest != empty_digest
        }
