"""Each kind of finding, and each thing that must not be one, on small models."""

import numpy as np
import pytest

from tests.support.cases import parse
from tests.support.graph_faults import agree, ints, run_bare
from tests.support.probing import Prober, details, kinds

RETRAINED = {"*": {"min_metrics": {"auc": 0}}}
ROWS = "(float[N,4] x) => (float[N,4] y)"


def noise(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape).astype(np.float32)


def model(signature, body, **weights):
    return parse(
        f"{signature} {{ {body} }}", weights={k: np.asarray(v) for k, v in weights.items()}
    )


def layer(body="y = MatMul(x, w)", seed=1, **weights):
    return model(ROWS, body, w=noise(4, 4, seed=seed), **weights)


def lookup(table, positions=16):
    body = (
        "words = Gather(table, ids) length = Shape<start=1>(ids) places = Slice(all, zero, length) "
        "offsets = Gather(positions, places) y = Add(words, offsets)"
    )
    weights = {"positions": noise(positions, 2), "all": np.arange(512), "zero": ints(0)}
    return model("(int64[N,T] ids) => (float[N,T,2] y)", body, table=table, **weights)


FLATTEN = "(float[N,3,4] x) => (float[N,12] y)"
TURN = "(float[1,?,?] x) => (float[1,?,?] y)"
POOL = "(float[N,4,3,3] x) => (float[N,4] y)"
PAD = "(float[1,2,6,6] x) => (float[1,2,3,3] y)"
RESIZE = "(float[1,2,H,W] x) => (float[1,2,h,w] y)"
MAX_POOL = "y = MaxPool<kernel_shape=[3,3], strides=[2,2]{}>({})"
SQUEEZED = "pooled = GlobalAveragePool(x) squeezed = Squeeze(pooled)"


def resize(scale):
    return model(RESIZE, 'y = Resize<mode="nearest">(x, , s)', s=np.float32([1, 1, scale, scale]))


#: What optimizers and converters are known to make of a model: the model, the wrong result, a
#: golden input that hides the difference, and one that shows it.
WRONG_EDITS = {
    "a stale batch of 1": (
        model(FLATTEN, "y = Reshape(x, s)", s=ints(0, -1)),
        model(FLATTEN, "y = Reshape(x, s)", s=ints(1, 12)),
        noise(1, 3, 4),
        noise(3, 3, 4),
    ),
    "a batch of -1 taken for 1": (
        model(FLATTEN, "y = Reshape(x, s)", s=ints(0, -1)),
        model(FLATTEN, "y = Reshape(x, s)", s=ints(1, -1)),
        noise(1, 3, 4),
        noise(3, 3, 4),
    ),
    "two unknown sizes taken for equal": (
        model(TURN, "s = Shape(x) t = Gather(s, order) y = Reshape(x, t)", order=ints(0, 2, 1)),
        model(TURN, "y = Identity(x)"),
        noise(1, 4, 4),
        noise(1, 3, 5),
    ),
    "a Reshape dropped after a bare Squeeze": (
        model(POOL, f"{SQUEEZED} y = Reshape(squeezed, s)", s=ints(-1, 4)),
        model(POOL, f"{SQUEEZED} y = Identity(squeezed)"),
        noise(2, 4, 3, 3),
        noise(1, 4, 3, 3),
    ),
    "a Pad folded into MaxPool": (
        model(PAD, "z = Pad(x, p) " + MAX_POOL.format("", "z"), p=ints(0, 0, 1, 1, 0, 0, 1, 1)),
        model(PAD, MAX_POOL.format(", pads=[1,1,1,1]", "x")),
        abs(noise(1, 2, 6, 6)),
        -abs(noise(1, 2, 6, 6)),
    ),
    "a scale rounded to float16": (
        resize(0.8),
        resize(float(np.float16(0.8))),
        noise(1, 2, 4, 4),
        noise(1, 2, 40, 60),
    ),
}


@pytest.mark.parametrize("case", WRONG_EDITS)
def test_a_wrong_edit_that_the_golden_case_hides_is_blocked(tmp_path, case):
    sound, wrong, golden, witness = WRONG_EDITS[case]
    assert not agree(run_bare(sound, {"x": witness}), run_bare(wrong, {"x": witness}))
    prober = Prober(tmp_path, sound, {"x": golden})
    assert prober.upload(sound, {"*": {"min_cosine": 0.99}}).outcome == "pass"
    assert prober.upload(wrong, {"*": {"min_cosine": 0.99}}).outcome == "fail"
    assert prober.regression().outcome == "pass"


def test_a_finding_gives_the_input_and_what_each_side_gave(tmp_path):
    sound, wrong, golden, _ = WRONG_EDITS["a batch of -1 taken for 1"]
    result = Prober(tmp_path, sound, {"x": golden}).upload(wrong)
    found = details(result).failures[0]
    assert (found.kind, found.control, found.inputs) == ("shape", 1, {"x": "float32[3, 3, 4]"})
    assert (found.control_gave, found.candidate_gave) == ("float32[3, 12]", "float32[1, 36]")
    assert all(part in result.message for part in ("float32[3, 3, 4]", "[3, 12]", "[1, 36]"))


def test_a_pass_says_which_sizes_and_rows_were_covered(tmp_path):
    sound = lookup(noise(100, 2))
    result = Prober(tmp_path, sound, {"ids": ints([1, 2, 3])}).upload(sound)
    [coverage] = details(result).coverage
    assert (coverage.sizes["T"][0], coverage.sizes["T"][-1], coverage.sizes["N"][0]) == (1, 16, 1)
    assert result.outcome == "pass"
    assert "100 of 100 values of `ids`" in result.message


@pytest.mark.parametrize("row", [0, 7777, 49_999])
def test_one_damaged_row_of_a_large_table_is_found(tmp_path, row):
    table = noise(50_000, 2)
    damaged = np.nextafter(table, np.float32(9))
    damaged[row] += 1
    result = Prober(tmp_path, lookup(table), {"ids": ints([1, 2, 3])}).upload(lookup(damaged))
    assert (kinds(result), str(row) in result.message) == (["values"], True)


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("y = MatMul(x, w)", []),
        ("z = MatMul(x, w) y = Reshape(z, one_row)", ["crash"]),
        ("z = MatMul(x, w) y = Reshape(z, any_row)", ["shape"]),
        ("z = MatMul(x, w) top = ReduceMax<axes=[0]>(z) y = Mean(z, top)", ["mixing"]),
    ],
)
def test_a_retrained_model_has_its_own_values_and_nothing_else(tmp_path, body, expected):
    retrained = layer(body, seed=2, one_row=ints(1, 4), any_row=ints(1, -1))
    result = Prober(tmp_path, layer(), {"x": noise(1, 4)}).upload(retrained, RETRAINED)
    assert (kinds(result), kinds(result, "warn")) == (expected, [])


def test_a_retrained_model_may_ignore_an_input_or_have_smaller_tables(tmp_path):
    signature = "(float[N,4] x, float[N,4] h) => (float[N,4] y)"
    feed = {"x": noise(1, 4), "h": np.zeros((1, 4), np.float32)}
    prober = Prober(tmp_path, model(signature, "y = Add(x, h)"), feed)
    without = model(signature, "y = Identity(x)")
    assert kinds(prober.upload(without))[0] == "lost_input"
    assert kinds(result := prober.upload(without, RETRAINED), "warn") == ["lost_input"]
    assert result.outcome == "warn"

    prober = Prober(tmp_path, lookup(noise(100, 2)), {"ids": ints([1, 2, 3])})
    for smaller in (lookup(noise(100, 2)[:50]), lookup(noise(100, 2), positions=8)):
        assert prober.upload(smaller, RETRAINED).outcome == "warn"
        assert kinds(prober.upload(smaller)) == ["crash"]


def test_a_new_nan_near_the_goldens_blocks_a_retrained_model(tmp_path):
    feed = {"x": np.float32([[1, 2, 3, 4]])}
    rooted = layer("low = Sub(x, w) y = Sqrt(low)")
    rooted.graph.initializer[0].CopyFrom(model(ROWS, "", w=feed["x"]).graph.initializer[0])
    result = Prober(tmp_path, layer(), feed).upload(rooted, RETRAINED)
    assert kinds(result) == ["non_finite"]


def switch(size, factor):
    """Three modes. The innermost branch needs an input of exactly `size` values."""
    inner = """If<
        then_branch = t () => (float[?] a) { r = Reshape(x, size) a = Mul(r, factor) },
        else_branch = e () => (float[?] b) { b = Neg(x) }>(strict)"""
    body = f"""fast = Equal(mode, ten) y = If<
        then_branch = t () => (float[?] c) {{ c = Relu(x) }},
        else_branch = e () => (float[?] d) {{ d = {inner} }}>(fast)"""
    weights = {"ten": np.int64(10), "size": ints(size), "factor": np.float32(factor)}
    return model("(float[T] x, int64 mode, bool strict) => (float[?] y)", body, **weights)


def test_a_nested_branch_that_needs_another_size_is_reached(tmp_path):
    feed = {"x": noise(8), "mode": np.int64(10), "strict": np.bool_(False)}
    prober = Prober(tmp_path, switch(23, 2), feed)
    [coverage] = details(prober.upload(switch(23, 2))).coverage
    assert (coverage.branches.covered, coverage.branches.total) == (4, 4)
    found = details(prober.upload(switch(23, 3))).failures[0]
    assert (found.kind, found.inputs["x"]) == ("values", "float32[23]")


@pytest.mark.parametrize(
    "condition",
    ["n = Size(x) go = Equal(n, many)", "m = ReduceMean<keepdims=0>(x) go = Less(m, low)"],
)
def test_a_branch_that_a_size_or_the_data_selects_is_reached(tmp_path, condition):
    def version(rare):
        branches = (
            f"then_branch = t () => (float[?] a) {{ a = {rare}(x) }},"
            "else_branch = e () => (float[?] b) { b = Relu(x) }"
        )
        body = f"{condition} y = If<{branches}>(go)"
        return model("(float[T] x) => (float[?] y)", body, many=np.int64(77), low=np.float32(-50))

    assert kinds(Prober(tmp_path, version("Neg"), {"x": noise(8)}).upload(version("Sin")))


def test_sizes_that_the_control_refuses_or_the_candidate_excludes_do_not_count(tmp_path):
    image = "(float[N,1,H,W] x) => (float[N,?,?,?] y)"
    sound = model(image, "y = SpaceToDepth<blocksize=32>(x)")
    prober = Prober(tmp_path, sound, {"x": noise(1, 1, 32, 64)})
    [coverage] = details(prober.upload(sound)).coverage
    assert len(coverage.sizes["H"]) > 2 and all(size % 32 == 0 for size in coverage.sizes["H"])
    narrowed = prober.edit({"op": "set_shapes", "shapes": {"x": [1, 1, 32, "W"]}})
    assert (narrowed.outcome, list(details(narrowed).coverage[0].sizes)) == ("pass", ["W"])


@pytest.mark.parametrize("total", ["old + new", "total_length"])
def test_a_summed_dimension_follows_its_terms(tmp_path, total):
    def decoder(last):
        signature = f'(float[N,new] x, float[N,old] kv, float[N,"{total}"] mask) => (float[N,?] y)'
        body = "all = Concat<axis=1>(kv, x) masked = Mul(all, mask) y = Slice(masked, a, b, c)"
        return model(signature, body, a=ints(0), b=ints(last), c=ints(1))

    feed = {"x": noise(1, 2), "kv": noise(1, 3), "mask": noise(1, 5)}
    prober = Prober(tmp_path, decoder(2**40), feed)
    sizes = details(prober.upload(decoder(2**40))).coverage[0].sizes
    assert len(sizes["new"]) > 5 and len(sizes["old"]) > 5
    assert kinds(prober.upload(decoder(64))) == ["shape"]


def test_an_unstable_output_is_no_finding(tmp_path):
    """The sine of a huge number changes with the last bit of a factor, and of an input."""
    body = "rest = Sub(x, seen) large = Mul(rest, factor) y = Sin(large)"
    seen, factor = noise(1, 4), np.float32(1e9)
    first, second = (model(ROWS, body, seen=seen, factor=f) for f in (factor, factor * 1.0000001))
    assert not agree(*(run_bare(each, {"x": noise(1, 4, seed=5)}) for each in (first, second)))
    assert Prober(tmp_path, first, {"x": seen}).upload(second).outcome == "pass"


def test_a_model_with_no_control_only_gets_warnings(tmp_path):
    def alone(body):
        result = Prober(tmp_path, layer(body, s=ints(1, 4)), {"x": noise(1, 4)}).alone()
        return result.outcome, kinds(result, "warn"), len(details(result).batch_faults)

    assert alone("y = MatMul(x, w)") == ("pass", [], 0)
    assert alone("y = Reshape(x, s)") == ("warn", ["crash"], 1)
    assert alone("y = Softmax<axis=0>(x)") == ("warn", ["mixing"], 1)


def test_the_controls_outputs_are_computed_once(tmp_path):
    stages = []
    prober = Prober(tmp_path, layer(), {"x": noise(1, 4)}, progress=stages.append)
    first = prober.upload(layer())
    assert any(stage.startswith("Probing version 1") for stage in stages)
    stages.clear()
    assert prober.upload(layer()) == first
    assert stages and not any(stage.startswith("Probing version 1") for stage in stages)


def test_the_report_says_when_the_time_ran_out(tmp_path):
    prober = Prober(tmp_path, layer(), {"x": noise(1, 4)})
    result = prober.upload(layer(), probes={"max_seconds": 1e-9})
    assert not details(result).coverage[0].complete
    assert (result.outcome, "max_seconds" in result.message) == ("warn", True)
