"""The job `explain`: find where a version's difference from another one enters."""

from onnxgate.domain.artifacts import probe_input
from onnxgate.domain.errors import Invalid
from onnxgate.domain.gate_context import VersionInfo
from onnxgate.domain.job_kinds import ExplainSpec
from onnxgate.domain.probes import Finding, ProbeDetails
from onnxgate.registry.jobs import inputs, results
from onnxgate.registry.jobs.inputs import JobInputs
from onnxgate_workers.engine import calls
from onnxgate_workers.jobs import engine_inputs
from onnxgate_workers.jobs.attempt import Attempt


def run_explain_job(attempt: Attempt, job: JobInputs[ExplainSpec]) -> None:
    registry, lease = attempt.registry, attempt.lease
    context, version = inputs.gate_context(registry, lease, job.source)
    probed = inputs.earlier_probes(registry, lease, version.number)
    failures = ProbeDetails.model_validate(probed.result.details).failures if probed else []
    against = job.spec.against or _default_control(attempt, version, failures)
    control_context, control = inputs.gate_context(registry, lease, against)
    paths = {probe_input(each.id) for each in failures if each.id}
    probes = [file for file in control.artifacts if file.path in paths]
    with attempt.verifying([*engine_inputs.files_to_verify(context, version, control), *probes]):
        request = calls.ExplanationRequest(
            **dict(engine_inputs.gate_request(attempt, context, version)),
            against=engine_inputs.model_input(attempt, control_context, control),
            probes=[attempt.local(file.extents) for file in probes],
        )
        explanation = attempt.call(calls.EXPLAIN, request)
    result = {"explanation": explanation.model_dump(mode="json")}
    results.record_outcome(registry, lease, None, result)


def _default_control(attempt: Attempt, version: VersionInfo, failures: list[Finding]) -> int:
    """The probes' control, or else the parent. One against which a probe failed comes first."""
    controls = inputs.controls(attempt.registry, attempt.lease, version.number)
    numbers = [*(each.version.number for each in controls), version.lineage[0].parent]
    failed = {each.control for each in failures}
    for number in filter(None, sorted(numbers, key=lambda number: number not in failed)):
        return number
    raise Invalid(
        "no_control",
        f"Version {version.number} has no control and no parent. Name a version to compare it "
        "with in `against`.",
    )
