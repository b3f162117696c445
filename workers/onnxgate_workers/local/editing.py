"""Edit a local file, with the proof that an edit in the registry gets."""

import os
import shlex
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from onnxgate.domain.artifacts import WEIGHTS
from onnxgate.domain.documents.validation import validate
from onnxgate.domain.explanation import with_explain_command
from onnxgate.domain.inspection.diff import compare
from onnxgate.domain.inspection.findings import LocalEdit
from onnxgate.domain.jobs import EditRequest
from onnxgate.domain.recipes import steps_as_written
from onnxgate.domain.reports import CheckResult, verdict_of
from onnxgate.domain.steps import Step
from onnxgate_workers.engine import calls
from onnxgate_workers.engine.calls import Workspace
from onnxgate_workers.engine.content import contents, extents_of
from onnxgate_workers.engine.describe import describe
from onnxgate_workers.engine.edit_sequence import prove_edit, structure_in
from onnxgate_workers.local.engine import LocalEngine, first_version, stored_goldens, worker_config
from onnxgate_workers.local.reading import (
    PathLike,
    document,
    golden_upload,
    model_files,
    read_policy,
)
from onnxgate_workers.local.writing import OutputFiles


def edit(
    path: PathLike,
    recipe: Sequence[Mapping[str, Any]] | PathLike,
    output: PathLike | None,
    *,
    goldens: PathLike | None = None,
    policy: Mapping[str, Any] | PathLike | None = None,
    force: bool = False,
    progress: Callable[[str], None] = lambda stage: None,
) -> LocalEdit:
    """Apply a recipe to a model, prove the result against it, and write it to `output`.

    With `output` None, this is a dry run. A refused step or a failed proof raises a `Problem`
    and writes nothing. A result that only fails another check is written, and its `verdict` says
    so. `force` allows replacing a data file beside `output`, but never one that is read.
    """
    steps, rules = _steps(recipe), read_policy(policy, path)
    files = model_files(path)
    with TemporaryDirectory(prefix="onnxgate-") as scratch:
        workspace = Workspace(Path(scratch).resolve(), worker_config(), progress)
        upload = None if goldens is None else golden_upload(goldens, workspace.scratch)
        sources = [Path(extent.path) for file in files.values() for extent in file.extents]
        sources += [Path(p) for p in (recipe, policy, goldens) if isinstance(p, str | os.PathLike)]
        output_files = None if output is None else OutputFiles(Path(output), sources, force=force)

        before = describe(calls.DescribeRequest(files=extents_of(files)), workspace)
        parent = first_version(files, before.signature)
        request = calls.GateRequest(
            candidate=parent,
            goldens=None
            if upload is None
            else stored_goldens(upload, parent, steps, rules, workspace),
            policy=rules,
            known_weights=before.artifacts[WEIGHTS],
        )
        engine = LocalEngine(workspace)
        applied = engine.edit(request, steps, parent.identities)
        after, result = prove_edit(engine, applied)
        checks = list(_local_checks(request, result.checks))
        if output is not None:
            given = [] if goldens is None else ["--goldens", goldens]
            arguments = shlex.join(map(str, [output, "--against", path, *given]))
            checks = with_explain_command(checks, arguments)
        return LocalEdit(
            changed=applied.changed,
            verdict=verdict_of(checks),
            notes=applied.notes,
            steps=steps_as_written(applied.steps),
            signature=after.signature,
            checks=checks,
            diff=compare(structure_in(before.artifacts), structure_in(after.artifacts)),
            files=output_files.write(contents(applied.child.files)) if output_files else [],
        )


def _local_checks(request: calls.GateRequest, checks: list[CheckResult]) -> Iterator[CheckResult]:
    """The gate's checks. Those that need a registry or goldens say that they were left out."""
    left_out = {"metrics": "Only a version in a registry has metrics."}
    if request.goldens is None:
        left_out["regression"] = "No goldens were given."
    for check in checks:
        yield _skipped(check.name, left_out[check.name]) if check.name in left_out else check
    for hook in request.policy.hooks:
        yield _skipped(hook.check_name, "Custom checks run only in a registry.")


def _skipped(name: str, reason: str) -> CheckResult:
    return CheckResult(name=name, outcome="skip", message=reason)


def _steps(recipe: Sequence[Mapping[str, Any]] | PathLike) -> list[Step]:
    given = document(recipe) if isinstance(recipe, str | os.PathLike) else recipe
    if isinstance(given, dict) and list(given) == ["steps"]:
        given = given["steps"]
    return validate(EditRequest, {"steps": given}, "the recipe").steps
