"""Record the gate's reports."""

from sqlalchemy.orm import Session

from onnxgate.domain.explanation import with_explain_command
from onnxgate.domain.probes import with_golden_advice
from onnxgate.domain.reports import (
    DRY_RUN_REPORT,
    CheckResult,
    DryRunReport,
    ReportDraft,
    verdict_of,
)
from onnxgate.registry.catalog.policies import policy_of
from onnxgate.registry.context import Registry
from onnxgate.registry.jobs import lifecycle
from onnxgate.registry.jobs.leases import Lease, leased_transaction
from onnxgate.registry.webhooks import check_services
from onnxgate.store.tables.catalog import Model, Report, Version
from onnxgate.store.tables.jobs import Job


def record_report(registry: Registry, lease: Lease, number: int, draft_report: ReportDraft) -> None:
    with leased_transaction(registry, lease) as (session, model, job):
        add_report(session, model, job, session.get_one(Version, (model.id, number)), draft_report)


def record_dry_run(
    registry: Registry, lease: Lease, number: int, draft_report: ReportDraft
) -> None:
    """As `record_report`, but only the job keeps the report, and no check service is asked."""
    with leased_transaction(registry, lease) as (session, model, job):
        hooks = policy_of(session, model, draft_report.basis.policy_revision).hooks
        skips = [
            CheckResult(name=hook.check_name, outcome="skip", message="Not asked in a dry run.")
            for hook in hooks
            if hook.http
        ]
        report = DryRunReport(checks=draft_report.checks + skips, runtime=draft_report.runtime)
        job.verdict = verdict_of(report.checks)
        job.result = {DRY_RUN_REPORT: report.model_dump(mode="json")}


def reuse_report(registry: Registry, lease: Lease, number: int) -> None:
    """Make a version and its newest report the job's result."""
    with leased_transaction(registry, lease) as (session, model, job):
        version = session.get_one(Version, (model.id, number))
        _set_job_result(job, session.get_one(Report, version.report_id))


def add_report(
    session: Session, model: Model, job: Job, version: Version, draft_report: ReportDraft
) -> None:
    if version.number > 1:  # the first has nothing to be compared with
        checks = [with_golden_advice(check, model.name) for check in draft_report.checks]
        arguments = f"{model.name}:{version.number}"
        checks = with_explain_command(checks, arguments, is_edit=version.parent is not None)
        draft_report = draft_report.model_copy(update={"checks": checks})
    report = Report(
        model_id=model.id,
        version=version.number,
        job_id=job.key,
        digest=version.digest,
        basis=draft_report.basis,
        checks=draft_report.checks,
        fingerprints=draft_report.fingerprints,
        graphs=draft_report.graphs,
        runtime=draft_report.runtime,
    )
    session.add(report)
    session.flush()
    version.report_id = report.id
    _keep_runtime_signatures(version, draft_report)
    _ask_check_services(session, model, report)
    _set_job_result(job, report)


def _keep_runtime_signatures(version: Version, draft_report: ReportDraft) -> None:
    if draft_report.runtime_signature:
        version.runtime_signature = draft_report.runtime_signature
    loaded = {name: each.runtime_signature for name, each in draft_report.graphs.items()}
    version.parts = [
        part.model_copy(
            update={"runtime_signature": loaded.get(part.name) or part.runtime_signature}
        )
        for part in version.parts
    ]


def _ask_check_services(session: Session, model: Model, report: Report) -> None:
    """If there is none to ask, the report is complete."""
    revision = report.basis.policy_revision
    hooks = policy_of(session, model, revision).hooks if revision else []
    services = [hook for hook in hooks if hook.http]
    if services and verdict_of(report.checks) == "passed":
        check_services.queue_requests(session, model, report, services)
    else:
        reason = "Not asked, because the version is already blocked."
        skips = [CheckResult(name=h.check_name, outcome="skip", message=reason) for h in services]
        lifecycle.complete_report(session, model, report, skips)


def _set_job_result(job: Job, report: Report) -> None:
    job.version, job.report_id, job.verdict = report.version, report.id, report.verdict
