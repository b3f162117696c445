"""Compare a version with the outputs of its training framework, whatever `tolerances` says."""

from collections.abc import Iterator

from onnxgate.domain.errors import counted, quoted
from onnxgate.domain.lineage import pair_relatives
from onnxgate.domain.steps import Effect
from onnxgate.domain.tolerance import Tolerance
from onnxgate_workers.engine.calls import ModelInput, ReferenceInput
from onnxgate_workers.engine.checks.context import Assessment, CheckContext, pass_or_fail
from onnxgate_workers.engine.comparison.judging import distance_faults
from onnxgate_workers.engine.comparison.output_comparison import OutputComparison, finite_or_none
from onnxgate_workers.engine.content import Content
from onnxgate_workers.engine.goldens.pack import GoldenCase, paired, read_pack
from onnxgate_workers.engine.lazy_model import LazyModel

_FIX_HINT = "Export the model again, in evaluation mode and from the weights that gave them."


def reference(context: CheckContext) -> Assessment | None:
    request, stored = context.request, context.request.reference
    if stored is None:
        is_local_file = (request.parent or request.candidate).number is None
        if is_local_file or not context.policy.checks.reference.required:
            return None
        return Assessment(
            "fail",
            "The policy requires the training framework's own outputs. Push the upload again "
            "with `--reference FILE`.",
        )
    is_changed = request.parent is not None and request.parent.effect == Effect.CHANGES
    if request.parent is None or (stored.holds and not is_changed and _fits(context, stored)):
        return _compared(context, stored, context.candidate)
    return _by_its_upload(context, stored)


def _by_its_upload(context: CheckContext, stored: ReferenceInput) -> Assessment:
    """An edit that the reference cannot judge must not hide that its upload differs from it."""
    upload = f"version {stored.upload.number}"
    cause = f"This edit of {upload} changes what the model takes or gives"
    if not stored.upload.files:
        return Assessment("skip", f"{cause}, and {upload} was deleted.")
    found = _compared(context, stored, context.lazy_model(stored.upload))
    if found.outcome == "pass":
        return Assessment("skip", f"{cause}. The reference matches {upload}.")
    return Assessment("fail", f"{cause}, so {upload} was compared. {found.message}", found.details)


def _cases(stored: ReferenceInput, version: ModelInput) -> Iterator[GoldenCase]:
    names = pair_relatives(stored.upload.identities, version.identities)
    return (case.renamed(names) for case in read_pack(Content(stored.extents)))


def _fits(context: CheckContext, stored: ReferenceInput) -> bool:
    """Whether an edit takes every case as it is, and has outputs to compare in each."""
    ports = context.model.signature.inputs
    return all(
        case.outputs and {port.name for port in ports} <= case.inputs.keys() and case.fits(ports)
        for case in _cases(stored, context.request.candidate)
    )


def _compared(context: CheckContext, stored: ReferenceInput, model: LazyModel) -> Assessment:
    rule, version = context.policy.checks.reference, model.model_input
    tolerance = Tolerance(rtol=rule.rtol, atol=rule.atol)
    run = model.run(_cases(stored, version), "Running the reference", lambda _: tolerance.bounds)
    if run.error:
        return Assessment("fail", f"The reference's inputs were not run. {run.error}")
    comparisons: dict[str, OutputComparison] = {}
    cases = 0
    for case, result in paired(_cases(stored, version), run.results()):
        cases += case.count
        for name, expected in case.outputs.items():
            comparison = comparisons.setdefault(name, OutputComparison(tolerance))
            comparison.add(case.name, result.outputs[name], expected, case.rows)
    faults = [fault for name, each in comparisons.items() for fault in distance_faults(name, each)]
    largest = max(each.max_abs_error for each in comparisons.values())
    message = (
        f"The outputs match the training framework's in {counted(cases, 'case')}; the largest "
        f"error is {largest:.3g}."
    )
    if others := [name for name in version.identities.outputs if name not in comparisons]:
        message += f" The reference has no values for {quoted(others)}."
    return pass_or_fail(
        faults and ["The outputs are not the training framework's.", *faults[:3], _FIX_HINT],
        message,
        outputs={name: comparison.figures() for name, comparison in comparisons.items()},
        max_abs_error=finite_or_none(largest),
    )
