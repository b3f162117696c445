"""A worker that makes up its versions and verdicts, so that a job costs only its transactions.

It writes through the same functions as a real worker, in the same order.
"""

import hashlib
from dataclasses import dataclass, replace
from uuid import uuid4

from onnxgate.domain.files import StoredFile
from onnxgate.domain.job_kinds import Annotations
from onnxgate.domain.lineage import Identities
from onnxgate.domain.parts import GraphSummary
from onnxgate.domain.recipes import edit_origin
from onnxgate.domain.reports import CheckResult, ReportDraft
from onnxgate.domain.signature import Port, Signature
from onnxgate.domain.steps import effect_of
from onnxgate.domain.versions import VersionDraft, inherited_metrics
from onnxgate.registry.jobs import inputs, leases, results
from onnxgate.store.tables.jobs import Upload

EXPORTED_NAMES = ("p", "q")
_OTHER_NAME = {"p": "a", "q": "b", "a": "p", "b": "q"}
_SUMMARY = GraphSummary(ir_version=10, producer="", opsets={}, operators={}, parameters=0)


@dataclass(frozen=True)
class Content:
    """Stands for a version's bytes."""

    weights: int
    outputs: tuple[str, str] = EXPORTED_NAMES
    """The names of its first and its second tensor."""
    stamp: str = ""
    lossy_steps: int = 0
    vocabulary: str = ""
    """The text of its companion file, if it has one."""

    @property
    def graph(self):
        return replace(self, vocabulary="")

    def step(self, kind):
        first, second = self.outputs
        return {
            "swap": {"op": "rename", "names": {first: second, second: first}},
            "rename": {"op": "rename", "names": {name: _OTHER_NAME[name] for name in self.outputs}},
            "quantize": {"op": "quantize_dynamic"},
        }.get(kind, {"op": "set_metadata", "metadata": {"build": kind}})

    def after(self, step):
        if step.op == "rename":
            return replace(self, outputs=tuple(step.names[name] for name in self.outputs))
        if step.op == "set_metadata":
            return replace(self, stamp=step.metadata["build"])
        return replace(self, lossy_steps=self.lossy_steps + 1)


class SimulatedWorker:
    """`observer` gives the verdicts, and is told of each version and report."""

    def __init__(self, registry, observer):
        self._registry = registry
        self._observer = observer
        self._uploads = {}
        self._contents = {}

    def upload(self, actor, model, content):
        self._uploads[key := uuid4().hex] = content
        with self._registry.write() as session:
            session.add(Upload(key=key, model=model, author=actor.name, parts=[]))
        return key

    def run_next_job(self):
        if (lease := leases.claim(self._registry)) is None:
            return False
        job = inputs.job_inputs(self._registry, lease)
        if lease.kind == "check":
            self._check(lease, job.source, force=True)
        elif lease.kind == "edit":
            self._edit(lease, job.source, job.spec.steps)
        else:
            number = self._store(lease, job.spec)
            self._check(lease, number)
            if job.spec.steps:
                self._edit(lease, number, job.spec.steps)
        leases.finish(self._registry, lease)
        return True

    def _store(self, lease, spec):
        content = self._uploads[spec.upload]
        draft = _draft(content, repr(content), {name: name for name in content.outputs})
        number = results.record_upload(self._registry, lease, spec, draft, {})
        self._contents[number] = content
        self._observer.stored(lease.job, number, content, None, spec.metrics)
        return number

    def _edit(self, lease, parent, steps):
        [step], registry = steps, self._registry
        context, info = inputs.gate_context(registry, lease, parent)
        origin = edit_origin(parent, steps, context.policy)
        if (content := self._contents[parent].after(step)) == self._contents[parent]:
            self._observer.stored(lease.job, parent, content, None, {})
            self._check(lease, parent)
        elif number := inputs.version_with_origin(registry, lease, origin):
            self._observer.stored(lease.job, number, content, parent, {})
            self._check(lease, number)
        else:
            keys = map(info.lineage[0].identities.outputs.get, self._contents[parent].outputs)
            draft = _draft(content, origin, dict(zip(content.outputs, keys, strict=True)))
            draft.parent, draft.steps = parent, steps
            self._contents[number := max(self._contents) + 1] = content
            self._observer.stored(lease.job, number, content, parent, {})
            report = self._report(
                number, context, inherited_metrics(info.metrics, effect_of(steps))
            )
            results.record_edit(registry, lease, draft, report, Annotations())

    def _check(self, lease, number, force=False):
        if inputs.needs_checking(self._registry, lease, number, force=force):
            context, info = inputs.gate_context(self._registry, lease, number)
            report = self._report(number, context, info.metrics)
            results.record_report(self._registry, lease, number, report)
        else:
            results.reuse_report(self._registry, lease, number)

    def _report(self, number, context, metrics):
        floors = context.policy.checks.metrics.min if context.policy.checks.metrics else {}
        meets_floors = all(metrics.get(name, 0) >= floor for name, floor in floors.items())
        outcome = "pass" if self._observer.checked(number) and meets_floors else "fail"
        check = CheckResult(name="regression", outcome=outcome, message="Simulated.")
        return ReportDraft(basis=context.basis_for(metrics), checks=[check])


def _draft(content, origin, output_keys):
    companions = {"vocab.txt": content.vocabulary} if content.vocabulary else {}
    files = [
        StoredFile(path=path, size=0, sha256=hashlib.sha256(text.encode()).hexdigest(), extents=[])
        for path, text in {"model.onnx": repr(content.graph), **companions}.items()
    ]
    outputs = [Port(name=name, dtype="float32") for name in content.outputs]
    return VersionDraft(
        origin=origin,
        files=files,
        companions=list(companions),
        artifacts=[],
        signature=Signature(inputs=[], outputs=outputs),
        summary=_SUMMARY,
        identities=Identities(inputs={}, outputs=output_keys),
    )
