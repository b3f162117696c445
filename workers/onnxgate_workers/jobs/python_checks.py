"""Run the policy's Python checks, each in a child of its own."""

from collections.abc import Iterable
from contextlib import suppress

from onnxgate.domain.custom_checks import hook_error
from onnxgate.domain.errors import Problem
from onnxgate.domain.reports import CheckResult, blocking
from onnxgate_workers.engine import calls
from onnxgate_workers.engine.calls import GateRequest, GateResult, PythonCheckRequest
from onnxgate_workers.engine.content import Content
from onnxgate_workers.jobs.attempt import Attempt
from onnxgate_workers.sandbox import Interrupted

_NOT_RUN = "Not run, because the version has no outputs on a golden set."


def run_python_checks(attempt: Attempt, gate: GateRequest, result: GateResult) -> list[CheckResult]:
    if not (hooks := [hook for hook in gate.policy.hooks if hook.python]):
        return []
    # Only a version that ran every case has fingerprints.
    if not (gate.goldens and result.model_path and result.outputs_path and result.fingerprints):
        blocked = bool(blocking(result.checks))
        return [
            CheckResult(name=h.check_name, outcome="skip" if blocked else "error", message=_NOT_RUN)
            for h in hooks
        ]

    outputs = Content.of(result.outputs_path).extents
    originals = [*gate.candidate.files.values(), gate.goldens.extents, outputs]
    before = [(Content(extents), attempt.digest(extents).result()) for extents in originals]
    results = []
    for hook in hooks:
        request = PythonCheckRequest(
            hook=hook,
            candidate=gate.candidate,
            goldens=gate.goldens,
            model_path=result.model_path,
            outputs_path=result.outputs_path,
        )
        results.append(_run(attempt, request))
        # A kernel without Landlock cannot stop such a change, so it is at least caught.
        if not _unchanged(before):
            raise Problem(
                "hook_changed_files",
                f"The check `{hook.python}` changed the files under test. Change it so that it "
                "writes only to its own folder, and run `onnxgate fsck`.",
            )
    return results


def _run(attempt: Attempt, request: PythonCheckRequest, *, again: bool = False) -> CheckResult:
    hook = request.hook
    try:
        return attempt.call(calls.PYTHON_CHECK, request, hook.timeout_seconds)
    except Problem as problem:
        return hook_error(hook, f"The check gave no result. {problem.detail}")
    except Interrupted as cause:
        if attempt.stop.is_set():
            raise
        # One kill may come from the machine. After a second, the check is blamed.
        if again:
            return hook_error(hook, f"The check gave no result in two runs. {cause}")
        return _run(attempt, request, again=True)


def _unchanged(digests: Iterable[tuple[Content, str]]) -> bool:
    with suppress(OSError, Problem):
        return all(content.sha256() == digest for content, digest in digests)
    return False
