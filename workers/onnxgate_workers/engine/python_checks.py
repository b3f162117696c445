"""Run one Python check that an operator has installed."""

import logging
from collections.abc import Iterator
from importlib.metadata import EntryPoint, entry_points
from pathlib import Path
from reprlib import repr as short_repr
from tempfile import TemporaryDirectory

from onnxgate.checks import Candidate, Case, Result
from onnxgate.domain.custom_checks import Answer, hook_error
from onnxgate.domain.documents.validation import validate
from onnxgate.domain.errors import Invalid, Problem, quoted
from onnxgate.domain.lineage import Pairing
from onnxgate.domain.reports import CheckResult
from onnxgate_workers.engine.calls import PythonCheckRequest, Workspace
from onnxgate_workers.engine.content import Content, contents, save_files
from onnxgate_workers.engine.goldens.pack import one_by_one, read_pack
from onnxgate_workers.engine.graph import OnnxModel
from onnxgate_workers.engine.landlock import write_only_within

GROUP = "onnxgate.checks"

log = logging.getLogger("onnxgate_workers.engine.hooks")  # operators filter logs by this name


def run_python_check(request: PythonCheckRequest, workspace: Workspace) -> CheckResult:
    hook = request.hook
    workspace.progress(f"Running the check {hook.python}")
    write_only_within(workspace.scratch, Path("/dev"))  # for shared memory, GPUs and /dev/null
    try:
        entry = _installed(hook.python or "")
        with TemporaryDirectory(dir=workspace.scratch, ignore_cleanup_errors=True) as folder:
            check = _answer(_call(entry, _candidate(request, Path(folder)))).as_check(hook)
    except Problem as problem:
        return hook_error(hook, problem.detail)
    package = f"{entry.dist.name} {entry.dist.version}" if entry.dist else None
    return check.model_copy(update={"details": check.details | {"provided_by": package}})


def _installed(name: str) -> EntryPoint:
    installed = entry_points(group=GROUP)
    found = list(installed.select(name=name))
    if not found:
        raise Invalid(
            "hook_missing",
            f"This worker has no check `{name}`. Install a package that has it as an entry point "
            f"of `{GROUP}`. Installed checks: {quoted(sorted(installed.names))}.",
        )
    if len(found) > 1:
        duplicates = quoted(entry.value for entry in found)
        raise Invalid(
            "hook_ambiguous", f"Several checks are named `{name}`: {duplicates}. Keep one."
        )
    return found[0]


def _candidate(request: PythonCheckRequest, folder: Path) -> Candidate:
    files, names = contents(request.candidate.files), request.candidate.golden_names
    assert isinstance(names, Pairing)

    def cases() -> Iterator[Case]:
        goldens = (case.renamed(names) for case in read_pack(Content(request.goldens.extents)))
        results = read_pack(Content.of(request.outputs_path))
        for golden, result in zip(one_by_one(goldens), one_by_one(results), strict=True):
            yield Case(
                name=golden.name,
                inputs=golden.inputs,
                outputs=result.outputs,
                expected=golden.outputs,
                labels=golden.labels,
            )

    return Candidate(
        model_path=save_files(files, folder),
        signature=OnnxModel.open(files).signature,
        cases=cases,
        options=request.hook.options,
        metrics=request.candidate.metrics,
    )


def _call(entry: EntryPoint, candidate: Candidate) -> object:
    try:
        return entry.load()(candidate)
    except MemoryError:
        raise
    except BaseException as error:  # even `sys.exit(0)` is not a result
        log.exception("The check %s crashed", entry.name)
        cause = f"{type(error).__name__}: {error}"
        raise Invalid("hook_broke", f"The check raised {cause}. See the worker's log.") from None


def _answer(returned: object) -> Answer:
    if not isinstance(returned, Result):
        raise Invalid(
            "hook_broke",
            f"The check returned {short_repr(returned)}, not an `onnxgate.checks.Result`.",
        )
    return validate(Answer, vars(returned), "the check's result")
