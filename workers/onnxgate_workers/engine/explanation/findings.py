"""Turn the traces of a few cases into a ranking, and into words."""

import math
from collections.abc import Iterator, Sequence

from onnxgate.domain.errors import counted, quoted
from onnxgate.domain.explanation import Suspect, ValueDifference
from onnxgate_workers.engine.comparison.output_comparison import finite_or_none
from onnxgate_workers.engine.explanation.tracing import Measurement, Trace, Tracer
from onnxgate_workers.engine.graph.walk import subgraphs

MAX_SUSPECTS = 20
_MAX_LISTED = 5
#: A job's result is kept in the database, and sent with every list of jobs.
_MAX_VALUES = 1000
#: Of the largest output error. A clamped attention mask differs wholly, and changes nothing.
_HARMLESS_SHARE = 1e-3


class Findings:
    def __init__(self, tracer: Tracer, traces: Sequence[Trace]) -> None:
        self._tracer, self._traces = tracer, traces
        self._network = tracer.candidate
        self._paired = {name for trace in traces for name in trace.measurements}
        self._unpaired = {name for trace in traces for name in trace.unpaired}
        self._unpaired -= self._paired | tracer.counterparts.auxiliary
        self.ranking = _ranked(traces)

    def suspects(self) -> list[Suspect]:
        return [self._suspect(each) for each in self.ranking[:MAX_SUSPECTS]]

    def values(self) -> list[ValueDifference]:
        names = sorted(self._paired, key=lambda name: (self._network.positions[name], name))
        total = {name: max(each.total.error for each in self._of(name)) for name in names}
        width = math.ceil(len(names) / _MAX_VALUES) or 1
        ranges = (names[start : start + width] for start in range(0, len(names), width))
        shown = {max(each, key=total.__getitem__) for each in ranges}
        shown.update(each.value for each in self.ranking[:MAX_SUSPECTS])
        return [
            ValueDifference(
                value=name,
                op_type=self._network.producer(name).op_type,
                position=self._network.positions[name],
                error=finite_or_none(total[name]),
                entering_error=finite_or_none(max(m.entering.error for m in self._of(name))),
            )
            for name in names
            if name in shown
        ]

    def notes(self) -> Iterator[str]:
        if (more := len(self.ranking) - MAX_SUSPECTS) > 0:
            yield f"Less error enters at {counted(more, 'more value')}."
        if self._unpaired:
            names = sorted(self._unpaired, key=self._network.positions.__getitem__)
            yield (
                f"{len(names):,} of {len(names) + len(self._paired):,} values cannot be paired "
                f"with the control's: {quoted(names, 3)}. An error that enters there shows at the "
                "next paired value."
            )

    def unseen_changes(self) -> list[str]:
        """How the files differ at nodes where these cases show no error."""
        seen = {name for each in self.ranking for name in self._region(each.value)}
        changes = self._tracer.counterparts.changes
        unseen = (text for name in changes if name not in seen for text in changes[name])
        return list(dict.fromkeys(unseen))

    def _of(self, name: str) -> list[Measurement]:
        return [trace.measurements[name] for trace in self._traces if name in trace.measurements]

    def _region(self, value: str) -> list[str]:
        """The value, and those that lead to it from the nearest paired ones."""
        positions = self._network.sources([value], self._paired)
        return [name for at in reversed(positions) for name in self._network.nodes[at].output]

    def _suspect(self, found: Measurement) -> Suspect:
        node, region = self._network.producer(found.value), self._region(found.value)
        control, functions = self._tracer.control, self._network.model.proto.functions
        name = found.control_value or ""
        theirs = control.producer(name) if name in control.positions else None
        changes = [text for name in region for text in self._tracer.counterparts.changes[name]]
        return Suspect(
            value=found.value,
            node=node.name,
            op_type=node.op_type,
            kind=found.entering.kind,
            error=finite_or_none(found.entering.error),
            output_error=None if found.output_error is None else finite_or_none(found.output_error),
            control_value=found.control_value,
            control_node=theirs.name if theirs else None,
            control_op_type=theirs.op_type if theirs else None,
            case=found.case,
            in_subgraph=any(True for _ in subgraphs(node))
            or any((node.domain, node.op_type) == (f.domain, f.name) for f in functions),
            unpaired=[name for name in region if name in self._unpaired][:_MAX_LISTED],
            changes=list(dict.fromkeys(filter(None, [found.failure, *changes])))[:_MAX_LISTED],
        )


def _ranked(traces: Sequence[Trace]) -> list[Measurement]:
    """Each value in its worst case. Those that leave the outputs alone come last."""
    suspects = [each for trace in traces for each in trace.suspects()]
    measured = (each.output_error or 0.0 for each in suspects)
    harmless = _HARMLESS_SHARE * min(max(measured, default=0.0), 1.0)

    def rank(each: Measurement) -> tuple[bool, float]:
        return each.output_error is not None and each.output_error < harmless, -each.entering.error

    worst: dict[str, Measurement] = {}
    for each in sorted(suspects, key=rank):
        worst.setdefault(each.value, each)
    return list(worst.values())
