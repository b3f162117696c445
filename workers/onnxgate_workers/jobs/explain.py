"""The job `explain`: find where a version's difference from another one enters."""

from onnxgate.domain.errors import Invalid
from onnxgate.domain.gate_context import GateContext, VersionInfo
from onnxgate.domain.job_kinds import ExplainSpec
from onnxgate.registry.jobs import inputs, results
from onnxgate.registry.jobs.inputs import JobInputs
from onnxgate_workers.engine import calls
from onnxgate_workers.jobs import engine_inputs
from onnxgate_workers.jobs.attempt import Attempt


def run_explain_job(attempt: Attempt, job: JobInputs[ExplainSpec]) -> None:
    registry, lease = attempt.registry, attempt.lease
    context, version = inputs.gate_context(registry, lease, job.source)
    against = job.spec.against or _default_control(context, version)
    control_context, control = inputs.gate_context(registry, lease, against)
    with attempt.verifying(engine_inputs.files_to_verify(context, version, control)):
        request = calls.ExplanationRequest(
            **dict(engine_inputs.gate_request(attempt, context, version)),
            against=engine_inputs.model_input(attempt, control_context, control),
        )
        explanation = attempt.call(calls.EXPLAIN, request)
    result = {"explanation": explanation.model_dump(mode="json")}
    results.record_outcome(registry, lease, None, result)


def _default_control(context: GateContext, version: VersionInfo) -> int:
    recorded = context.goldens.summary.recorded_from if context.goldens else []
    for number in (*recorded, version.lineage[0].parent):
        if number not in (None, version.number):
            return number
    raise Invalid(
        "no_control",
        f"Version {version.number} has no control and no parent. Name a version to compare it "
        "with in `against`.",
    )
