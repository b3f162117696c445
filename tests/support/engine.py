"""Drive the engine in this process, as the workers do, for one model and its golden set."""

from pathlib import Path

from onnxgate.domain.lineage import Identities, pair_relatives
from onnxgate.domain.policy import DEFAULT_BASELINE, Policy
from onnxgate.domain.steps import Effect
from onnxgate_workers.engine import calls
from onnxgate_workers.engine.content import Content, contents
from onnxgate_workers.engine.editing import apply_steps
from onnxgate_workers.engine.gate import run_gate
from onnxgate_workers.engine.golden_builder import build_goldens
from onnxgate_workers.engine.goldens.pack import read_pack
from onnxgate_workers.engine.graph import OnnxModel
from tests.support.files import as_bytes


class EngineDriver:
    """`first` is version 1, whose names the goldens use."""

    def __init__(self, scratch, model):
        self.workspace = calls.Workspace(scratch)
        self.stored = None
        self._versions = 0
        self.first = self.upload(model)

    def upload(self, model, **facts):
        """A new version from a model or its path."""
        is_path = isinstance(model, Path)
        content = Content.of(model) if is_path else self._held(model.SerializeToString())
        files = {"model.onnx": content.extents}
        identities = Identities.of_upload(OnnxModel.open(contents(files)).signature)
        self._versions += 1
        return calls.ModelInput(number=self._versions, files=files, identities=identities, **facts)

    def edit(self, *steps):
        request = calls.ApplyStepsRequest(parent=self.first, steps=steps)
        edited = apply_steps(request, self.workspace)
        self._versions += 1
        files = edited.files or self.first.files
        return calls.ModelInput(number=self._versions, files=files, identities=edited.identities)

    def send(self, upload, mode="first", version=None, **fields):
        """Send a golden file, or None for generated inputs. A new revision becomes `stored`."""
        request = calls.BuildGoldensRequest(
            subject=self._paired(version or self.first),
            upload=None if upload is None else self._held(as_bytes(upload)).extents,
            mode=mode,
            stored=self.stored,
            **fields,
        )
        built = build_goldens(request, self.workspace)
        if built.extents is not None:
            digest = Content(built.extents).sha256()
            self.stored = calls.StoredGoldens(
                extents=built.extents, sha256=digest, summary=built.summary
            )
        return built

    def cases(self):
        return list(read_pack(Content(self.stored.extents)))

    def download(self):
        return Content(self.stored.extents).read()

    def gate(self, version=None, tolerances=None, published=None, is_edit=False):
        """The checks of a report, by name."""
        parent = calls.ParentInput(**dict(self._paired(self.first)), effect=Effect.EXACT)
        request = calls.GateRequest(
            candidate=self._paired(version or self.first),
            parent=parent if is_edit else None,
            baselines={DEFAULT_BASELINE: self._paired(published)} if published else {},
            goldens=self.stored,
            policy=Policy(tolerances=tolerances or {}),
        )
        return {check.name: check for check in run_gate(request, self.workspace).checks}

    def _paired(self, version):
        names = self.stored and pair_relatives(self.first.identities, version.identities)
        return version.model_copy(update={"golden_names": names})

    def _held(self, data):
        return Content.written([data], self.workspace.scratch)
