"""ONNX's own operator cases, each with its expected outputs as a test-data archive.

A seeded sample runs by default; ONNXGATE_TEST_ALL_OPERATORS=1 runs all (`-s` prints the counts).
"""

import ctypes
import os
import pickle
import random
import shutil
import warnings
from collections import Counter
from types import SimpleNamespace

import numpy as np
import onnx
import pytest
from onnx import TensorProto, numpy_helper

from onnxgate.domain.errors import Invalid
from tests.support import ROOT
from tests.support.engine import EngineDriver
from tests.support.files import tarred

import onnxruntime  # isort: skip  (after the engine, which switches its telemetry off)

CACHE = ROOT / ".cache" / f"operator-cases-{onnx.__version__}"
SAMPLE = 100
#: The sample always holds cases whose name has one of these.
RARE_KINDS = ("BFLOAT16", "FLOAT8", "INT4", "sequence", "string", "identity_opt", "tree_ensemble")


def operator_cases():
    """Collecting them computes every expected output, which is slow, so they are kept."""
    if not CACHE.exists():
        from onnx.backend.test.case.node import collect_testcases

        with warnings.catch_warnings(action="ignore"):
            cases = [SimpleNamespace(**vars(case)) for case in collect_testcases()]
        CACHE.parent.mkdir(exist_ok=True)
        partial = CACHE.with_name(f"{CACHE.name}.{os.getpid()}")
        partial.write_bytes(pickle.dumps(cases))
        partial.replace(CACHE)
    return pickle.loads(CACHE.read_bytes())


def chosen(cases):
    if os.environ.get("ONNXGATE_TEST_ALL_OPERATORS"):
        return cases
    pick = random.Random(0).sample
    groups = [[case for case in cases if kind in case.name] for kind in RARE_KINDS]
    rare = [case for group in groups for case in pick(group, min(len(group), 8))]
    return list({case.name: case for case in pick(cases, SAMPLE) + rare}.values())


def plain(value):
    if isinstance(value, TensorProto):
        return numpy_helper.to_array(value)
    if isinstance(value, list):
        return [plain(item) for item in value]
    return None if value is None else np.asarray(value)


def is_numpys(value):
    return not isinstance(value, np.ndarray) or value.dtype.type.__module__ == "numpy"


def ort_value(array):
    tensor = numpy_helper.from_array(array)
    value = onnxruntime.OrtValue.ortvalue_from_shape_and_type(array.shape, tensor.data_type)
    ctypes.memmove(value.data_ptr(), tensor.raw_data, len(tensor.raw_data))
    return value


def from_ort(value):
    raw = ctypes.string_at(value.data_ptr(), value.tensor_size_in_bytes())
    return plain(TensorProto(data_type=value.element_type(), dims=value.shape(), raw_data=raw))


def runtime_passes(model, inputs, outputs):
    """By onnxruntime and numpy alone, within the gate's default tolerance."""
    options = onnxruntime.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 4, 1
    feed = {port.name: value for port, value in zip(model.graph.input, inputs, strict=True)}
    try:
        onnxruntime.set_seed(0)
        session = onnxruntime.InferenceSession(
            model.SerializeToString(), options, providers=["CPUExecutionProvider"]
        )
        if all(map(is_numpys, inputs + outputs)):
            results = session.run(None, feed)
        else:
            feed = {name: ort_value(value) for name, value in feed.items()}
            results = list(map(from_ort, session.run_with_ort_values(None, feed)))
    except Exception:  # onnxruntime's exceptions have no common base
        return False
    return agrees(results, outputs)


def agrees(actual, expected):
    if isinstance(expected, list):
        return len(actual) == len(expected) and all(map(agrees, actual, expected))
    if expected is None or actual is None:
        return actual is expected
    if actual.shape != expected.shape:
        return False
    if expected.dtype.kind in "OU":
        return actual.tolist() == expected.tolist()
    if actual.dtype != expected.dtype or "float" not in expected.dtype.name:
        return actual.dtype == expected.dtype and np.array_equal(actual, expected)
    return np.allclose(actual.astype(float), expected.astype(float), 1e-3, 1e-5, equal_nan=True)


def corrupted(value, seed):
    """With one value changed, or where there is none, with one added."""
    if isinstance(value, list) and value:
        return [*value[:-1], corrupted(value[-1], seed)]
    if isinstance(value, list):
        return [np.ones(1, np.float32)]
    if value is None or not value.size:
        dtype = np.float32 if value is None else value.dtype
        return np.full(1, "!" if dtype == np.object_ else 1, dtype)
    value = value.astype(object) if value.dtype.kind == "U" else value.copy()
    place = random.Random(seed).randrange(value.size)
    old = value.flat[place]
    value.flat[place] = old + "!" if value.dtype == object else int(not abs(float(old) - 1) < 0.5)
    return value


def archive(model, inputs, outputs):
    files = {}
    sides = {"input": (model.graph.input, inputs), "output": (model.graph.output, outputs)}
    for role, (ports, values) in sides.items():
        for position, (port, value) in enumerate(zip(ports, values, strict=True)):
            write = {
                "tensor_type": numpy_helper.from_array,
                "sequence_type": numpy_helper.from_list,
                "optional_type": numpy_helper.from_optional,
            }[port.type.WhichOneof("value")]
            files[f"test_data_set_0/{role}_{position}.pb"] = write(value, port.name)
    return tarred(files)


def outcome(case, scratch):
    inputs, outputs = map(plain, map(list, case.data_sets[0]))
    if not runtime_passes(case.model, inputs, outputs):
        return "onnxruntime fails it"
    driver = EngineDriver(scratch, case.model)
    renamed = driver.edit({"op": "standardize_names"})
    assert all(name.startswith("output_") for name in renamed.identities.outputs)
    driver.send(archive(case.model, inputs, outputs))
    checks = driver.gate(renamed, is_edit=True).values()
    if faults := [check.message for check in checks if check.outcome in ("fail", "error")]:
        return f"wrongly blocked: {faults}"
    probes = driver.gate(driver.upload(case.model), control=driver.first)["probes"]
    if probes.outcome not in ("pass", "skip"):
        return f"wrongly doubted: {probes.message}"

    position = random.Random(case.name).randrange(len(outputs))
    outputs[position] = corrupted(outputs[position], case.name)
    try:
        driver.send(archive(case.model, inputs, outputs), "replace")
    except Invalid as refusal:  # a value added to an empty output can go against its shape
        return "proved" if "has the shape" in refusal.detail else refusal.detail
    regression = driver.gate(renamed)["regression"]
    caught = regression.outcome == "fail" and f"`output_{position}`" in regression.message
    return "proved" if caught else "passed though corrupted"


@pytest.mark.slow
def test_each_case_passes_after_renaming_and_fails_once_corrupted(tmp_path):
    outcomes = {}
    for case in chosen(operator_cases()):
        (scratch := tmp_path / case.name).mkdir()
        outcomes[case.name] = outcome(case, scratch)
        shutil.rmtree(scratch)
    proved = [name for name, result in outcomes.items() if result == "proved"]
    kinds = {kind: sum(kind in name for name in proved) for kind in RARE_KINDS}
    print(len(outcomes), Counter(outcomes.values()), kinds)

    allowed = ("proved", "onnxruntime fails it")
    assert {name: result for name, result in outcomes.items() if result not in allowed} == {}
    assert len(proved) > len(outcomes) / 2
    assert all(kinds.values()), kinds
