"""Print why a command was refused or failed."""

from dataclasses import asdict

from onnxgate.cli.output.console import print_json, print_stderr
from onnxgate.domain.errors import Problem


def print_problem(problem: Problem, as_json: bool) -> None:
    if as_json:
        print_problem_json(problem)
    if problem.code == "publication_refused":
        print_stderr("Not published:")
        for reason in problem.reasons:
            print_stderr(f"  - {reason.detail}")
    else:
        print_stderr(f"Error: {problem.detail}")


def print_problem_json(problem: Problem) -> None:
    reasons = [asdict(reason) for reason in problem.reasons]
    print_json({"code": problem.code, "detail": problem.detail, "reasons": reasons})
