"""Apply every edit step to every real model, and write the outcomes into docs/performance.md.

Usage: python -m tools.step_table [MODEL...]    With names, it only prints their outcomes.
"""

import copy
import re
import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

import onnx

from onnxgate.domain.errors import StepRefused
from onnxgate_workers.engine.steps import STEPS
from tests.support.edits import Version
from tests.support.real_models import REAL_MODELS

PAGE = Path(__file__).resolve().parents[1] / "docs" / "performance.md"
START, END = "<!-- step table -->", "<!-- end of step table -->"

#: Piper's random numbers move with its nodes, which the policy must allow explicitly.
POLICIES = {
    "piper": {
        "tolerances": {"*": {"nondeterministic": True}},
        "checks": {"probes": {"max_seconds": 6}},
    }
}
BATCH_AXES = {"silero": {"state": 1}}
UNARY = ("Relu", "Tanh", "Sigmoid", "Sqrt", "Erf", "Identity")


def example_steps(name: str, model: onnx.ModelProto) -> Iterator[tuple[list[dict], dict | None]]:
    """For each step: what prepares the model for it, and the step. None if it does not apply."""
    graph, feed = model.graph, REAL_MODELS[name].feed()
    computing = [node for node in graph.node if node.op_type != "Constant"]
    last, first_output = computing[-1].output[0], graph.output[0].name
    early = computing[len(computing) // 8].output[0]
    unary = next((node for node in computing if node.op_type in UNARY), None)
    concat, concat_rank = _highest_rank(model, feed, ["Concat"])
    transposable, rank = (
        (concat, concat_rank) if concat_rank > 1 else _highest_rank(model, feed, UNARY)
    )
    weight = next((tensor for tensor in graph.initializer if tensor.data_type == 1), None)
    identity = {"op": "insert_node", "op_type": "Identity", "after": early, "name": "added"}
    extra_output = {"op": "add_outputs", "names": [early]}

    yield [], {"op": "rename", "names": {first_output: "result"}}
    yield [], {"op": "standardize_names"}
    yield (
        [],
        unary
        and {
            "op": "replace_node",
            "name": unary.output[0],
            "nodes": [
                {"op_type": "Identity", "inputs": ["inner"], "outputs": list(unary.output)},
                {"op_type": unary.op_type, "inputs": list(unary.input), "outputs": ["inner"]},
            ],
        },
    )
    yield [], identity
    yield [identity], {"op": "remove_node", "name": "added"}
    yield (
        [],
        concat
        and {
            "op": "set_attribute",
            "node": concat.output[0],
            "name": "axis",
            "value": (axis := concat.attribute[0].i) + (1 if axis < 0 else -1) * concat_rank,
        },
    )
    yield (
        [],
        weight
        and {
            "op": "set_initializer",
            "name": weight.name,
            "values": 0.5,
            "shape": list(weight.dims),
        },
    )
    yield [], {"op": "rename_nodes", "names": {last: "last_node"}}
    yield (
        [],
        rank > 1
        and {
            "op": "transpose_around",
            "node": transposable.output[0],
            "perm": [1, 0, *range(2, rank)],
        },
    )
    yield [], extra_output
    yield [extra_output], {"op": "remove_outputs", "names": [early]}
    yield [], {"op": "extract", "inputs": list(feed), "outputs": [early]}
    yield [], {"op": "set_metadata", "metadata": {"owner": "pipeline"}}
    yield [], {"op": "dynamic_batch", "name": "n", "axes": BATCH_AXES.get(name, {})}
    yield [], {"op": "set_shapes", "shapes": {key: list(a.shape) for key, a in feed.items()}}
    yield [{"op": "externalize"}], {"op": "internalize"}
    yield [], {"op": "convert_opset", "version": 21}
    yield [], {"op": "set_ir_version", "version": 9}
    for op in [
        "remove_initializer_inputs",
        "remove_zipmap",
        "infer_shapes",
        "toposort",
        "unique_node_names",
        "prune",
        "pack_raw_data",
        "externalize",
        "simplify",
        "to_float16",
        "quantize_dynamic",
        "quantize_static",
    ]:
        yield [], {"op": op}


def _highest_rank(
    model: onnx.ModelProto, feed: dict, operators: Sequence[str]
) -> tuple[onnx.NodeProto | None, int]:
    """The node among these operators whose result has the most axes, and their number."""
    nodes = [node for node in model.graph.node if node.op_type in operators]
    variant = copy.deepcopy(model)
    del variant.graph.output[:]
    variant.graph.output.extend(onnx.ValueInfoProto(name=node.output[0]) for node in nodes)
    with tempfile.TemporaryDirectory() as folder:
        results = Version.upload(variant, folder).run(**feed) if nodes else []
    ranks = (getattr(result, "ndim", 0) for result in results)
    return max(zip(nodes, ranks, strict=True), key=lambda pair: pair[1], default=(None, 0))


def outcome(upload: Version, preparation: list[dict], step: dict) -> tuple[str, str]:
    """A cell of the table, and the cause if it needs one."""
    parent = upload.edit(*preparation)
    try:
        child = parent.edit(step)
    except StepRefused as refusal:
        return "refused", refusal.detail.partition("refused. ")[2]
    if child is parent:
        return "same", ""
    proof, probes = child.checks["equivalence"], child.checks["probes"]
    if probes.outcome == "fail":
        return "blocked", probes.message
    if proof.outcome == "fail":
        return "no proof", proof.message
    if proof.outcome == "skip":
        return ("part", "") if "The part gives" in child.notes else ("made", proof.message)
    if proof.details["bit_for_bit"]:
        return "exact", ""
    figures = proof.details["outputs"].values()
    if any(figure["tolerance"].get("nondeterministic") for figure in figures):
        return "random", ""
    return f"{max(figure['max_abs_error'] or 0 for figure in figures):.1g}", ""


def outcomes(name: str) -> dict[str, tuple[str, str]]:
    real = REAL_MODELS[name]
    found = {}
    for preparation, step in example_steps(name, onnx.load(real.path())):
        if step:
            with tempfile.TemporaryDirectory() as folder:
                upload = Version.upload(real.path(), folder, real.feed(), POLICIES.get(name))
                found[step["op"]] = outcome(upload, preparation, step)
            print(name, step["op"], *found[step["op"]], flush=True)
    return found


def table(results: dict[str, dict[str, tuple[str, str]]]) -> str:
    names = " | ".join(name.replace("_", " ") for name in results)
    rows, causes = [f"| Step | {names} |", "|---" * (len(results) + 1) + "|"], []
    for op in (kind.model_json_schema()["properties"]["op"]["const"] for kind in STEPS):
        cells = []
        for name, found in results.items():
            cell, cause = found.get(op, ("", ""))
            cells.append(cell)
            if cause:
                sentence = cause.split(". ")[0].rstrip(".")
                causes.append(f"- `{op}` on {name.replace('_', ' ')}: {sentence}.")
        rows.append(f"| `{op}` | {' | '.join(cells)} |")
    return "\n".join([*rows, "", *causes])


def main() -> None:
    results = {name: outcomes(name) for name in sys.argv[1:] or REAL_MODELS}
    if not sys.argv[1:]:
        section = f"{START}\n{table(results)}\n{END}"
        page = re.sub(f"{START}.*{END}", lambda _: section, PAGE.read_text("utf-8"), flags=re.S)
        PAGE.write_text(page, "utf-8")


if __name__ == "__main__":
    main()
