"""A model's policy: what a version must meet, and what happens on upload."""

from collections.abc import Collection, Iterable
from datetime import datetime
from functools import reduce
from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import ByteSize, Field, JsonValue, StringConstraints, model_validator

from onnxgate.domain.aliases import DeclaredAliases
from onnxgate.domain.base import AliasName, Document, Label, Name, Record
from onnxgate.domain.contract import Contract
from onnxgate.domain.errors import quoted
from onnxgate.domain.patterns import matches
from onnxgate.domain.pools import CPU_PROVIDER as CPU_PROVIDER
from onnxgate.domain.pools import PoolName
from onnxgate.domain.steps import Step
from onnxgate.domain.targets import Target
from onnxgate.domain.tolerance import Tolerance

ANY_OUTPUT = "*"
#: Used as the alias where a rule compares with "the published version" and names none.
DEFAULT_BASELINE = ""
_ABOUT_FILES = {"files", "may_change"}

DocumentT = TypeVar("DocumentT", bound=Document)
Severity = Literal["fail", "warn"]
FileName = Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9_][A-Za-z0-9_.-]{0,127}$")]


class Rule(Document):
    severity: Severity = "fail"
    """`fail` blocks publication; `warn` only reports."""


class CheckerRule(Rule):
    severity: Severity = "warn"


class ProbesRule(Rule):
    max_seconds: Annotated[float, Field(gt=0, le=3600)] = 20
    """The time for the probes against one control. The report says if it ran out."""


class SizeRule(Rule):
    max_bytes: ByteSize
    """All of the version's files together. Takes `100MB` or `2GiB` too."""


class LatencyRule(Rule):
    max_ratio: Annotated[float, Field(gt=0)] | None = None
    """The median time of a run, over the published version's."""
    max_ms: Annotated[float, Field(gt=0)] | None = None
    against: AliasName | None = None
    """The baseline's alias. Left out: `production`, else the alias that is to be moved."""


class OpsetRule(Rule):
    max_opset: Annotated[int, Field(ge=1)] | None = None
    """The largest opset of the default domain."""
    max_ir_version: Annotated[int, Field(ge=1)] | None = None


class OperatorsRule(Rule):
    allow: list[Name] | None = None
    """The only operators allowed, as `Conv` or `com.microsoft.Attention`."""
    deny: list[Name] = []
    domains: list[str] | None = None
    """The only domains allowed. The default domain is `ai.onnx`."""


class MetricsRule(Rule):
    min: dict[Label, float] = {}
    """Minimum values of metrics that the pipeline attached. A missing metric fails."""
    max: dict[Label, float] = {}
    """Maximum values of such metrics."""

    @model_validator(mode="after")
    def _has_limits(self) -> Self:
        if not self.model_fields_set & {"min", "max"}:
            raise ValueError("`metrics` needs `min` or `max`")
        return self


class ReferenceRule(Rule):
    rtol: Annotated[float, Field(ge=0)] = 1e-3
    atol: Annotated[float, Field(ge=0)] = 1e-4
    required: bool = False
    """Whether an upload fails if it came without its training framework's outputs."""


class TargetRule(Rule):
    profile: Target
    """A built-in profile's name, or a profile of your own."""


class Checks(Document):
    onnx_checker: CheckerRule = CheckerRule()
    contract: Rule = Rule()
    probes: ProbesRule = ProbesRule()
    reference: ReferenceRule = ReferenceRule()
    size: SizeRule | None = None
    latency: LatencyRule | None = None
    opset: OpsetRule | None = None
    operators: OperatorsRule | None = None
    metrics: MetricsRule | None = None
    target: TargetRule | None = None


class Hook(Rule):
    """A team's own check. Whatever the severity, a crash or a timeout blocks."""

    python: Label | None = None
    """An entry point of the group `onnxgate.checks` that is installed on the workers."""
    http: Label | None = None
    """A check service that an admin has registered."""
    options: dict[Label, JsonValue] = {}
    timeout_seconds: Annotated[float, Field(gt=0, le=7 * 86_400)] = 600

    @model_validator(mode="after")
    def _is_of_one_kind(self) -> Self:
        if (self.python is None) == (self.http is None):
            raise ValueError("a hook names either `python` or `http`")
        return self

    @property
    def check_name(self) -> str:
        return f"hook:{self.python or self.http}"


class Runtime(Document):
    pool: PoolName | None = None
    """The pool of workers that runs the model's jobs. They wait while it has no worker."""
    provider: Label = CPU_PROVIDER
    """The onnxruntime execution provider. If no worker has it, the gate reports `error`."""
    provider_options: dict[Label, Name] = {}
    custom_op_libraries: list[FileName] = []
    """Files in the workers' `ONNXGATE_CUSTOM_OP_DIR`."""


class OnUpload(Document):
    steps: list[Step] = []
    """A push's own steps replace these."""
    publish: AliasName | None = None


class GraphSteps(Document):
    steps: list[Step]


class GraphPolicy(Document):
    """The rules for one graph. What they leave out is taken from the top of the policy."""

    contract: Contract | None = None
    tolerances: dict[Name, Tolerance] = {}
    checks: Checks = Checks()
    hooks: list[Hook] = []
    """Python checks, which run after those at the top."""
    runtime: Runtime = Runtime()
    on_upload: GraphSteps | None = None

    @model_validator(mode="after")
    def _is_about_one_graph(self) -> Self:
        if self.contract and (self.contract.files or self.contract.may_change):
            raise ValueError("`files` and `may_change` belong in the contract at the top")
        if any(hook.http for hook in self.hooks):
            raise ValueError("a check service judges a whole version, so its hook goes at the top")
        if {"pool", "provider"} & self.runtime.model_fields_set:
            raise ValueError(
                "one worker checks every graph, so `pool` and `provider` go at the top"
            )
        return self


class Policy(Document):
    contract: Contract | None = None
    tolerances: dict[Name, Tolerance] = {}
    """By output name or pattern. `*` covers the outputs that have no entry."""
    checks: Checks = Checks()
    hooks: list[Hook] = []
    runtime: Runtime = Runtime()
    approvals: dict[AliasName, Annotated[int, Field(ge=0, le=100)]] = {}
    """How many people must approve before each alias moves."""
    aliases: DeclaredAliases | None = None
    """If present, no other alias can be published."""
    on_upload: OnUpload = OnUpload()
    graphs: dict[Label, GraphPolicy] = {}
    """By a graph's name, which is its file's stem."""

    def for_graph(self, name: str, *, is_bare: bool = False) -> "Policy":
        """The rules for one graph. `size` at the top is its own only if no file lies beside it."""
        own = self.graphs.get(name, GraphPolicy())
        checks = self.checks if is_bare else self.checks.model_copy(update={"size": None})
        contract = _overridden(self.contract or Contract(), own.contract)
        only_files = contract.model_fields_set and contract.model_fields_set <= _ABOUT_FILES
        return self.model_copy(
            update={
                "contract": contract
                if (self.contract or own.contract) and not only_files
                else None,
                "tolerances": self.tolerances | own.tolerances,
                "checks": _overridden(checks, own.checks),
                "hooks": self.hooks + own.hooks,
                "runtime": _overridden(self.runtime, own.runtime),
                "on_upload": _overridden(self.on_upload, own.on_upload),
                "graphs": {},
            }
        )

    @model_validator(mode="after")
    def _detections_have_boxes(self) -> Self:
        for key, entry in self.tolerances.items():
            if entry.detections and key in entry.detections.outputs.values():
                raise ValueError(f"`detections` belongs on the output with the boxes, not `{key}`")
        return self

    @model_validator(mode="after")
    def _approvals_are_for_declared_aliases(self) -> Self:
        if self.aliases is not None and (others := self.approvals.keys() - self.aliases.keys()):
            raise ValueError(f"`approvals` names {quoted(sorted(others))}, but `aliases` does not")
        return self

    def tolerance_for(self, names: Iterable[str]) -> Tolerance:
        """All of `tolerances_for` as one entry."""
        return reduce(Tolerance.and_also, self.tolerances_for(names))

    def tolerances_for(
        self, names: Iterable[str], outputs: Collection[str] = ()
    ) -> list[Tolerance]:
        """The entries that an output must meet. `names` has its own name, then any earlier one.

        The entries of each name apply, so a rename escapes none. A pattern that matches only the
        new name does not replace `*`, or a rename could choose a looser rule.
        """
        names = list(names)
        keys = [self.tolerance_keys(name, outputs) for name in names]
        entries = [self.tolerances[key] for key in dict.fromkeys(k for each in keys for k in each)]
        detections = [
            Tolerance(detections=entry.detections)
            for entry in self.tolerances.values()
            if entry.detections and set(names) & set(entry.detections.outputs.values())
        ]
        if not (detections or keys[-1] or names[0] in self.tolerances):
            entries.append(self.tolerances.get(ANY_OUTPUT, Tolerance()))
        return entries + detections

    def tolerance_keys(self, name: str, outputs: Collection[str] = ()) -> list[str]:
        """The key that is this name, or else each pattern that matches it, other than `*`."""
        if name in self.tolerances:
            return [name]
        patterns = (key for key in self.tolerances if key != ANY_OUTPUT and key not in outputs)
        return [key for key in patterns if matches(key, name)]

    @property
    def baselines(self) -> set[str]:
        """The aliases that rules compare with."""
        aliases = [rule.against for rule in self.tolerances.values() if rule.needs_baseline]
        if self.checks.latency and self.checks.latency.max_ratio:
            aliases.append(self.checks.latency.against)
        return {alias or DEFAULT_BASELINE for alias in aliases}

    @property
    def reads_metrics(self) -> bool:
        return bool(self.checks.metrics) or any(t.min_metrics for t in self.tolerances.values())

    @property
    def needs_approvals(self) -> bool:
        return any(self.approvals.values())

    @property
    def approved_aliases(self) -> list[str]:
        """The aliases that require approvals."""
        return [alias for alias, count in self.approvals.items() if count]

    @property
    def named_aliases(self) -> set[str]:
        named = {*(self.aliases or ()), *self.approvals, *self.baselines, self.on_upload.publish}
        named |= {alias for graph in self.graphs for alias in self.for_graph(graph).baselines}
        return {alias for alias in named if alias}


def _overridden(base: DocumentT, own: Document | None) -> DocumentT:
    written = own.model_fields_set if own else ()
    return base.model_copy(update={key: getattr(own, key) for key in written})


def policy_schema() -> dict[str, JsonValue]:
    return {"$schema": "https://json-schema.org/draft/2020-12/schema"} | Policy.model_json_schema()


class PolicyRevisionView(Record):
    revision: int
    policy: dict[str, Any]
    changes: list[str] = []
    """How it differs from the revision before, each as `approvals.production 1 → 0`."""
    author: str
    created_at: datetime
