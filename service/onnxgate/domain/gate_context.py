"""The versions, goldens and policy that a worker judges with."""

from collections.abc import Sequence

from onnxgate.domain.base import Record
from onnxgate.domain.errors import Invalid, Reason
from onnxgate.domain.files import StoredFile
from onnxgate.domain.goldens import GoldenSummary
from onnxgate.domain.lineage import LineageEntry, Pairing, pair_goldens
from onnxgate.domain.policy import Policy
from onnxgate.domain.reports import ReportBasis
from onnxgate.domain.steps import Effect


class VersionInfo(Record):
    number: int
    digest: str
    files: list[StoredFile]
    """Empty for a deleted version."""
    artifacts: list[StoredFile]
    lineage: list[LineageEntry]
    """The version, then its ancestors."""
    effect: Effect
    metrics: dict[str, float]
    fingerprints: dict[str, str]


class GoldensInfo(Record):
    file: StoredFile
    summary: GoldenSummary
    owner: LineageEntry
    family: list[LineageEntry]

    def names_for(self, lineage: Sequence[LineageEntry]) -> Pairing | Reason:
        try:
            return pair_goldens(self.owner, self.family, lineage)
        except Invalid as problem:
            return Reason(problem.code, problem.detail)


class GateContext(Record):
    """Everything that the gate judges against, read at one moment."""

    policy: Policy
    basis: ReportBasis
    goldens: GoldensInfo | None
    baselines: dict[str, VersionInfo]

    def basis_for(self, metrics: dict[str, float]) -> ReportBasis:
        """A report depends on its version's metrics only if the policy reads them."""
        read = metrics if self.policy.reads_metrics else None
        return self.basis.model_copy(update={"metrics": read})
