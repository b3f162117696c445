"""A chain of edits in this process, each checked against its parent."""

import tempfile
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import onnx
import pytest

from onnxgate.domain.errors import StepRefused
from onnxgate.domain.job_kinds import EditSpec
from onnxgate.domain.lineage import Identities
from onnxgate.domain.policy import Policy
from onnxgate.domain.reports import verdict_of
from onnxgate_workers.engine import calls
from onnxgate_workers.engine.content import contents, save_files
from onnxgate_workers.engine.graph import OnnxModel
from onnxgate_workers.local.engine import LocalEngine
from tests.support.engine import EngineDriver
from tests.support.files import npz


@dataclass
class Version:
    """A model with its lineage and goldens."""

    engine: LocalEngine
    request: calls.GateRequest
    first: Identities
    notes: str = ""

    @classmethod
    def upload(cls, model, folder, feed=None, policy=None):
        """`model` is a ModelProto or a path. `feed` becomes the one golden case."""
        scratch = Path(tempfile.mkdtemp(dir=folder))
        driver = EngineDriver(scratch, model)
        policy = Policy.model_validate(policy or {})
        if feed is not None:
            driver.send(npz(feed), policy=policy)
        request = calls.GateRequest(candidate=driver.first, goldens=driver.stored, policy=policy)
        return cls(driver.engine, request, driver.first.identities)

    def edit(self, *steps):
        """The child, or this very version if the steps change nothing."""
        edit = self.engine.edit(self.request, EditSpec(steps=steps).steps, self.first)
        if not edit.changed:
            return self
        edit.child.number = self.request.candidate.number + 1
        return Version(self.engine, edit.gate_request, self.first, " ".join(edit.notes))

    def refusal(self, *steps):
        with pytest.raises(StepRefused) as refused:
            self.edit(*steps)
        return refused.value.detail

    @cached_property
    def checks(self):
        return {check.name: check for check in self.engine.run_gate(self.request).checks}

    @property
    def verdict(self):
        return verdict_of(self.checks.values())

    @property
    def is_proven(self):
        return self.checks["equivalence"].outcome == "pass"

    @cached_property
    def path(self):
        return save_files(contents(self.request.candidate.files), self.engine.workspace.scratch)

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
        signature = OnnxModel.open(contents(self.request.candidate.files)).signature
        ports = (*signature.inputs, *signature.optional_inputs, *signature.outputs)
        return {port.name: str(port) for port in ports}

    @property
    def new_bytes(self):
        """How much of the files is not shared with the parent's."""
        old = {extent.path for extents in self.request.parent.files.values() for extent in extents}
        ours = (extent for extents in self.request.candidate.files.values() for extent in extents)
        return sum(extent.length for extent in ours if extent.path not in old)

    def run(self, **feed):
        import onnxruntime  # only now that the engine has turned its telemetry off

        session = onnxruntime.InferenceSession(self.path, providers=["CPUExecutionProvider"])
        return session.run(None, feed)


def noise(*shape, seed=0, scale=1.0):
    return (np.random.default_rng([seed, *shape]).standard_normal(shape) * scale).astype("float32")


def ints(*values):
    return np.array(values, np.int64)


def assert_same_outputs(child, parent, tolerance=1e-5, **feed):
    """The tolerance is a share of each output's largest value."""
    for actual, expected in zip(child.run(**feed), parent.run(**feed), strict=True):
        largest = np.abs(expected).max()
        np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance * largest, strict=True)
