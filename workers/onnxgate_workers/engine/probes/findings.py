"""Put a finding and the coverage into words."""

from collections.abc import Iterable, Sequence

import numpy as np

from onnxgate.domain.probes import Coverage, Finding, Rows, Share
from onnxgate_workers.engine.probes.branches import branches_in
from onnxgate_workers.engine.probes.conditions import BRANCHES
from onnxgate_workers.engine.probes.judging import Suspicion
from onnxgate_workers.engine.probes.output_rules import described
from onnxgate_workers.engine.probes.probe import Trial
from onnxgate_workers.engine.probes.samples import Samples
from onnxgate_workers.engine.probes.tables import Table

_MAX_LISTED = 4
_MAX_ERROR_LENGTH = 300


def finding_of(suspicion: Suspicion, coverage: Coverage, label: str) -> Finding:
    fault, probe, output = suspicion.fault, suspicion.trial.probe, suspicion.output
    inputs = {name: described(value) for name, value in probe.feed.items()}
    shapes = _some(f"`{name}` {text}" for name, text in inputs.items())
    on = f"On {probe.how} ({shapes})"
    theirs, ours = fault.control_gave, fault.candidate_gave[:_MAX_ERROR_LENGTH]
    messages = {
        "crash": f"{on}, {label} gives {theirs}, and this version fails: {ours.rstrip('.')}.",
        "mixing": (
            f"The samples of a batch affect each other. {on}, `{output}` holds {ours}. In {label} "
            "the two are equal."
        ),
        "lost_input": (
            f"Input `{probe.varies}` has no effect on `{output}`. {on}, {label} gives {theirs}, "
            f"and this version {ours}."
        ),
    }
    differs = f"{on}, `{output}` is {theirs} in {label}, and {ours} in this version."
    return Finding(
        kind=fault.kind,
        outcome="fail" if fault.blocks else "warn",
        message=messages.get(fault.kind, differs),
        control=coverage.control,
        output=output,
        probe=probe.how,
        inputs=inputs,
        control_gave=theirs,
        candidate_gave=ours,
        id=None if coverage.control is None else probe.digest[:8],
        values_compared=coverage.values_compared,
        precision=coverage.precision,
    )


def sizes_covered(samples: Samples, trials: Sequence[Trial]) -> dict[str, list[int]]:
    found = {}
    for variable in samples.probed:
        axis = variable.axes[0]
        shapes = (np.shape(np.asarray(trial.probe.feed[axis.input])) for trial in trials)
        found[variable.name] = sorted({shape[axis.position] for shape in shapes})
    return found


def rows_covered(tables: Iterable[Table], trials: Sequence[Trial]) -> dict[str, Rows]:
    found = {}
    for table in tables:
        fed = {
            each for t in trials for each in np.asarray(t.probe.feed[table.input]).ravel().tolist()
        }
        read = len(fed.intersection(table.values.tolist()))
        compared = table.changed is not None
        found[table.input] = Rows(covered=read, total=len(table.values), compared=compared)
    return found


def branches_covered(trials: Sequence[Trial]) -> Share | None:
    if (marks := trials[0].expected.get(BRANCHES)) is None:
        return None
    taken = {branch for trial in trials for branch in branches_in(trial.expected)}
    return Share(covered=len(taken), total=len(marks))


def coverage_text(coverage: Coverage, label: str | None) -> str:
    """`label` names the control."""
    parts = [f"`{name}` at {_sizes_text(sizes)}" for name, sizes in coverage.sizes.items()]
    parts += [_rows_text(name, rows) for name, rows in coverage.rows.items()]
    if coverage.branches:
        parts.append(f"{coverage.branches.covered} of {coverage.branches.total} If branches")
    count = f"{coverage.probes} probe{'' if coverage.probes == 1 else 's'}"
    what = "" if coverage.values_compared else ", not for values"
    start = f"Ran {count} against {label}{what}" if label else f"Ran {count} with no control"
    end = "" if coverage.complete else " The time ran out; `checks.probes.max_seconds` sets it."
    return f"{start}{': ' if parts else ''}{_some(parts, '; ', 2 * _MAX_LISTED)}.{end}"


def _sizes_text(sizes: list[int]) -> str:
    if len(sizes) <= _MAX_LISTED:
        return ", ".join(map(str, sizes))
    return f"{len(sizes)} sizes from {sizes[0]} to {sizes[-1]}"


def _rows_text(name: str, rows: Rows) -> str:
    rest = ", the rest compared in the files" if rows.compared and rows.covered < rows.total else ""
    return f"{rows.covered:,} of {rows.total:,} values of `{name}`{rest}"


def _some(texts: Iterable[str], separator: str = ", ", limit: int = _MAX_LISTED) -> str:
    texts = list(texts)
    more = [f"{len(texts) - limit} more"] if len(texts) > limit else []
    return separator.join(texts[:limit] + more)
