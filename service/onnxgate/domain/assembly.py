"""Put a version together from its graphs and companions, and its report from its graphs' own."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence

from onnxgate.domain.base import Record
from onnxgate.domain.errors import StepRefused, byte_size, counted, quoted
from onnxgate.domain.file_names import place_graphs, require_valid_names
from onnxgate.domain.files import GRAPH_FILE, StoredFile, version_digest
from onnxgate.domain.lineage import Identities
from onnxgate.domain.parts import LONE_GRAPH, GraphFiles, GraphSummary, Part, about
from onnxgate.domain.patterns import select
from onnxgate.domain.policy import Policy, Rule
from onnxgate.domain.recipes import joint_origin, steps_as_written
from onnxgate.domain.reports import CheckResult, ReportBasis, ReportDraft, apply_severity
from onnxgate.domain.signature import Signature
from onnxgate.domain.steps import effect_of
from onnxgate.domain.versions import VersionDraft

_NO_SIGNATURE = Signature(inputs=[], outputs=[])


class WholeVersion(Record):
    """A version, taken apart."""

    graphs: dict[str, VersionDraft]
    """By name, each as a version of one graph."""
    paths: dict[str, str]
    """By name, where each graph's file lies."""
    companions: list[StoredFile]

    @property
    def is_bare_graph(self) -> bool:
        return len(self.graphs) == 1 and not self.companions

    def with_graphs(self, graphs: Mapping[str, VersionDraft]) -> "WholeVersion":
        return self.model_copy(update={"graphs": self.graphs | dict(graphs)})

    def child_origin(self, number: int, origins: Mapping[str, str]) -> str:
        """`origins` are those of the edited graphs. A lone graph's names its parent already."""
        return joint_origin(number, origins) if len(self.graphs) > 1 else origins[LONE_GRAPH]

    def draft(self, origin: str, parent: int | None = None) -> VersionDraft:
        """Refuses files whose names collide, which an edit can cause too."""
        data = {
            self.paths[name]: [file.path for file in graph.files if file.path != GRAPH_FILE]
            for name, graph in self.graphs.items()
        }
        placed = list(zip(place_graphs(data), self.graphs.values(), strict=True))
        companions = [file.path for file in self.companions]
        require_valid_names([place for place, _ in placed], companions)
        draft = placed[0][1] if len(placed) == 1 else _pinning(placed)
        files = [*draft.files, *self.companions]
        whole = {"origin": origin, "parent": parent, "files": files, "companions": companions}
        return draft.model_copy(update=whole)

    def report(
        self, reports: Mapping[str, ReportDraft], policy: Policy, more: Sequence[CheckResult] = ()
    ) -> ReportDraft:
        """One report for all graphs. `reports` are by name, in the order that they were made."""
        own = [*more, *self._own_checks(policy)]
        first = next(iter(reports.values()))
        if len(self.graphs) == 1:
            return first.model_copy(update={"checks": [*first.checks, *own]})
        checks = [check for name in self.graphs for check in _labelled(name, reports[name])]
        return ReportDraft(
            basis=_joint_basis([report.basis for report in reports.values()]),
            checks=[*checks, *own],
            runtime=first.runtime,
            runtime_signature=_NO_SIGNATURE,
            graphs=dict(reports),
        )

    def _own_checks(self, policy: Policy) -> Iterator[CheckResult]:
        """What cannot be judged on one graph alone."""
        if unknown := [name for name in policy.graphs if name not in self.graphs]:
            message = (
                f"The policy has rules for the graph {quoted(unknown)}, which this version lacks. "
                f"Its graphs are {quoted(self.graphs)}."
            )
            yield CheckResult(name="graphs", outcome="fail", message=message)
        if policy.contract and (required := policy.contract.files):
            paths = [*self.paths.values(), *(file.path for file in self.companions)]
            missing = [pattern for pattern in required if not select(pattern, paths)]
            message = f"The version has the {counted(len(required), 'file')} of the contract."
            if missing:
                message = f"The contract requires the file {quoted(missing)}. Push it too."
            yield _result("files", policy.checks.contract, message, failed=bool(missing))
        if (rule := policy.checks.size) and not self.is_bare_graph:
            files = [*self.companions, *(f for each in self.graphs.values() for f in each.files)]
            total = sum(file.size for file in files)
            message = (
                f"All files together are {byte_size(total)}, and the policy allows "
                f"{byte_size(rule.max_bytes)}."
            )
            check = _result("size", rule, message, failed=total > rule.max_bytes)
            check.details = {"bytes": total, "max_bytes": int(rule.max_bytes)}
            yield check


def _labelled(graph: str, report: ReportDraft) -> Iterator[CheckResult]:
    kept = f", as run in version {report.kept_from}" if report.kept_from else ""
    for check in report.checks:
        message = f"Graph `{graph}`{kept}: {check.message}"
        yield check.model_copy(update={"graph": graph, "message": message})


def _result(name: str, rule: Rule, message: str, *, failed: bool) -> CheckResult:
    outcome = apply_severity("fail" if failed else "pass", rule.severity)
    return CheckResult(name=name, outcome=outcome, message=message)


def _pinning(placed: Sequence[tuple[GraphFiles, VersionDraft]]) -> VersionDraft:
    """The version that pins one part for each of several graphs."""
    return VersionDraft(
        origin="",
        files=_joint_files(placed),
        artifacts=[
            file.model_copy(update={"path": f"{place.name}/{file.path}"})
            for place, graph in placed
            for file in graph.artifacts
        ],
        signature=_NO_SIGNATURE,
        identities=Identities.of_upload(_NO_SIGNATURE),
        summary=_joint_summary([graph.summary for _, graph in placed]),
        steps=[step for _, graph in placed for step in graph.steps],
        notes=[about(place.name, note) for place, graph in placed for note in graph.notes],
        parts=[
            Part(
                **dict(place),
                **graph.model_dump(
                    include={"origin", "signature", "identities", "summary", "notes"}
                ),
                digest=version_digest(graph.files),
                steps=steps_as_written(graph.steps),
                effect=effect_of(graph.steps) if graph.steps else 0,
            )
            for place, graph in placed
        ],
    )


def _joint_files(placed: Iterable[tuple[GraphFiles, VersionDraft]]) -> list[StoredFile]:
    """Graphs may share a data file, as long as they need the same bytes in it."""
    files: dict[str, StoredFile] = {}
    for place, graph in placed:
        for file in graph.files:
            path = place.path_of(file.path)
            if files.setdefault(path, file.model_copy(update={"path": path})).sha256 != file.sha256:
                raise StepRefused(
                    f"Two graphs would need different bytes in `{path}`. Give each a data file of "
                    "its own, with the steps `internalize` and `externalize` with a `location`."
                )
    return list(files.values())


def _joint_summary(summaries: Sequence[GraphSummary]) -> GraphSummary:
    """Totals, and the highest versions that a runtime must know."""
    opsets = sorted(item for each in summaries for item in each.opsets.items())
    return GraphSummary(
        ir_version=max(each.ir_version for each in summaries),
        producer=", ".join(dict.fromkeys(each.producer for each in summaries if each.producer)),
        opsets=dict(opsets),
        operators=sum((Counter(each.operators) for each in summaries), Counter[str]()),
        parameters=sum(each.parameters for each in summaries),
    )


def _joint_basis(bases: Sequence[ReportBasis]) -> ReportBasis:
    """The earliest state counts, so a change while the graphs ran leaves the report stale."""
    return bases[0].model_copy(
        update={
            "baselines": {k: v for basis in reversed(bases) for k, v in basis.baselines.items()},
            "baseline_alias": next(filter(None, (each.baseline_alias for each in bases)), None),
            "metrics": next((each.metrics for each in bases if each.metrics is not None), None),
        }
    )
