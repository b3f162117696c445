import pytest

from tests.support.cases import X

CACHE = """(float[2,3] "past.0.key", float[2,3] "past.1.key")
    => (float[2,3] "present.0.key", float[2,3] "present.1.key", float[2,3] "a*") {
    "past.0.key.t" = Neg("past.0.key") "present.0.key" = Abs("past.0.key.t")
    "present.1.key" = Relu("past.1.key") "a*" = Tanh("past.1.key") ab = Neg("a*")
}"""
PAST, PRESENT = ["past.0.key", "past.1.key"], ["present.0.key", "present.1.key"]


@pytest.fixture
def cache(upload):
    return upload(CACHE, {"past.0.key": X, "past.1.key": -X})


def rename(**names):
    return {"op": "rename", "names": names}


def test_the_goldens_follow_a_rename_by_pattern(cache):
    child = cache.edit(rename(**{"past.*": "*", "present.*.*": "out_*_*", "present.1.key": "last"}))
    assert list(child.interface) == ["0.key", "1.key", "out_0_key", "last", "a*"]
    assert child.proto.graph.node[0].output == ["past.0.key.t"]
    assert child.verdict == "passed"


def test_a_name_that_exists_is_no_pattern(cache):
    graph = cache.edit(rename(**{"a*": "b*"})).proto.graph
    assert [node.output[0] for node in graph.node[-2:]] == ["b*", "ab"]


@pytest.mark.parametrize(
    ("step", "names"),
    [
        ({"op": "remove_outputs", "names": ["present.*"]}, [*PAST, "a*"]),
        ({"op": "add_outputs", "names": ["*.t"]}, [*PAST, *PRESENT, "a*", "past.0.key.t"]),
        ({"op": "extract", "inputs": ["past.*"], "outputs": ["present.*"]}, [*PAST, *PRESENT]),
    ],
)
def test_a_list_of_names_takes_patterns(cache, step, names):
    assert list(cache.edit(step).interface) == names


def test_shapes_are_set_by_pattern(cache):
    interface = cache.edit({"op": "set_shapes", "shapes": {"past.*": [2, 5]}}).interface
    assert set(interface.values()) == {"float32[2, 5]"}


@pytest.mark.parametrize(
    ("step", "cause"),
    [
        (rename(**{"pats.*": "*"}), "no value that matches `pats.*`"),
        (rename(**{"past.*": "*_*"}), "`*_*` has more `*` than `past.*`"),
        (rename(**{"past.*": "cache"}), "would all be called `cache`"),
        (rename(**{"past.0.key*": "*"}), "`past.0.key` without a name"),
        (rename(**{"past.*": "a_*", "*.0.key": "b_*"}), "`past.0.key` matches both"),
        ({"op": "to_float16", "keep_nodes": ["norm*"]}, "that matches `norm*`"),
        ({"op": "dynamic_batch", "axes": {"state*": 1}}, "no input that matches `state*`"),
    ],
)
def test_a_pattern_that_matches_nothing_or_is_ambiguous_is_refused(cache, step, cause):
    assert cause in cache.refusal(step)


@pytest.mark.parametrize(
    ("inputs", "violation"),
    [
        ([{"name": "past.*", "shape": [2, 3]}], None),
        ([{"name": "past.*", "dtype": "int64"}, *({"name": name} for name in PAST)], None),
        ([{"name": "past.*"}, {"name": "*.1.*", "shape": [2]}], "`past.1.key` is float32[2, 3]"),
        ([{"name": "past.*"}, {"name": "mask*"}], "input `mask*` is missing"),
        ([{"name": "past.0*"}], "`past.1.key` is not in the contract"),
    ],
)
def test_a_contract_takes_patterns(upload, inputs, violation):
    check = upload(CACHE, policy={"contract": {"inputs": inputs}}).checks["contract"]
    assert check.outcome == ("fail" if violation else "pass")
    assert (violation or "meets") in check.message


def test_names_are_standardized_to_a_contracts_patterns(upload):
    inputs = [{"name": "key_*", "aliases": ["past.*.key"]}]
    contract = {"inputs": inputs, "outputs": [{"name": "present.*"}, {"name": "logits"}]}
    child = upload(CACHE, policy={"contract": contract}).edit({"op": "standardize_names"})
    assert list(child.interface) == ["key_0", "key_1", *PRESENT, "logits"]
