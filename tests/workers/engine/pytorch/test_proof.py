"""The proof judges what is in the zip, here that of another model than the version."""

import numpy as np
import pytest

from onnxgate.domain.goldens import GoldenSummary
from onnxgate.domain.lineage import Identities, Pairing
from onnxgate.domain.policy import Policy
from onnxgate_workers.engine.calls import ModelInput, ProofRequest, StoredGoldens, Workspace
from onnxgate_workers.engine.content import Content
from onnxgate_workers.engine.exporting import prove
from onnxgate_workers.engine.goldens.pack import GoldenCase, write_pack
from tests.support.models import FEED, WEIGHT
from tests.workers.engine.pytorch.models import export

INPUTS, OUTPUTS = {"x": "x"}, {"y": "y"}


def proof(samples, exported, tolerance):
    y = FEED @ WEIGHT
    case = GoldenCase("first", {"x": FEED}, {"y": y}, {"y": np.argmax(y, axis=1)})
    request = ProofRequest(
        archive=export(exported, samples.folder),
        candidate=ModelInput(
            files={"model.onnx": Content.of(samples.model()).extents},
            identities=Identities(inputs=INPUTS, outputs=OUTPUTS),
            golden_names=Pairing(inputs=INPUTS, outputs=OUTPUTS),
            metrics={"f1": 0.9},
        ),
        goldens=StoredGoldens(
            extents=Content.of(write_pack([case], samples.folder)).extents,
            sha256="",
            summary=GoldenSummary(cases=1, inputs=["x"], outputs=["y"]),
        ),
        policy=Policy(tolerances={"y": tolerance}),
    )
    return prove(request, Workspace(samples.folder)).checks


@pytest.mark.parametrize(
    ("scale", "tolerance", "outcomes"),
    [
        (1, {}, {"regression": "pass"}),
        (1.01, {}, {"regression": "fail"}),
        (1.01, {"rtol": 0.02}, {"regression": "pass"}),
        (np.nan, {"min_cosine": 0.5}, {"regression": "fail"}),
        (1, {"min_metrics": {"f1": 0.5}}, {"regression": "pass", "fidelity": "pass"}),
        (2, {"min_metrics": {"f1": 0.5}}, {"regression": "pass", "fidelity": "fail"}),
        (2, {"nondeterministic": True}, {"regression": "pass", "fidelity": "fail"}),
        (2, {"min_accuracy": 1}, {"regression": "pass", "fidelity": "warn"}),
        (-1, {"min_accuracy": 1}, {"regression": "fail", "fidelity": "warn"}),
    ],
)
def test_the_policy_judges_the_zip_and_no_rule_passes_it_unseen(
    samples, scale, tolerance, outcomes
):
    checks = proof(samples, samples.model(scale), tolerance)
    assert {check.name: check.outcome for check in checks} == outcomes


def test_an_export_that_raises_fails_with_the_case(samples):
    [check] = proof(samples, samples.model(body="{ y = MatMul(weight, x) }"), {})
    assert check.outcome == "fail"
    assert "The export cannot run case `first`: RuntimeError" in check.message
