"""Models, versions, goldens, policies and jobs."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from onnxgate.client.connection import path, version_path
from onnxgate.client.downloading import DownloadCalls
from onnxgate.client.sources import goldens_source, model_source
from onnxgate.client.uploading import UploadCalls
from onnxgate.domain.base import LATEST
from onnxgate.domain.documents import validate
from onnxgate.domain.files import FileView
from onnxgate.domain.goldens import GENERATE, GoldenView
from onnxgate.domain.jobs import JobView, PushRequest
from onnxgate.domain.models import ModelView
from onnxgate.domain.policy import PolicyRevisionView
from onnxgate.domain.reports import ReportView
from onnxgate.domain.versions import VersionView

AnyPath = str | os.PathLike[str]
Ref = int | str
Steps = Sequence[Mapping[str, Any]]


class ModelCalls(UploadCalls, DownloadCalls):
    def push(
        self,
        model: str,
        file: AnyPath,
        *,
        goldens: AnyPath | None = None,
        replace_goldens: bool = False,
        append_goldens: bool = False,
        rename: Mapping[str, str] | None = None,
        standardize: bool = False,
        steps: Steps | None = None,
        publish: str | None = None,
        allow_breaking: bool = False,
        description: str | None = None,
        tags: Mapping[str, str] | None = None,
        metrics: Mapping[str, float] | None = None,
        wait: bool = True,
    ) -> JobView:
        """Upload, take goldens, check, edit and publish, as one job.

        `goldens` is a file, a folder or `"generate"`. External data is found beside `file`.
        """
        recipe = recipe_of(rename, standardize, steps)
        options = {
            "replace_goldens": replace_goldens,
            "append_goldens": append_goldens,
            "steps": recipe if recipe or steps is not None else None,
            "publish": publish,
            "allow_breaking": allow_breaking,
            "description": description,
            "tags": dict(tags or {}),
            "metrics": dict(metrics or {}),
        }
        validate(PushRequest, options, "the push")  # before gigabytes are sent
        source = model_source(Path(file))
        options["goldens"] = None if goldens is None else self._goldens_upload(model, goldens)
        options["upload"] = self._upload(model, source)
        return self._start_job(path("models", model, "versions"), wait, json=options)

    def edit(
        self,
        model: str,
        ref: Ref,
        steps: Steps | None = None,
        *,
        rename: Mapping[str, str] | None = None,
        standardize: bool = False,
        publish: str | None = None,
        allow_breaking: bool = False,
        dry_run: bool = False,
        wait: bool = True,
    ) -> JobView:
        order = {
            "steps": recipe_of(rename, standardize, steps),
            "publish": publish,
            "allow_breaking": allow_breaking,
            "dry_run": dry_run,
        }
        return self._start_job(version_path(model, ref, "edits"), wait, json=order)

    def check(
        self,
        model: str,
        ref: Ref = LATEST,
        *,
        publish: str | None = None,
        allow_breaking: bool = False,
        wait: bool = True,
    ) -> JobView:
        order = {"publish": publish, "allow_breaking": allow_breaking}
        return self._start_job(version_path(model, ref, "checks"), wait, json=order)

    def pull(self, model: str, ref: Ref, folder: AnyPath) -> Path:
        """Download any version's files, verified, and give the path of `model.onnx`."""
        return self._download_version(self.version(model, ref), Path(folder))

    def models(self, search: str = "", *, limit: int | None = None) -> list[ModelView]:
        return self._list(ModelView, path("models"), limit, q=search)

    def model(self, model: str) -> ModelView:
        return self._call(ModelView, "GET", path("models", model))

    def update_model(
        self,
        model: str,
        *,
        description: str | None = None,
        tags: Mapping[str, str | None] | None = None,
    ) -> ModelView:
        changes = {"description": description, "tags": dict(tags or {})}
        return self._call(ModelView, "PATCH", path("models", model), json=changes)

    def history(self, model: str, *, limit: int | None = None) -> list[VersionView]:
        return self._list(VersionView, path("models", model, "versions"), limit)

    def version(self, model: str, ref: Ref = LATEST) -> VersionView:
        return self._call(VersionView, "GET", version_path(model, ref))

    def update_version(
        self,
        model: str,
        ref: Ref,
        *,
        description: str | None = None,
        tags: Mapping[str, str | None] | None = None,
        metrics: Mapping[str, float] | None = None,
    ) -> VersionView:
        changes = {
            "description": description,
            "tags": dict(tags or {}),
            "metrics": dict(metrics or {}),
        }
        return self._call(VersionView, "PATCH", version_path(model, ref), json=changes)

    def report(self, model: str, ref: Ref = LATEST) -> ReportView:
        return self._call(ReportView, "GET", version_path(model, ref, "report"))

    def reports(self, model: str, ref: Ref, *, limit: int | None = None) -> list[ReportView]:
        return self._list(ReportView, version_path(model, ref, "reports"), limit)

    def add_goldens(
        self,
        model: str,
        ref: Ref,
        goldens: AnyPath,
        *,
        append: bool = False,
        replace: bool = False,
        wait: bool = True,
    ) -> JobView:
        """Store cases that use the names of version `ref`, which records missing outputs."""
        upload = self._goldens_upload(model, goldens)
        params = {"version": ref, "append": append, "replace": replace, "upload": upload}
        return self._start_job(path("models", model, "goldens"), wait, params=params)

    def rerecord_goldens(self, model: str, ref: Ref, *, wait: bool = True) -> JobView:
        params = {"version": ref, "rerecord": True}
        return self._start_job(path("models", model, "goldens"), wait, params=params)

    def goldens(self, model: str, *, limit: int | None = None) -> list[GoldenView]:
        return self._list(GoldenView, path("models", model, "goldens"), limit)

    def pull_goldens(self, model: str, target: AnyPath, revision: Ref = LATEST) -> GoldenView:
        view = self._call(GoldenView, "GET", path("models", model, "goldens", revision))
        file = FileView(path="goldens.zip", size=view.size, sha256=view.sha256)
        url = path("models", model, "goldens", view.revision, file.path)
        self._download(url, file, Path(target))
        return view

    def policy(self, model: str) -> dict[str, Any]:
        return dict(self._send("GET", path("models", model, "policy")).json())

    def set_policy(self, model: str, policy: Mapping[str, Any] | bytes) -> int:
        """Set the policy from a mapping or a JSON or YAML file's bytes. Gives its revision."""
        body = {"content": policy} if isinstance(policy, bytes) else {"json": dict(policy)}
        response = self._send("PUT", path("models", model, "policy"), repeatable=True, **body)
        return int(response.headers["Policy-Revision"])

    def policy_revisions(self, model: str, *, limit: int | None = None) -> list[PolicyRevisionView]:
        return self._list(PolicyRevisionView, path("models", model, "policy", "revisions"), limit)

    def jobs(
        self, model: str | None = None, *, state: str | None = None, limit: int | None = None
    ) -> list[JobView]:
        return self._list(JobView, path("jobs"), limit, model=model, state=state)

    def cancel(self, job: str) -> JobView:
        return self._call(JobView, "POST", path("jobs", job, "cancel"), repeatable=True)

    def _goldens_upload(self, model: str, goldens: AnyPath) -> str:
        if goldens == GENERATE:
            return GENERATE
        return self._upload(model, goldens_source(Path(goldens)))


def recipe_of(
    rename: Mapping[str, str] | None, standardize: bool, steps: Steps | None
) -> list[dict[str, Any]]:
    """The steps, then the renames, then the standard names."""
    recipe = [dict(step) for step in steps or ()]
    if rename:
        recipe.append({"op": "rename", "names": dict(rename)})
    if standardize:
        recipe.append({"op": "standardize_names"})
    return recipe
