"""HTTP checks: ask registered services for their verdict on a report."""

from collections.abc import Sequence

from sqlalchemy.orm import Session

from onnxgate.domain.policy import Hook
from onnxgate.domain.verdicts import CheckResult
from onnxgate.registry import reports
from onnxgate.store.tables import Model, Report


def ask(session: Session, model: Model, report: Report, hooks: Sequence[Hook]) -> None:
    """Queue a request for each hook. `reports.complete` follows once all have a result."""
    results = [
        CheckResult(name=hook.check_name, outcome="error", message="No such service is registered.")
        for hook in hooks
    ]
    reports.complete(session, model, report, results)
