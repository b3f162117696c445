"""Drive the engine in this process, as the workers do, for one model and its golden set."""

from pathlib import Path

from onnxgate.domain.job_kinds import EditSpec
from onnxgate.domain.lineage import pair_relatives
from onnxgate.domain.policy import DEFAULT_BASELINE, Policy
from onnxgate.domain.steps import Effect
from onnxgate_workers.engine import calls
from onnxgate_workers.engine.checks import CHECKS
from onnxgate_workers.engine.checks.context import CheckContext
from onnxgate_workers.engine.content import Content
from onnxgate_workers.engine.golden_builder import build_goldens
from onnxgate_workers.engine.goldens.pack import read_pack
from onnxgate_workers.engine.graph import OnnxModel
from onnxgate_workers.engine.graph.model import local_files
from onnxgate_workers.local.engine import LocalEngine, as_stored, first_version
from tests.support.files import as_bytes


class EngineDriver:
    """`first` is version 1, whose names the goldens use."""

    def __init__(self, scratch, model):
        self.workspace = calls.Workspace(scratch)
        self.engine = LocalEngine(self.workspace)
        self.stored = None
        self._versions = 0
        self.first = self.upload(model)

    def upload(self, model, **facts):
        """A new version from a model or its path."""
        if isinstance(model, Path):
            files = local_files(model)
        else:
            files = {"model.onnx": self._held(model.SerializeToString())}
        return self._numbered(first_version(files, OnnxModel.open(files).signature), **facts)

    def edit(self, *steps):
        source = calls.GateRequest(candidate=self.first)
        edit = self.engine.edit(source, EditSpec(steps=steps).steps, self.first.identities)
        return self._numbered(edit.child)

    def send(self, upload, mode="first", version=None, **fields):
        """Send a golden file, or None for generated inputs. A new revision becomes `stored`."""
        request = calls.BuildGoldensRequest(
            version=self._paired(version or self.first),
            upload=None if upload is None else self._held(as_bytes(upload)).extents,
            mode=mode,
            stored=self.stored,
            **fields,
        )
        built = build_goldens(request, self.workspace)
        if built.extents is not None:
            self.stored = as_stored(built)
        return built

    def cases(self):
        return list(read_pack(Content(self.stored.extents)))

    def download(self):
        return Content(self.stored.extents).read()

    def gate(self, version=None, tolerances=None, published=None, is_edit=False, control=None):
        """The checks of a report, by name."""
        parent = calls.ParentInput(**dict(self._paired(self.first)), effect=Effect.EXACT)
        request = calls.GateRequest(
            candidate=self._paired(version or self.first),
            parent=parent if is_edit else None,
            baselines={DEFAULT_BASELINE: self._paired(published)} if published else {},
            controls=[calls.ControlInput(**dict(self._paired(control)))] if control else [],
            goldens=self.stored,
            policy=Policy(tolerances=tolerances or {}),
        )
        return {check.name: check for check in self.engine.run_gate(request).checks}

    def check(self, name, version=None, tolerances=None, published=None):
        """One check alone."""
        request = calls.GateRequest(
            candidate=self._paired(version or self.first),
            baselines={DEFAULT_BASELINE: self._paired(published)} if published else {},
            goldens=self.stored,
            policy=Policy(tolerances=tolerances or {}),
        )
        return CHECKS[name](CheckContext(request, self.workspace))

    def _numbered(self, version, **facts):
        self._versions += 1
        return version.model_copy(update={"number": self._versions, **facts})

    def _paired(self, version):
        names = self.stored and pair_relatives(self.first.identities, version.identities)
        return version.model_copy(update={"golden_names": names})

    def _held(self, data):
        return Content.written([data], self.workspace.scratch)
