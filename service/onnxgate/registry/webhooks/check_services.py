"""HTTP checks: ask registered services to check a version, and record their results."""

import secrets
from collections.abc import Sequence
from datetime import timedelta
from fnmatch import fnmatchcase
from urllib.parse import quote
from uuid import uuid4

from sqlalchemy import select
from sqlalchemy.orm import Session

from onnxgate.domain.auth import SYSTEM
from onnxgate.domain.custom_checks import Answer, CheckRequest, LinkedFile, hook_error
from onnxgate.domain.errors import Conflict, Unauthorized
from onnxgate.domain.files import StoredFile
from onnxgate.domain.policy import Hook
from onnxgate.domain.reports import CheckResult
from onnxgate.domain.webhooks import DestinationKind
from onnxgate.registry.auth.tokens import digest_of
from onnxgate.registry.catalog import versions
from onnxgate.registry.catalog.lookup import lock_model_by_id
from onnxgate.registry.context import Registry
from onnxgate.registry.jobs import lifecycle
from onnxgate.registry.webhooks.subscriptions import IN_USE, new_message_id
from onnxgate.store.columns import now
from onnxgate.store.tables.catalog import Model, Report, Version
from onnxgate.store.tables.webhooks import Delivery, Destination, Inquiry

CHECK_REQUESTED = "check.requested"


def queue_requests(session: Session, model: Model, report: Report, hooks: Sequence[Hook]) -> None:
    """Queue a request for each hook. `reports.complete` follows once all have a result."""
    for hook in hooks:
        inquiry = Inquiry(key=uuid4().hex, report=report, hook=hook)
        service = find_destination(session, "check service", hook.http or "")
        session.add(inquiry)
        if service and fnmatchcase(model.name, service.models):
            inquiry.destination = service
            inquiry.deadline = now() + timedelta(seconds=hook.timeout_seconds)
            session.add(Delivery(message_id=new_message_id(), destination=service, inquiry=inquiry))
        else:
            inquiry.result = hook_error(
                hook,
                f"No check service `{hook.http}` is registered for `{model.name}`. An admin can "
                "add it with `onnxgate check-service add`.",
            )
    _complete_if_answered(session, model, report)


def find_destination(session: Session, kind: DestinationKind, name: str) -> Destination | None:
    query = select(Destination).where(Destination.kind == kind, Destination.name == name, IN_USE)
    return session.scalar(query)


def check_request(registry: Registry, session: Session, inquiry: Inquiry) -> CheckRequest:
    """What to send for an open inquiry, with a new token."""
    token = f"ogc_{secrets.token_urlsafe(32)}"
    inquiry.token_digests = [*inquiry.token_digests, digest_of(token)]
    report = inquiry.report
    version = session.get_one(Version, (report.model_id, report.version))
    base = f"{(registry.settings.public_url or '').rstrip('/')}/api/v1/inquiries/{inquiry.key}"
    return CheckRequest(
        **dict(version.signature),
        model=session.get_one(Model, report.model_id).name,
        version=version.number,
        digest=version.digest,
        report=report.id,
        metrics=version.metrics,
        options=inquiry.hook.options,
        files=[LinkedFile(**dict(f), url=f"{base}/files/{quote(f.path)}") for f in version.files],
        graphs=[part.view() for part in version.parts],
        result_url=f"{base}/result",
        token=token,
        expires_at=inquiry.deadline or now(),
    )


def find_file(registry: Registry, key: str, token: str, path: str) -> StoredFile:
    with registry.read() as session:
        inquiry = _authenticate(session, key, token)
        if not is_open(inquiry):
            raise _ended()
        name = session.get_one(Model, inquiry.report.model_id).name
        number = inquiry.report.version
    return versions.find_file(registry, SYSTEM, name, number, path)


def record_answer(registry: Registry, key: str, token: str, answer: Answer) -> CheckResult:
    with registry.read() as session:  # so that an unknown caller cannot make us take a lock
        inquiry = _authenticate(session, key, token)
        number, result = inquiry.id, answer.as_check(inquiry.hook)
    with registry.write() as session:
        taken = record_result(session, number, result)
    if not taken:
        raise _ended()
    return result


def expire(registry: Registry) -> None:
    """End as errors the inquiries whose time is up."""
    overdue = select(Inquiry.id).where(Inquiry.deadline <= now()).limit(1)
    while row := registry.database.one(overdue):
        with registry.write() as session:
            record_result(session, row[0], None)


def record_result(session: Session, number: int, result: CheckResult | None) -> bool:
    """Give an inquiry its one result. False if it has one, or if the result came too late."""
    inquiry = session.get_one(Inquiry, number)
    model = lock_model_by_id(session, inquiry.report.model_id)
    session.flush()
    session.expire_all()  # what was read before the lock may be out of date
    if inquiry.result is not None:
        inquiry.deadline = None
        return False
    taken = result if is_open(inquiry) else None
    inquiry.result = taken or hook_error(inquiry.hook, _why_no_result(session, inquiry))
    inquiry.deadline = None
    _complete_if_answered(session, model, inquiry.report)
    return taken is not None


def is_open(inquiry: Inquiry) -> bool:
    in_use = inquiry.destination is not None and inquiry.destination.secret is not None
    return in_use and inquiry.deadline is not None and inquiry.deadline > now()


def _complete_if_answered(session: Session, model: Model, report: Report) -> None:
    asked = select(Inquiry.result).where(Inquiry.report_id == report.id).order_by(Inquiry.id)
    results = session.scalars(asked).all()
    if all(results):
        lifecycle.complete_report(session, model, report, [result for result in results if result])


def _why_no_result(session: Session, inquiry: Inquiry) -> str:
    if inquiry.destination is None or inquiry.destination.secret is None:
        return "The service was removed before it gave a result."
    tries = session.scalar(select(Delivery.tries).where(Delivery.inquiry_id == inquiry.id))
    last = f" {tries[-1].error}" if tries and tries[-1].error else ""
    limit = f"{inquiry.hook.timeout_seconds:g} s"
    return f"The service gave no result within the hook's `timeout_seconds` of {limit}.{last}"


def _authenticate(session: Session, key: str, token: str) -> Inquiry:
    inquiry = session.scalar(select(Inquiry).where(Inquiry.key == key))
    if inquiry is None or digest_of(token) not in inquiry.token_digests:
        raise Unauthorized(
            "token_unknown", "Send the `token` of the check's request as `Authorization: Bearer`."
        )
    return inquiry


def _ended() -> Conflict:
    return Conflict("check_ended", "This check has its result already, or its time is up.")
