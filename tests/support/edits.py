"""Drive the engine in this process as a worker does: goldens, then an edit, then the gate."""

import tempfile
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import onnx
import pytest

from onnxgate.domain.errors import StepRefused
from onnxgate.domain.lineage import Identities, pair_relatives
from onnxgate.domain.policy import Policy
from onnxgate.domain.reports import verdict_of
from onnxgate.domain.steps import effect_of
from onnxgate_workers.engine import calls
from onnxgate_workers.engine.content import Content, contents, extents_of, save_files
from onnxgate_workers.engine.editing import apply_steps
from onnxgate_workers.engine.gate import run_gate
from onnxgate_workers.engine.golden_builder import build_goldens
from onnxgate_workers.engine.graph import OnnxModel
from onnxgate_workers.engine.graph.model import local_files


@dataclass
class Version:
    """A model with its lineage and goldens."""

    subject: calls.ModelInput
    workspace: calls.Workspace
    policy: Policy
    goldens: calls.StoredGoldens | None = None
    parent: calls.ParentInput | None = None
    notes: str = ""

    @classmethod
    def upload(cls, model, folder, feed=None, policy=None):
        """`model` is a ModelProto or a path. `feed` becomes the one golden case."""
        scratch = Path(tempfile.mkdtemp(dir=folder))
        if isinstance(model, onnx.ModelProto):
            (scratch / "upload.onnx").write_bytes(model.SerializeToString())
            model = scratch / "upload.onnx"
        files = local_files(model)
        identities = Identities.of_upload(OnnxModel.open(files).signature)
        subject = calls.ModelInput(number=1, files=extents_of(files), identities=identities)
        version = cls(subject, calls.Workspace(scratch), Policy.model_validate(policy or {}))
        if feed is not None:
            np.savez(scratch / "case.npz", **feed)
            upload = Content.of(scratch / "case.npz").extents
            request = calls.BuildGoldensRequest(
                subject=subject, upload=upload, policy=version.policy
            )
            built = build_goldens(request, version.workspace)
            version.goldens = calls.StoredGoldens(
                extents=built.extents, sha256="", summary=built.summary
            )
            subject.golden_names = pair_relatives(identities, identities)
        return version

    def edit(self, *steps):
        """The child, or this very version if the steps change nothing."""
        ours = self.subject
        request = calls.ApplyStepsRequest(
            parent=ours, steps=steps, policy=self.policy, goldens=self.goldens
        )
        edited = apply_steps(request, self.workspace)
        if edited.files is None:
            return self
        onward = pair_relatives(ours.identities, edited.identities)
        child = calls.ModelInput(
            number=ours.number + 1,
            files=edited.files,
            identities=edited.identities,
            golden_names=ours.golden_names and ours.golden_names.then(onward),
        )
        parent = calls.ParentInput(**dict(ours), effect=effect_of(request.steps))
        return Version(
            child, self.workspace, self.policy, self.goldens, parent, " ".join(edited.notes)
        )

    def refusal(self, *steps):
        with pytest.raises(StepRefused) as refused:
            self.edit(*steps)
        return refused.value.detail

    @cached_property
    def checks(self):
        request = calls.GateRequest(
            candidate=self.subject, parent=self.parent, goldens=self.goldens, policy=self.policy
        )
        return {check.name: check for check in run_gate(request, self.workspace).checks}

    @property
    def verdict(self):
        return verdict_of(self.checks.values())

    @property
    def is_proven(self):
        return self.checks["equivalence"].outcome == "pass"

    @cached_property
    def path(self):
        return save_files(contents(self.subject.files), self.workspace.scratch)

    @cached_property
    def proto(self):
        """As the onnx library reads the files, after its full check."""
        onnx.checker.check_model(self.path, full_check=True)
        return onnx.load(self.path)

    @property
    def operators(self):
        return [node.op_type for node in self.proto.graph.node]

    @property
    def interface(self):
        signature = OnnxModel.open(contents(self.subject.files)).signature
        ports = (*signature.inputs, *signature.optional_inputs, *signature.outputs)
        return {port.name: str(port) for port in ports}

    @property
    def new_bytes(self):
        """How much of the files is not shared with the parent's."""
        old = {extent.path for extents in self.parent.files.values() for extent in extents}
        ours = (extent for extents in self.subject.files.values() for extent in extents)
        return sum(extent.length for extent in ours if extent.path not in old)

    def run(self, **feed):
        import onnxruntime  # only now that the engine has turned its telemetry off

        session = onnxruntime.InferenceSession(self.path, providers=["CPUExecutionProvider"])
        return session.run(None, feed)
