"""Judge chosen predictions with the real checks: the models only repeat one of their inputs."""

import numpy as np
from onnx import helper

from onnxgate.domain.goldens import GoldenSummary
from onnxgate.domain.policy import DEFAULT_BASELINE, Policy
from onnxgate_workers.engine import calls
from onnxgate_workers.engine.checks import CHECKS
from onnxgate_workers.engine.checks.context import CheckContext
from onnxgate_workers.engine.content import Content
from onnxgate_workers.engine.goldens.pack import GoldenCase, one_by_one, write_pack
from onnxgate_workers.engine.graph import OnnxModel
from onnxgate_workers.local.engine import first_version


def tensor(values):
    """Lists of floats are float32, and text is as the goldens store it."""
    array = np.asarray(values)
    if array.dtype.kind == "U":
        return array.astype(object)
    return array.astype("f4") if isinstance(values, list) and array.dtype == float else array


def judge_rows(
    folder,
    ours,
    labels,
    tolerance,
    *,
    baseline=None,
    expected=None,
    slices=None,
    unlabelled=None,
    as_block=True,
    check="regression",
):
    """One check of a model whose output `y` is `ours`, on rows named `row_0`, `row_1`, …"""
    inputs = {"ours": tensor(ours), "theirs": tensor(ours if baseline is None else baseline)}
    block = GoldenCase(
        "table",
        inputs,
        {"y": inputs["theirs"] if expected is None else tensor(expected)},
        {"*": tensor(labels)},
        slices={name: tensor(values) for name, values in (slices or {}).items()},
        rows=np.array([f"row_{row}" for row in range(len(ours))], object),
        unlabelled={} if unlabelled is None else {"*": unlabelled},
    )
    pack = Content.of(write_pack([block] if as_block else one_by_one([block]), folder))
    summary = GoldenSummary(cases=block.count, inputs=list(inputs), outputs=["y"])
    published = _repeating("theirs", inputs, folder).model_copy(update={"number": 1})
    request = calls.GateRequest(
        candidate=_repeating("ours", inputs, folder),
        baselines={} if baseline is None else {DEFAULT_BASELINE: published},
        goldens=calls.StoredGoldens(extents=pack.extents, sha256="", summary=summary),
        policy=Policy(tolerances={"y": tolerance}),
    )
    return CHECKS[check](CheckContext(request, calls.Workspace(folder)))


def entries(check, field="value"):
    """One field of `details.evaluation`, by metric and slice."""
    return {(each["metric"], each["slice"]): each[field] for each in check.details["evaluation"]}


def _repeating(source, inputs, folder):
    def declared(name, like):
        element = helper.np_dtype_to_tensor_dtype(like.dtype)
        return helper.make_tensor_value_info(name, element, ["N", *like.shape[1:]])

    graph = helper.make_graph(
        [helper.make_node("Identity", [source], ["y"])],
        "repeat",
        [declared(*each) for each in inputs.items()],
        [declared("y", inputs[source])],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)], ir_version=10)
    files = {"model.onnx": Content.written([model.SerializeToString()], folder)}
    return first_version(files, OnnxModel.open(files).signature)
