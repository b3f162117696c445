"""The versions, goldens and policy that a worker judges with."""

from collections.abc import Sequence

from onnxgate.domain.base import Record
from onnxgate.domain.errors import Invalid, Reason
from onnxgate.domain.files import StoredFile
from onnxgate.domain.goldens import GoldenSummary
from onnxgate.domain.lineage import LineageEntry, Pairing, pair_goldens
from onnxgate.domain.policy import Policy
from onnxgate.domain.reports import CheckResult, ReportBasis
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
    ops: list[str] = []
    """The steps that made it from its parent."""
    metrics: dict[str, float]
    fingerprints: dict[str, str]


class ControlInfo(Record):
    version: VersionInfo
    golden_names: Pairing | Reason | None
    same_values: bool


class EarlierProbes(Record):
    """The result of the check `probes` in a version's newest report."""

    result: CheckResult
    current: bool
    """Whether the goldens and the policy are still those of that report."""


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


class ReferenceInfo(Record):
    file: StoredFile
    upload: VersionInfo
    """The version that it was sent with, and whose names it uses."""
    holds: bool
    """Whether every edit since that upload keeps the outputs."""


class GateContext(Record):
    """Everything that the gate judges against, read at one moment."""

    policy: Policy
    basis: ReportBasis
    goldens: GoldensInfo | None
    baselines: dict[str, VersionInfo]
    unknown_baselines: dict[str, str] = {}
    reference: ReferenceInfo | None = None
    is_next_baseline: bool = False
    """Whether the job is to publish its version, and the policy measures it on labels."""

    def basis_for(self, metrics: dict[str, float]) -> ReportBasis:
        """A report depends on its version's metrics only if the policy reads them."""
        read = metrics if self.policy.reads_metrics else None
        return self.basis.model_copy(update={"metrics": read})
