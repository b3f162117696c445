"""Print the result of `verify`."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from onnxgate.cli.output.catalog import print_checks
from onnxgate.cli.output.console import print_line, print_stderr, print_table

if TYPE_CHECKING:
    from onnxgate.domain.evidence import Evidence, Verification


def print_verification(path: Path, result: "Verification", *, offline: bool) -> None:
    if (evidence := result.evidence) is None:
        print_line(f"Not verified: {path}")
        for reason in result.reasons:
            print_line(f"  - {reason.detail}")
        return
    print_line(f"Verified: {path} is {evidence.model}:{evidence.version}.")
    facts = [*_facts(evidence), ("Signing key", (result.signed_by or "")[:16])]
    print_table(None, (fact for fact in facts if fact[1]), indent=2)
    print_line(f"It was published on report {evidence.report.id}, which {evidence.report.verdict}:")
    print_checks(evidence.report.checks)
    if offline:
        issued = f"{evidence.issued_at.astimezone():%Y-%m-%d %H:%M}"
        print_line(f"This evidence is from {issued}, and cannot show a later withdrawal.")
    for warning in result.warnings:
        print_stderr(f"Warning: {warning}")


def _facts(evidence: "Evidence") -> Iterator[tuple[str, object]]:
    publication = evidence.publication
    decisions = {
        each.actor: each.decision for each in evidence.approvals if each.decision != "lift"
    }
    yield "Digest", evidence.digest
    yield "Published", publication.created_at
    yield "Alias", publication.alias
    yield "Published by", publication.actor
    yield "Approved by", ", ".join(name for name in decisions if decisions[name] == "approve")
