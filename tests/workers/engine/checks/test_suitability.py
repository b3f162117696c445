import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import TensorProto, helper

from onnxgate.domain.documents.validation import validate
from onnxgate.domain.errors import Problem
from onnxgate.domain.policy import Policy
from onnxgate.domain.targets import built_in_profiles
from onnxgate_workers import local
from tests.support.cases import parse
from tests.support.real_models import REAL_MODELS

XY = "(float[N,2] x) => (float[N,2] y) "
ROW = np.float32([1, 2])
NOTHING = [{"op": "toposort"}]


def with_typed_list():
    model = parse("(float[N,300] x) => (float[N,300] y) { y = Add(x, w) }")
    model.graph.initializer.append(helper.make_tensor("w", TensorProto.FLOAT, [300], range(300)))
    return model


#: code → a model with that flaw alone, what it names, and the parameters of the step that fixes it
FLAWS = {
    "fixed_batch": (parse("(float[1,2] x) => (float[1,2] y) { y = Relu(x) }"), ["x"], {}),
    "negative_dimension": (
        parse("(float[-1,2] x) => (float[N,2] y) { y = Relu(x) }"),
        ["x"],
        {"shapes": {"x": ["N", 2]}},
    ),
    "awkward_name": (
        parse('(float[N,2] x) => (float[N,2] "a/b:0") { "a/b:0" = Relu(x) }'),
        ["a/b:0"],
        {},
    ),
    "typed_list_weights": (with_typed_list(), ["w"], {}),
    "initializer_inputs": (
        parse("(float[N,2] x, float[2] w) => (float[N,2] y) { y = Add(x, w) }", weights={"w": ROW}),
        ["w"],
        {},
    ),
    "dead_nodes": (parse(XY + "{ s = Neg(x) t = Abs(s) y = Relu(x) }"), ["s", "t"], {}),
    "unused_weights": (parse(XY + "{ y = Relu(x) }", weights={"w": ROW}), ["w"], {}),
    "redundant_cast": (
        parse(XY + "{ s = Neg(x) [same] t = Cast <to = 1> (s) y = Relu(t) }"),
        ["same"],
        {},
    ),
    "redundant_identity": (parse(XY + "{ t = Identity(x) y = Relu(t) }"), ["t"], {}),
}


def check_named(name, result):
    return next(check for check in result.checks if check.name == name)


@pytest.mark.parametrize("code", FLAWS)
def test_each_piece_of_advice_is_fixed_by_the_step_that_it_names(code, saved, tmp_path):
    model, names, parameters = FLAWS[code]
    path = saved(model)
    (advice,) = local.inspect(path).advice
    assert (advice.code, advice.names) == (code, names)
    assert f"`{advice.step}`" in advice.message
    local.edit(path, [{"op": advice.step, **parameters}], tmp_path / "fixed.onnx")
    assert local.inspect(tmp_path / "fixed.onnx").advice == []


def test_nothing_that_is_needed_gets_advice(saved):
    path = saved(
        """(float[N,2] x, bool c, float[3] scales) => (float[N,2] y, float[3] same) {
            wide = Cast <to = 11> (x)
            narrow = Cast <to = 1> (wide)
            same = Identity(scales)
            y = If(c) <
                then_branch = a () => (float[N,2] t) { t = Identity(narrow) },
                else_branch = b () => (float[N,2] t) { t = Add(x, w) }
            >
        }""",
        weights={"w": ROW},
    )
    assert local.inspect(path).advice == []


def test_advice_is_a_passing_check_with_the_step_in_message_and_details(saved):
    result = local.edit(saved(FLAWS["dead_nodes"][0]), NOTHING, None)
    check = check_named("advice", result)
    assert (result.verdict, check.outcome) == ("passed", "pass")
    assert "`prune`" in check.message
    assert [(item["step"], item["count"]) for item in check.details["items"]] == [("prune", 2)]


@pytest.mark.slow
def test_tensorrt_names_what_it_lacks_and_says_that_the_check_is_static():
    quantized = local.inspect(REAL_MODELS["minilm_quantized"].path(), target="tensorrt").target
    assert quantized.outcome == "fail"
    assert "does not run `DynamicQuantizeLinear`, `MatMulInteger`." in quantized.message
    plain = local.inspect(REAL_MODELS["ocr_classifier"].path(), target="tensorrt").target
    assert plain.outcome == "pass"
    for check in (quantized, plain):
        assert "TensorRT 10.15" in check.message
        assert "not an engine build" in check.message


def test_every_operator_of_the_tensorrt_profile_is_one_of_onnx():
    known = {schema.name for schema in onnx.defs.get_all_schemas_with_history()}
    retired = {"ImageScaler", "ParametricSoftplus", "ScaledTanh"}
    assert set(built_in_profiles()["tensorrt"].operators) - known == retired


@pytest.mark.parametrize(("opset", "fits"), [(8, False), (9, True), (24, True), (25, False)])
def test_tensorrt_takes_its_range_of_opsets(saved, opset, fits):
    check = local.inspect(saved(XY + "{ y = Relu(x) }", opset=opset), target="tensorrt").target
    assert (check.outcome == "pass", "`convert_opset`" in check.message) == (fits, not fits)


def test_a_function_is_judged_by_its_body_in_the_gate_and_in_inspection(saved):
    body = '<domain: "f", opset_import: ["": 17]> Volume (a) => (b) { b = Det(a) }'
    path = saved("(float[2,2] x) => (float y) { y = f.Volume(x) } " + body, domain="f")
    result = local.edit(path, NOTHING, None, policy={"checks": {"target": {"profile": "tensorrt"}}})
    assert result.verdict == "failed"
    assert "does not run `Det`." in check_named("target", result).message
    assert local.inspect(path, target="tensorrt").target == check_named("target", result)


@pytest.mark.slow
def test_triton_refuses_a_zipmap_until_it_is_removed(tmp_path):
    path = REAL_MODELS["iris"].path()
    check = local.inspect(path, target="triton").target
    assert check.outcome == "fail"
    assert "`output_probability`" in check.message
    assert "`remove_zipmap`" in check.message
    local.edit(path, [{"op": "remove_zipmap"}], tmp_path / "plain.onnx")
    assert local.inspect(tmp_path / "plain.onnx", target="triton").target.outcome == "pass"


@pytest.mark.parametrize("beyond", [None, "ir_version", "opset", "ml_opset"])
def test_the_profile_of_the_installed_onnxruntime_agrees_with_it(saved, beyond):
    target = "onnxruntime-" + onnxruntime.__version__.rpartition(".")[0]
    if (profile := built_in_profiles().get(target)) is None:
        pytest.skip(f"{target} has no profile yet")
    most = {
        what: getattr(profile, f"max_{what}") + (what == beyond)
        for what in ("ir_version", "opset", "ml_opset")
    }
    model = parse(XY + "{ y = Relu(x) }", ir_version=most["ir_version"], opset=most["opset"])
    model.opset_import.append(helper.make_opsetid("ai.onnx.ml", most["ml_opset"]))
    path = saved(model)
    try:
        onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
    except onnxruntime.capi.onnxruntime_pybind11_state.Fail:
        loads = False
    else:
        loads = True
    assert (
        loads == (beyond is None) == (local.inspect(path, target=target).target.outcome == "pass")
    )


def test_a_profile_of_ones_own_builds_on_a_built_in_one(saved):
    path = saved("(float[2,2] x) => (float y) { y = Det(x) }")
    ours = {"name": "our board", "based_on": "tensorrt", "extra_operators": ["Det"]}
    assert local.inspect(path, target=ours).target.outcome == "pass"
    rule = {"profile": ours | {"max_opset": 13}, "severity": "warn"}
    check = check_named(
        "target", local.edit(path, NOTHING, None, policy={"checks": {"target": rule}})
    )
    assert check.outcome == "warn"
    assert "The opset is 17, and our board takes at most 13." in check.message


@pytest.mark.parametrize("profile", ["tensorrtt", {"name": "ours", "based_on": "tensorrtt"}])
def test_a_policy_with_a_misspelled_target_is_refused_with_the_nearest(profile):
    with pytest.raises(Problem, match="Did you mean `tensorrt`"):
        validate(Policy, {"checks": {"target": {"profile": profile}}}, "the policy")
