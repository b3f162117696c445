"""The exit status for each outcome. Pipelines depend on these."""

from enum import IntEnum
from typing import TYPE_CHECKING

from onnxgate.domain.errors import GATE_CODES, Problem

if TYPE_CHECKING:
    from onnxgate.domain.jobs import JobView

_USAGE_CODES = (
    "no_file",
    "invalid_name",
    "invalid_alias",
    "invalid_request",
    "invalid_url",
    "graph_required",
    "unknown_graph",
    "invalid_public_key",
)


class ExitStatus(IntEnum):
    SUCCESS = 0
    GATE_REFUSED = 1
    USAGE = 2
    ERROR = 3
    AWAITING_APPROVAL = 4


_OUTCOMES = {
    "passed": ExitStatus.SUCCESS,
    "published": ExitStatus.SUCCESS,
    "failed": ExitStatus.GATE_REFUSED,
    "refused": ExitStatus.GATE_REFUSED,
    "awaiting_approval": ExitStatus.AWAITING_APPROVAL,
}


def problem_exit_status(problem: Problem) -> ExitStatus:
    from onnxgate.domain.publishing import awaits_only_approval

    if problem.code == "publication_refused":
        waiting = awaits_only_approval(problem.reasons)
        return ExitStatus.AWAITING_APPROVAL if waiting else ExitStatus.GATE_REFUSED
    if problem.code in GATE_CODES:
        return ExitStatus.GATE_REFUSED
    return ExitStatus.USAGE if problem.code in _USAGE_CODES else ExitStatus.ERROR


def job_exit_status(job: "JobView") -> ExitStatus:
    if job.error:
        return ExitStatus.GATE_REFUSED if job.error.code in GATE_CODES else ExitStatus.ERROR
    if job.ended and job.state != "done":
        return ExitStatus.ERROR
    publication = job.publication.state if job.publication else None
    statuses = (outcome_exit_status(outcome) for outcome in (job.verdict, publication) if outcome)
    return next(filter(None, statuses), ExitStatus.SUCCESS)


def outcome_exit_status(outcome: str) -> ExitStatus:
    """For a verdict or a publication's state. One that only a newer server knows is an error."""
    return _OUTCOMES.get(outcome, ExitStatus.ERROR)
