"""The names that programs match on: steps, checks, error codes, event kinds and metrics."""

import ast
from collections import defaultdict
from functools import cache
from tempfile import TemporaryDirectory

from prometheus_client.parser import text_string_to_metric_families

from onnxgate.domain.events import EVENT_FAMILIES
from onnxgate.domain.policy import Hook
from onnxgate.registry.webhooks.check_services import CHECK_REQUESTED
from onnxgate_workers.engine.checks import CHECKS
from onnxgate_workers.engine.exporting import EXPORT_CHECKS
from onnxgate_workers.engine.inspection.advice import ADVICE_RULES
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
    yield from (f"advice {rule.code}" for rule in ADVICE_RULES)
    yield f"event {CHECK_REQUESTED}"
    for family, endings in EVENT_FAMILIES.items():
        yield from (f"event {family}.{ending}" for ending in endings)
    for family in text_string_to_metric_families(metrics):
        for sample in family.samples:
            labels = ",".join(sorted(sample.labels))
            yield f"metric {sample.name}" + (f"{{{labels}}}" if labels else "")


def check_names():
    """The tables of checks, and the results that a job reports when the gate cannot run."""
    yield from (*CHECKS, *EXPORT_CHECKS, Hook(python="NAME").check_name)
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
            if isinstance(node, ast.Call) and any(
                getattr(function, "id", None) in names for function in _values(node.func, module)
            ):
                yield module, node


def _strings(expression, module):
    for value in _values(expression, module):
        if isinstance(value, ast.Constant):
            yield value.value


def _values(expression, module):
    """What an expression can be, through conditions and the module's variables."""
    match expression:
        case ast.IfExp(body=first, orelse=second):
            yield from _values(first, module)
            yield from _values(second, module)
        case ast.Name(name) if name in _assignments(module):
            for value in _assignments(module)[name]:
                yield from _values(value, module) if isinstance(value, ast.IfExp) else [value]
        case _:
            yield expression


@cache
def _assignments(module):
    values = defaultdict(list)
    for node in ast.walk(module):
        if isinstance(node, ast.Assign) and isinstance(node.targets[0], ast.Name):
            values[node.targets[0].id].append(node.value)
    return dict(values)


def _is_class(node):
    return isinstance(node, ast.ClassDef)


def _bases(node):
    return {ast.unparse(base) for base in node.bases}
