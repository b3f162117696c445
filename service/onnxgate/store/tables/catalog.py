"""Models and what belongs to them. Rows refer to a version by its model and number."""

from datetime import datetime
from typing import Any

from sqlalchemy import (
    BigInteger,
    CheckConstraint,
    FetchedValue,
    ForeignKey,
    ForeignKeyConstraint,
    Index,
    Text,
    UniqueConstraint,
    inspect,
    text,
)
from sqlalchemy.orm import Mapped, mapped_column

from onnxgate.domain.files import GRAPH_FILE, Extent, FileView, StoredFile
from onnxgate.domain.goldens import GoldenSummary
from onnxgate.domain.lineage import Identities
from onnxgate.domain.parts import LONE_GRAPH, GraphFiles, GraphSummary, Part, graph_names
from onnxgate.domain.reports import CheckResult, ReportBasis, ReportDraft, Verdict
from onnxgate.domain.signature import Signature
from onnxgate.store.columns import Base, Json, RowId, WithCreatedAt, WithId, now

_WITHDRAWN = text("withdrawal_reason IS NOT NULL")


def of_version(column: str = "version") -> ForeignKeyConstraint:
    return ForeignKeyConstraint(["model_id", column], ["versions.model_id", "versions.number"])


class Model(WithId, WithCreatedAt, Base):
    __tablename__ = "models"

    name: Mapped[str] = mapped_column(unique=True)
    description: Mapped[str] = mapped_column(default="")
    tags: Mapped[dict[str, str]] = mapped_column(Json(dict[str, str]), default=dict)
    last_version: Mapped[int] = mapped_column(default=0)
    golden_revision: Mapped[int | None]
    policy_revision: Mapped[int | None]
    #: Raised by every transaction that changes anything about the model. Raising it takes the
    #: row's lock, and outdates cached answers.
    stamp: Mapped[int] = mapped_column(BigInteger, default=0)
    updated_at: Mapped[datetime] = mapped_column(default=now)
    #: A deleted model keeps its row and its versions' rows. The next push uses them again.
    deleted_at: Mapped[datetime | None]


class Version(WithCreatedAt, Base):
    __tablename__ = "versions"
    __table_args__ = (
        UniqueConstraint("model_id", "origin"),
        Index(None, "model_id", "root"),
        Index(None, "model_id", "digest"),
        Index(
            "ix_versions_withdrawn",
            "model_id",
            sqlite_where=_WITHDRAWN,
            postgresql_where=_WITHDRAWN,
        ),
        Index(None, "model_id", "graphs_digest"),
        Index(None, "model_id", "extends"),
        of_version("parent"),
    )

    model_id: Mapped[int] = mapped_column(ForeignKey("models.id"), primary_key=True)
    number: Mapped[int] = mapped_column(primary_key=True)
    parent: Mapped[int | None]
    root: Mapped[int]
    #: An upload's digest, or a digest of an edit's parent and steps. Null once deleted.
    origin: Mapped[str | None]
    digest: Mapped[str]
    #: Of the graphs' bytes alone. It equals `digest` for a lone graph with no companions.
    graphs_digest: Mapped[str] = mapped_column(server_default="unknown")
    #: The `graphs_digest` of each earlier version to whose graphs this one only adds, with spaces.
    extends: Mapped[str | None]
    files: Mapped[list[FileView]] = mapped_column(Json(list[FileView]))
    #: The paths of those `files` that belong to no graph.
    companions: Mapped[list[str]] = mapped_column(
        Json(list[str]), default=list, server_default=FetchedValue()
    )
    #: Empty for a lone graph. With parts, the version's own signature and identities are empty.
    parts: Mapped[list[Part]] = mapped_column(
        Json(list[Part]), default=list, server_default=FetchedValue()
    )
    extents: Mapped[dict[str, list[Extent]]] = mapped_column(
        Json(dict[str, list[Extent]]), deferred=True
    )
    artifacts: Mapped[list[StoredFile]] = mapped_column(Json(list[StoredFile]), deferred=True)
    #: By graph, the training framework's outputs for the upload that this version is or came from.
    reference_files: Mapped[dict[str, StoredFile] | None] = mapped_column(
        Json(dict[str, StoredFile])
    )
    signature: Mapped[Signature] = mapped_column(Json(Signature))
    #: As onnxruntime reports it, which may be more exact. Null until a worker has loaded it.
    runtime_signature: Mapped[Signature | None] = mapped_column(Json(Signature), deferred=True)
    identities: Mapped[Identities] = mapped_column(Json(Identities), deferred=True)
    summary: Mapped[GraphSummary] = mapped_column(Json(GraphSummary))
    steps: Mapped[list[dict[str, Any]]] = mapped_column(Json(list[dict[str, Any]]), default=list)
    effect: Mapped[int] = mapped_column(default=0)
    notes: Mapped[list[str]] = mapped_column(Json(list[str]), default=list)
    author: Mapped[str]
    description: Mapped[str] = mapped_column(default="")
    tags: Mapped[dict[str, str]] = mapped_column(Json(dict[str, str]), default=dict)
    metrics: Mapped[dict[str, float]] = mapped_column(Json(dict[str, float]), default=dict)
    report_id: Mapped[int | None] = mapped_column(RowId)
    withdrawal_reason: Mapped[str | None]
    #: A deleted version keeps its row, without extents, so that lineage and history stay whole.
    deleted_at: Mapped[datetime | None]

    #: Which graph this is, in what `graph` returns.
    graph_name = LONE_GRAPH

    @property
    def stored_files(self) -> list[StoredFile]:
        return [StoredFile(**dict(file), extents=self.extents[file.path]) for file in self.files]

    @property
    def reference_digests(self) -> dict[str, str]:
        return {graph: file.sha256 for graph, file in (self.reference_files or {}).items()}

    @property
    def companion_files(self) -> list[FileView]:
        paths = set(self.companions)
        return [file for file in self.files if file.path in paths]

    @property
    def graph_names(self) -> list[str]:
        return graph_names(self.parts)

    @property
    def graph_paths(self) -> dict[str, str]:
        return {part.name: part.path for part in self.parts} or {LONE_GRAPH: GRAPH_FILE}

    def graph(self, name: str) -> "Version | None":
        """One graph, as a version with nothing else. Only read it: it may not be a stored row."""
        if name not in self.graph_names:
            return None
        if not (self.parts or self.companions):
            return self
        graph = Version(**{key: getattr(self, key) for key in inspect(Version).column_attrs.keys()})  # noqa: SIM118
        graph.graph_name, graph.companions, graph.parts = name, [], []
        if not self.parts:
            graph.files = [file for file in self.files if file.path not in self.companions]
            graph.digest = self.graphs_digest
            return graph
        [part] = (part for part in self.parts if part.name == name)
        for key in Part.model_fields.keys() - GraphFiles.model_fields.keys():
            setattr(graph, key, getattr(part, key))
        graph.graphs_digest, graph.files = part.digest, part.own_files(self.files)
        graph.extents = {f.path: self.extents.get(part.path_of(f.path), []) for f in graph.files}
        graph.artifacts = [
            file.model_copy(update={"path": file.path.removeprefix(f"{name}/")})
            for file in self.artifacts
            if file.path.startswith(f"{name}/")
        ]
        return graph


class Chunk(Base):
    """Where a piece of a tensor is already stored. Only a hint: its bytes are verified on use."""

    __tablename__ = "chunks"

    sha256: Mapped[str] = mapped_column(primary_key=True)
    blob: Mapped[str] = mapped_column(index=True)
    offset: Mapped[int] = mapped_column(BigInteger)


class GoldenSet(WithCreatedAt, Base):
    __tablename__ = "golden_sets"
    __table_args__ = (of_version(),)

    model_id: Mapped[int] = mapped_column(RowId, primary_key=True)
    revision: Mapped[int] = mapped_column(primary_key=True)
    version: Mapped[int]
    #: A model numbers its revisions across its graphs. Each graph uses its own newest one.
    graph: Mapped[str] = mapped_column(server_default=LONE_GRAPH)
    file: Mapped[StoredFile] = mapped_column(Json(StoredFile))
    summary: Mapped[GoldenSummary] = mapped_column(Json(GoldenSummary))
    author: Mapped[str]


class PolicyRevision(WithCreatedAt, Base):
    __tablename__ = "policies"

    model_id: Mapped[int] = mapped_column(ForeignKey("models.id"), primary_key=True)
    revision: Mapped[int] = mapped_column(primary_key=True)
    document: Mapped[dict[str, Any]] = mapped_column(Json(dict[str, Any]))
    author: Mapped[str]


class Report(WithId, WithCreatedAt, Base):
    __tablename__ = "reports"
    __table_args__ = (
        of_version(),
        UniqueConstraint("job_id", "version"),
        Index(None, "model_id", "version"),
    )

    model_id: Mapped[int] = mapped_column(RowId)
    version: Mapped[int]
    job_id: Mapped[str] = mapped_column(ForeignKey("jobs.key"))
    digest: Mapped[str]
    basis: Mapped[ReportBasis] = mapped_column(Json(ReportBasis))
    #: Null while check services have yet to answer. Once it is set, the row never changes.
    verdict: Mapped[Verdict | None] = mapped_column(Text)
    checks: Mapped[list[CheckResult]] = mapped_column(Json(list[CheckResult]))
    fingerprints: Mapped[dict[str, str]] = mapped_column(Json(dict[str, str]))
    graphs: Mapped[dict[str, ReportDraft]] = mapped_column(
        Json(dict[str, ReportDraft]), default=dict, server_default=FetchedValue(), deferred=True
    )
    runtime: Mapped[dict[str, Any]] = mapped_column(Json(dict[str, Any]))


class Export(WithId, WithCreatedAt, Base):
    """A version in another format, with its report. Only one that passed has a file."""

    __tablename__ = "exports"
    __table_args__ = (
        of_version(),
        Index(None, "model_id", "version"),
        CheckConstraint("verdict = 'passed' OR file IS NULL", name="kept_only_if_passed"),
    )

    model_id: Mapped[int] = mapped_column(RowId)
    version: Mapped[int]
    job_id: Mapped[str] = mapped_column(ForeignKey("jobs.key"), unique=True)
    graph: Mapped[str] = mapped_column(server_default=LONE_GRAPH)
    format: Mapped[str]
    basis: Mapped[ReportBasis] = mapped_column(Json(ReportBasis))
    verdict: Mapped[Verdict] = mapped_column(Text)
    checks: Mapped[list[CheckResult]] = mapped_column(Json(list[CheckResult]))
    runtime: Mapped[dict[str, Any]] = mapped_column(Json(dict[str, Any]))
    file: Mapped[StoredFile | None] = mapped_column(Json(StoredFile))
