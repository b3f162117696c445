"""The methods of `Client` for models, versions, goldens, policies, reports, diffs and exports."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from onnxgate.client import catalog
from onnxgate.client.connection import api_path, model_path, version_path
from onnxgate.client.methods.connection import AnyPath, ConnectionMethods, Ref
from onnxgate.client.publishing.evidence import get_signed_evidence, update_evidence
from onnxgate.client.pulls import pull_version
from onnxgate.domain.base import LATEST
from onnxgate.domain.exports import PYTORCH, ExportView
from onnxgate.domain.goldens import GoldenView
from onnxgate.domain.inspection.changes import DEFAULT_LIMIT, Diff
from onnxgate.domain.inspection.listing import GraphView
from onnxgate.domain.models import ModelView
from onnxgate.domain.policy import PolicyRevisionView
from onnxgate.domain.reports import ReportView
from onnxgate.domain.versions import VersionView


class CatalogMethods(ConnectionMethods):
    def models(self, search: str = "", *, limit: int | None = None) -> list[ModelView]:
        """List the models by name. `search` is a part of a name or a description."""
        return self._connection.get_list(ModelView, api_path("models"), limit, q=search)

    def model(self, model: str) -> ModelView:
        """Get a model, with its aliases and the number of its latest version."""
        return self._connection.call(ModelView, "GET", model_path(model))

    def update_model(
        self,
        model: str,
        *,
        description: str | None = None,
        tags: Mapping[str, str | None] | None = None,
    ) -> ModelView:
        """Change a model's description and tags.

        `tags` are merged into the existing ones. A value of `None` removes that tag.
        """
        body = {"description": description, "tags": dict(tags or {})}
        return self._connection.call(ModelView, "PATCH", model_path(model), json=body)

    def history(self, model: str, *, limit: int | None = None) -> list[VersionView]:
        """List a model's versions, newest first."""
        return self._connection.get_list(VersionView, model_path(model, "versions"), limit)

    def version(self, model: str, ref: Ref = LATEST) -> VersionView:
        """Get a version, whatever its status."""
        return self._connection.call(VersionView, "GET", version_path(model, ref))

    def update_version(
        self,
        model: str,
        ref: Ref,
        *,
        description: str | None = None,
        tags: Mapping[str, str | None] | None = None,
        metrics: Mapping[str, float] | None = None,
    ) -> VersionView:
        """Change a version's description, tags and metrics.

        `tags` and `metrics` are merged into the existing ones. A value of `None` removes that tag.
        """
        body = {
            "description": description,
            "tags": dict(tags or {}),
            "metrics": dict(metrics or {}),
        }
        return self._connection.call(VersionView, "PATCH", version_path(model, ref), json=body)

    def pull(self, model: str, ref: Ref, folder: AnyPath, *, evidence: bool = False) -> Path:
        """Download a version's files into `folder`, and return the path of `model.onnx`.

        For a version of several graphs, it returns the folder. Files that an earlier pull wrote
        there are removed if this version lacks them.

        It verifies each file's SHA-256, and resumes an interrupted download. It takes any version,
        even one that failed the gate: to serve a model, use `fetch`, `session` or `sync`.

        With `evidence`, the version must be published. The folder then also gets `evidence.json`
        and `model.sig`, with which `verify` works offline.
        """
        version = self.version(model, ref)
        signed = get_signed_evidence(self._connection, version) if evidence else None
        pull_version(self._connection, version, Path(folder))
        update_evidence(Path(folder), version, signed)
        return Path(folder, version.path_to_load())

    def report(self, model: str, ref: Ref = LATEST) -> ReportView:
        """Get a version's newest report, without running the gate."""
        return self._connection.call(ReportView, "GET", version_path(model, ref, "report"))

    def reports(self, model: str, ref: Ref, *, limit: int | None = None) -> list[ReportView]:
        """List a version's reports, newest first."""
        return self._connection.get_list(ReportView, version_path(model, ref, "reports"), limit)

    def goldens(self, model: str, *, limit: int | None = None) -> list[GoldenView]:
        """List a model's golden revisions, newest first."""
        return self._connection.get_list(GoldenView, model_path(model, "goldens"), limit)

    def pull_goldens(
        self, model: str, target: AnyPath, revision: Ref = LATEST, *, graph: str | None = None
    ) -> GoldenView:
        """Download a golden revision to the file `target`, as a zip of ONNX test data.

        `revision` is a number or `"latest"`. Of several graphs, `graph` names whose cases to get.
        """
        return catalog.download_goldens(self._connection, model, revision, Path(target), graph)

    def policy(self, model: str, *, revision: int | None = None) -> dict[str, Any]:
        """Get a model's policy: the current one, or that of an earlier `revision`."""
        if revision is not None:
            path = model_path(model, "policy", "revisions", revision)
            return self._connection.call(PolicyRevisionView, "GET", path).policy
        return dict(self._connection.send("GET", model_path(model, "policy")).json())

    def set_policy(self, model: str, policy: Mapping[str, Any] | bytes) -> int:
        """Replace a model's policy, and return its revision number.

        `policy` is a mapping, or the bytes of a JSON or YAML file. If it differs from the current
        one, the model's reports become stale.
        """
        body = {"content": policy} if isinstance(policy, bytes) else {"json": dict(policy)}
        path = model_path(model, "policy")
        response = self._connection.send("PUT", path, idempotent=True, **body)
        return int(response.headers["Policy-Revision"])

    def policy_revisions(self, model: str, *, limit: int | None = None) -> list[PolicyRevisionView]:
        """List the revisions of a model's policy, newest first, each with its `changes`."""
        path = model_path(model, "policy", "revisions")
        return self._connection.get_list(PolicyRevisionView, path, limit)

    def graph(
        self,
        model: str,
        ref: Ref = LATEST,
        *,
        graph: str | None = None,
        search: str = "",
        limit: int | None = None,
    ) -> GraphView:
        """Get a version's structure: its interface, nodes, values and initializers.

        Each list has the first `limit` items with `search` in a name or an operator.
        """
        number = self.version(model, ref).version  # an alias could move between two pages
        return catalog.get_graph(self._connection, model, number, search, limit, graph)

    def diff(
        self,
        model: str,
        ref: Ref,
        other: Ref,
        *,
        other_model: str | None = None,
        graph: str | None = None,
        limit: int = DEFAULT_LIMIT,
    ) -> Diff:
        """Get what changes from version `ref` to version `other`.

        Give `other_model` if `other` belongs to another model. Each part of the diff lists at most
        `limit` changes. `graph` compares only that one of several graphs.
        """
        path = version_path(model, ref, "diff", other)
        params = {"other_model": other_model, "limit": limit, "graph": graph}
        return self._connection.call(Diff, "GET", path, params=params)

    def export_report(
        self, model: str, ref: Ref, format: str = PYTORCH, *, graph: str | None = None
    ) -> ExportView:
        """Get the report of a version's newest export."""
        return catalog.get_export(self._connection, model, ref, format, graph)

    def pull_export(
        self,
        model: str,
        ref: Ref,
        target: AnyPath,
        format: str = PYTORCH,
        *,
        graph: str | None = None,
    ) -> ExportView:
        """Download a version's newest export to the file `target`, and return its report.

        Raises `Problem` if the export failed its checks or is stale.
        """
        return catalog.download_export(self._connection, model, ref, format, graph, Path(target))
