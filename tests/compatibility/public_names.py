"""The names that programs match on: steps, checks, error codes, event kinds and metrics."""

import ast
from functools import cache
from tempfile import TemporaryDirectory

from prometheus_client.parser import text_string_to_metric_families

from onnxgate.domain.events import EVENT_FAMILIES
from onnxgate_workers.engine.checks import CHECKS
from onnxgate_workers.engine.steps import STEPS
from tests.support import ROOT
from tests.support.in_process import InProcessRegistry


def public_names():
    with TemporaryDirectory() as folder, InProcessRegistry(folder, sandbox=None) as inproc:
        http = inproc.app.test_client()
        refusals = [http.get("/api/v1/no-such-route"), http.delete("/api/v1/models")]
        metrics = http.get("/metrics").text
    yield from (f"step {step.model_fields['op'].annotation.__args__[0]}" for step in STEPS)
    yield from (f"check {name}" for name in check_names())
    yield from (f"error {code}" for code in error_codes())
    yield from (f"error {answer.json['code']}" for answer in refusals)  # named by HTTP status
    for family, endings in EVENT_FAMILIES.items():
        yield from (f"event {family}.{ending}" for ending in endings)
    for family in text_string_to_metric_families(metrics):
        for sample in family.samples:
            labels = ",".join(sorted(sample.labels))
            yield f"metric {sample.name}" + (f"{{{labels}}}" if labels else "")


def check_names():
    """The gate's table, and the results that a job reports when the gate cannot run."""
    yield from CHECKS
    for module, call in _calls({"CheckResult"}):
        for keyword in call.keywords:
            if keyword.arg == "name":
                yield from _strings(keyword.value, module)


def error_codes():
    """A code is written where it is raised, as the first argument of a `Problem` or a `Reason`."""
    classes = [node for module in _modules() for node in ast.walk(module) if _is_class(node)]
    kinds = {"Problem", "Reason"}
    while subclasses := [c for c in classes if c.name not in kinds and _bases(c) & kinds]:
        kinds |= {subclass.name for subclass in subclasses}
    with_fixed_code = set()  # such as StepRefused, whose first argument is the message
    for kind in (kind for kind in classes if kind.name in kinds):
        for node in ast.walk(kind):
            match node:
                case ast.Call(ast.Attribute(attr="__init__"), [ast.Constant(code), *_]):
                    with_fixed_code.add(kind.name)
                    yield code
    for module, call in _calls(kinds - with_fixed_code):
        yield from _strings(call.args[0], module)


@cache
def _modules():
    paths = [*(ROOT / "service").rglob("*.py"), *(ROOT / "workers").rglob("*.py")]
    return [ast.parse(path.read_bytes()) for path in paths]


def _calls(names):
    for module in _modules():
        for node in ast.walk(module):
            if isinstance(node, ast.Call) and getattr(node.func, "id", None) in names:
                yield module, node


def _strings(value, module):
    """The literals that an expression can be, through conditions and the module's variables."""
    match value:
        case ast.Constant(str(text)):
            yield text
        case ast.IfExp(body=first, orelse=second):
            yield from _strings(first, module)
            yield from _strings(second, module)
        case ast.Name(name):
            for node in ast.walk(module):
                if isinstance(node, ast.Assign) and ast.unparse(node.targets[0]) == name:
                    yield from _strings(node.value, module)


def _is_class(node):
    return isinstance(node, ast.ClassDef)


def _bases(node):
    return {ast.unparse(base) for base in node.bases}
