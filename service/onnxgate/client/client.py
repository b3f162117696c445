"""The `Client` class. It is long because it is the whole public API, with its documentation.

docs/client.md is generated from its docstrings and its `# --- Subject ---` headings.
"""

import os
from collections.abc import Mapping, Sequence
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from onnxgate.client import catalog
from onnxgate.client.connection import Connection, Progress, api_path, model_path, version_path
from onnxgate.client.downloads import download_version
from onnxgate.client.jobs import Steps, build_recipe, start_job, wait_for_job
from onnxgate.client.publishing.bundles import download_bundle
from onnxgate.client.publishing.cache import fetch_through_cache
from onnxgate.client.publishing.sync import Synced, sync_model
from onnxgate.client.sources import goldens_source, model_source
from onnxgate.client.uploads import upload
from onnxgate.domain.approvals import ApprovalView, Decision
from onnxgate.domain.auth import ALL_MODELS, NewToken, Role, TokenView
from onnxgate.domain.base import LATEST
from onnxgate.domain.documents.validation import validate
from onnxgate.domain.errors import Problem
from onnxgate.domain.events import EventView
from onnxgate.domain.exports import PYTORCH, ExportView
from onnxgate.domain.formats.layouts import Layout, LayoutOptions
from onnxgate.domain.goldens import GENERATE, GoldenView
from onnxgate.domain.inspection.changes import DEFAULT_LIMIT, Diff
from onnxgate.domain.inspection.listing import GraphView
from onnxgate.domain.jobs import JobView, PushRequest
from onnxgate.domain.models import ModelView
from onnxgate.domain.policy import PolicyRevisionView
from onnxgate.domain.publishing import FIXED_BY_CHECKING, AliasMoveView
from onnxgate.domain.reports import ReportView
from onnxgate.domain.versions import VersionView
from onnxgate.domain.webhooks import (
    CheckServiceView,
    DeliveryView,
    NewCheckService,
    NewWebhook,
    WebhookView,
)

if TYPE_CHECKING:
    from onnxruntime import InferenceSession, SessionOptions

AnyPath = str | os.PathLike[str]
Ref = int | str
Provider = str | tuple[str, Mapping[str, Any]]


class Client:
    """A client for one registry. Use it in a `with` block, or call `close` when you are done.

    These rules apply to all methods:

    - `ref` names a version: its number, an alias such as `"production"`, or `"latest"`.
    - A refused or failed request raises `onnxgate.Problem`.
    - A method that starts a job waits for it, and returns it even if it failed: look at its
      `verdict` and `error`. With `wait=False`, it returns the job at once.
    - A method that returns a list reads every page, or stops after `limit` items.
    """

    #: Uploads are sent in parts of at most this size.
    part_bytes = 256 * 2**20

    # --- Connection ---

    def __init__(
        self,
        url: str | None = None,
        token: str | None = None,
        *,
        timeout: float = 120,
        progress: Progress | None = None,
    ) -> None:
        """Create a client. It connects on the first request.

        `url` defaults to `ONNXGATE_URL`, or else `http://127.0.0.1:8420`. `token` defaults to
        `ONNXGATE_TOKEN`. `timeout` is the seconds that one network read or write may take.
        `progress(task, done, total)` is called with the bytes transferred so far, or with a job's
        stage and `None` for both numbers.
        """
        self._connection = Connection(url, token, timeout, progress)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def url(self) -> str:
        """The registry's address."""
        return self._connection.url

    @url.setter
    def url(self, url: str) -> None:
        self._connection.url = url

    def close(self) -> None:
        """Close the network connections. A later request opens new ones."""
        self._connection.close()

    # --- Catalog ---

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

    def pull(self, model: str, ref: Ref, folder: AnyPath) -> Path:
        """Download a version's files into `folder`, and return the path of `model.onnx`.

        It verifies each file's SHA-256, and resumes an interrupted download. It takes any version,
        even one that failed the gate: to serve a model, use `fetch`, `session` or `sync`.
        """
        return download_version(self._connection, self.version(model, ref), Path(folder))

    def report(self, model: str, ref: Ref = LATEST) -> ReportView:
        """Get a version's newest report, without running the gate."""
        return self._connection.call(ReportView, "GET", version_path(model, ref, "report"))

    def reports(self, model: str, ref: Ref, *, limit: int | None = None) -> list[ReportView]:
        """List a version's reports, newest first."""
        return self._connection.get_list(ReportView, version_path(model, ref, "reports"), limit)

    def goldens(self, model: str, *, limit: int | None = None) -> list[GoldenView]:
        """List a model's golden revisions, newest first."""
        return self._connection.get_list(GoldenView, model_path(model, "goldens"), limit)

    def pull_goldens(self, model: str, target: AnyPath, revision: Ref = LATEST) -> GoldenView:
        """Download a golden revision to the file `target`, as a zip of ONNX test data.

        `revision` is a number or `"latest"`.
        """
        return catalog.download_goldens(self._connection, model, revision, Path(target))

    def policy(self, model: str) -> dict[str, Any]:
        """Get a model's policy."""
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
        """List the revisions of a model's policy, newest first."""
        path = model_path(model, "policy", "revisions")
        return self._connection.get_list(PolicyRevisionView, path, limit)

    def graph(
        self, model: str, ref: Ref = LATEST, *, search: str = "", limit: int | None = None
    ) -> GraphView:
        """Get a version's structure: its interface, nodes, values and initializers.

        Each list has the first `limit` items with `search` in a name or an operator.
        """
        number = self.version(model, ref).version  # an alias could move between two pages
        return catalog.get_graph(self._connection, model, number, search, limit)

    def diff(
        self,
        model: str,
        ref: Ref,
        other: Ref,
        *,
        other_model: str | None = None,
        limit: int = DEFAULT_LIMIT,
    ) -> Diff:
        """Get what changes from version `ref` to version `other`.

        Give `other_model` if `other` belongs to another model. Each part of the diff lists at most
        `limit` changes.
        """
        path = version_path(model, ref, "diff", other)
        params = {"other_model": other_model, "limit": limit}
        return self._connection.call(Diff, "GET", path, params=params)

    def export_report(self, model: str, ref: Ref, format: str = PYTORCH) -> ExportView:
        """Get the report of a version's newest export."""
        return catalog.get_export(self._connection, model, ref, format)

    def pull_export(
        self, model: str, ref: Ref, target: AnyPath, format: str = PYTORCH
    ) -> ExportView:
        """Download a version's newest export to the file `target`, and return its report.

        Raises `Problem` if the export failed its checks or is stale.
        """
        return catalog.download_export(self._connection, model, ref, format, Path(target))

    # --- Jobs ---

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
        """Upload a model, store its goldens, run the gate, edit it and publish it, as one job.

        - `file` is an ONNX file, a folder with one, or a zip or tar. External data is found next
          to the ONNX file.
        - `goldens` is a file, a folder or `"generate"`. Cases that differ from the stored ones
          need `append_goldens` or `replace_goldens`.
        - `steps`, `rename` and `standardize` work as in `edit`. They replace the policy's
          `on_upload` steps, so `steps=[]` turns those off.
        - `publish` is the alias to move if the result passes. With `allow_breaking`, it moves even
          if the alias's current callers would break.
        """
        recipe = build_recipe(rename, standardize, steps)
        body = {
            "replace_goldens": replace_goldens,
            "append_goldens": append_goldens,
            "steps": recipe if recipe or steps is not None else None,
            "publish": publish,
            "allow_breaking": allow_breaking,
            "description": description,
            "tags": dict(tags or {}),
            "metrics": dict(metrics or {}),
        }
        validate(PushRequest, body, "the push")  # before gigabytes are sent
        source = model_source(Path(file))
        body["goldens"] = None if goldens is None else self._upload_goldens(model, goldens)
        body["upload"] = upload(self._connection, model, source, self.part_bytes)
        return self._run_job(model_path(model, "versions"), wait, json=body)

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
        """Make a new version by editing version `ref`, and run the gate on it.

        - `steps` are applied first, such as `[{"op": "simplify"}]`.
        - `rename` then maps old names of inputs and outputs to new ones.
        - `standardize` then renames them to the policy's contract, or to `input_N` and `output_N`.
        - `publish` and `allow_breaking` work as in `push`.
        - `dry_run` stores no version. The job's `result["dry_run"]` says what would change.
        """
        body = {
            "steps": build_recipe(rename, standardize, steps),
            "publish": publish,
            "allow_breaking": allow_breaking,
            "dry_run": dry_run,
        }
        return self._run_job(version_path(model, ref, "edits"), wait, json=body)

    def check(
        self,
        model: str,
        ref: Ref = LATEST,
        *,
        publish: str | None = None,
        allow_breaking: bool = False,
        wait: bool = True,
    ) -> JobView:
        """Run the gate on a version again. `publish` and `allow_breaking` work as in `push`."""
        body = {"publish": publish, "allow_breaking": allow_breaking}
        return self._run_job(version_path(model, ref, "checks"), wait, json=body)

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
        """Store golden cases, and run the gate on version `ref`.

        `goldens` is a file, a folder or `"generate"`. The cases use that version's input and
        output names, and missing expected outputs are recorded from it. Cases that differ from the
        stored ones need `append` or `replace`.
        """
        upload_id = self._upload_goldens(model, goldens)
        params = {"version": ref, "append": append, "replace": replace, "upload": upload_id}
        return self._run_job(model_path(model, "goldens"), wait, params=params)

    def rerecord_goldens(self, model: str, ref: Ref, *, wait: bool = True) -> JobView:
        """Record the expected outputs again from version `ref`. Inputs and labels are kept."""
        params = {"version": ref, "rerecord": True}
        return self._run_job(model_path(model, "goldens"), wait, params=params)

    def export(self, model: str, ref: Ref, format: str = PYTORCH, *, wait: bool = True) -> JobView:
        """Convert a version to another format, and verify the result on the goldens.

        The report is the job's `result["export"]`. Download the result with `pull_export`.
        """
        return self._run_job(version_path(model, ref, "exports"), wait, json={"format": format})

    def jobs(
        self, model: str | None = None, *, state: str | None = None, limit: int | None = None
    ) -> list[JobView]:
        """List jobs, newest first. `state` is one such as `"running"` or `"failed"`."""
        return self._connection.get_list(JobView, api_path("jobs"), limit, model=model, state=state)

    def job(self, job: str) -> JobView:
        """Get a job by its id, without waiting for it."""
        return self._connection.call(JobView, "GET", api_path("jobs", job))

    def wait(self, job: JobView | str, timeout: float | None = None) -> JobView:
        """Wait until a job ends, and return it. `job` is a job or its id.

        After `timeout` seconds it returns the job as it is: look at `ended`. It keeps waiting
        through an outage of up to two minutes, such as a restart of the server.
        """
        view = self.job(job) if isinstance(job, str) else job
        return wait_for_job(self._connection, view, timeout)

    def cancel(self, job: str) -> JobView:
        """Cancel a queued or running job, or its publication if that is waiting for approval."""
        path = api_path("jobs", job, "cancel")
        return self._connection.call(JobView, "POST", path, idempotent=True)

    def _run_job(self, path: str, wait: bool, **options: Any) -> JobView:
        job = start_job(self._connection, path, **options)
        return self.wait(job) if wait else job

    def _upload_goldens(self, model: str, goldens: AnyPath) -> str:
        if goldens == GENERATE:
            return GENERATE
        return upload(self._connection, model, goldens_source(Path(goldens)), self.part_bytes)

    # --- Publishing ---

    def publish(
        self,
        model: str,
        ref: Ref,
        alias: str,
        *,
        expected_version: int | None = None,
        allow_breaking: bool = False,
        recheck: bool = True,
    ) -> VersionView:
        """Point an alias at a version that passed the gate, and return that version.

        - `expected_version` refuses unless the alias serves that version now. 0 means that the
          alias must not exist yet.
        - `allow_breaking` publishes even if the alias's current callers would break.
        - `recheck` runs the gate first if the version's report is stale or missing.

        Raises `Problem` with every cause in its `reasons` if the alias cannot move.
        """
        number = ref if isinstance(ref, int) else self.version(model, ref).version

        def move_alias(expected: int | None) -> VersionView:
            path = model_path(model, "aliases", alias)
            body = {
                "version": number,
                "expected_version": expected,
                "allow_breaking": allow_breaking,
            }
            return self._connection.call(VersionView, "PUT", path, json=body)

        try:
            return move_alias(expected_version)
        except Problem as refusal:
            if not (recheck and _needs_recheck(refusal)):
                raise
        # The check takes time, and must not end by undoing what someone published meanwhile.
        serving = self.model(model).aliases.get(alias, 0)
        self.check(model, number)
        return move_alias(serving if expected_version is None else expected_version)

    def rollback(
        self, model: str, alias: str, *, expected_version: int | None = None
    ) -> VersionView:
        """Move an alias back to the version that it served before, and return that version.

        It needs no worker. It skips versions that are withdrawn, rejected or deleted, or were
        rolled back from. `expected_version` refuses unless the alias serves that version now,
        which makes the call safe to repeat.
        """
        path = model_path(model, "aliases", alias, "rollback")
        body = {"expected_version": expected_version}
        return self._connection.call(VersionView, "POST", path, json=body)

    def withdraw(self, model: str, ref: Ref, reason: str, *, rollback: bool = False) -> VersionView:
        """Take a version out of service permanently.

        If an alias serves it, this raises `Problem`, unless `rollback` rolls that alias back.
        """
        path, body = version_path(model, ref, "withdraw"), {"reason": reason, "rollback": rollback}
        return self._connection.call(VersionView, "POST", path, json=body)

    def resolve(self, model: str, alias: str) -> VersionView:
        """Get the version that an alias serves."""
        return self._connection.call(VersionView, "GET", model_path(model, "aliases", alias))

    def alias_history(
        self, model: str, alias: str, *, limit: int | None = None
    ) -> list[AliasMoveView]:
        """List an alias's publications and rollbacks, newest first."""
        path = model_path(model, "aliases", alias, "history")
        return self._connection.get_list(AliasMoveView, path, limit)

    def approve(self, model: str, ref: Ref, comment: str = "") -> ApprovalView:
        """Approve a version's newest report. A publication that waited only for this goes ahead."""
        return self._decide(model, ref, "approve", comment)

    def reject(self, model: str, ref: Ref, comment: str = "") -> ApprovalView:
        """Block publishing of a version and its descendants, until the rejection is lifted."""
        return self._decide(model, ref, "reject", comment)

    def lift_rejection(self, model: str, ref: Ref, comment: str = "") -> ApprovalView:
        """Lift the rejections of a version."""
        return self._decide(model, ref, "lift", comment)

    def approvals(self, model: str, ref: Ref, *, limit: int | None = None) -> list[ApprovalView]:
        """List a version's approvals, rejections and lifted rejections, newest first."""
        return self._connection.get_list(ApprovalView, version_path(model, ref, "approvals"), limit)

    def published(self, model: str, ref: Ref) -> VersionView:
        """Get a version that was published and is not withdrawn, or else raise `Problem`.

        Here `"latest"` is the newest such version.
        """
        return self._connection.call(VersionView, "GET", model_path(model, "published", ref))

    def fetch(self, model: str, ref: Ref, *, offline_ok: bool = False) -> Path:
        """Download a published version into the local cache, and return the path of `model.onnx`.

        Cached files are verified too. With `offline_ok`, if the registry is down, it warns and
        returns the version that `ref` named when it was last fetched.
        """
        resolve = partial(self.published, model, ref)
        return fetch_through_cache(self._connection, model, ref, resolve, offline_ok=offline_ok)

    def session(
        self,
        model: str,
        ref: Ref,
        *,
        providers: Sequence[Provider] = ("CPUExecutionProvider",),
        options: "SessionOptions | None" = None,
        offline_ok: bool = False,
    ) -> "InferenceSession":
        """Get a published version with `fetch`, and open it in onnxruntime.

        `providers` and `options` are passed to `onnxruntime.InferenceSession`.
        """
        graph = self.fetch(model, ref, offline_ok=offline_ok)
        os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # onnxruntime reads it on import
        import onnxruntime

        return onnxruntime.InferenceSession(graph, options, providers=list(providers))

    def bundle(
        self,
        model: str,
        ref: Ref,
        target: AnyPath,
        layout: Layout = "triton",
        *,
        name: str | None = None,
        max_batch_size: int = 0,
    ) -> Path:
        """Download a published version as a model repository in a `.tar.gz`, and return its path.

        - `layout` is `"triton"`, `"kserve"` or `"openvino"`.
        - `name` serves the model under another name.
        - `max_batch_size` lets Triton batch requests along the first dimension, up to that size.
        """
        options = _layout_options(name, max_batch_size)
        return download_bundle(self._connection, model, ref, layout, options, Path(target))

    def sync(
        self,
        model: str,
        ref: Ref,
        repository: AnyPath,
        layout: Layout = "triton",
        *,
        name: str | None = None,
        max_batch_size: int = 0,
        extra_config: str = "",
    ) -> Synced:
        """Make the model repository in the folder `repository` serve a published version.

        `layout`, `name` and `max_batch_size` work as in `bundle`. `extra_config` is appended to
        Triton's `config.pbtxt`. After an error, the repository still serves what it did before.

        The result has `model`, `version`, `digest`, `path` (the model's folder) and `changed`.
        """
        options = _layout_options(name, max_batch_size)
        resolve = partial(self.published, model, ref)
        root = Path(repository)
        return sync_model(self._connection, resolve, root, layout, options, extra_config)

    def _decide(self, model: str, ref: Ref, decision: Decision, comment: str) -> ApprovalView:
        path = version_path(model, ref, "approvals")
        body = {"decision": decision, "comment": comment}
        return self._connection.call(ApprovalView, "POST", path, json=body)

    # --- Webhooks ---

    def add_webhook(
        self, name: str, url: str, *, events: Sequence[str] = (), models: str = ALL_MODELS
    ) -> NewWebhook:
        """Register a webhook. The result has its signing `secret`, which is not shown again.

        `events` are kinds such as `"alias.published"`, or families such as `"alias"`. By default it
        gets all events. `models` is a pattern of model names, such as `"ocr_*"`.
        """
        body = {"name": name, "url": url, "events": list(events), "models": models}
        return self._connection.call(NewWebhook, "POST", api_path("webhooks"), json=body)

    def webhooks(self) -> list[WebhookView]:
        """List the webhooks, without their secrets."""
        return self._connection.get_list(WebhookView, api_path("webhooks"))

    def remove_webhook(self, name: str) -> WebhookView:
        """Remove a webhook. Its pending deliveries are not sent."""
        return self._connection.call(WebhookView, "DELETE", api_path("webhooks", name))

    def webhook_deliveries(
        self, name: str, *, state: str | None = None, limit: int | None = None
    ) -> list[DeliveryView]:
        """List a webhook's deliveries, newest first.

        `state` is `"pending"`, `"delivered"` or `"failed"`.
        """
        path = api_path("webhooks", name, "deliveries")
        return self._connection.get_list(DeliveryView, path, limit, state=state)

    def replay_delivery(self, name: str, delivery: int) -> DeliveryView:
        """Send the message of a webhook's delivery again, and return the new delivery."""
        path = api_path("webhooks", name, "deliveries", delivery, "replay")
        return self._connection.call(DeliveryView, "POST", path)

    def add_check_service(
        self, name: str, url: str, *, models: str = ALL_MODELS
    ) -> NewCheckService:
        """Register a service that policies can use as a check.

        `models` is a pattern of model names. The result has the signing `secret`, which is not
        shown again.
        """
        body = {"name": name, "url": url, "models": models}
        return self._connection.call(NewCheckService, "POST", api_path("check-services"), json=body)

    def check_services(self) -> list[CheckServiceView]:
        """List the check services, without their secrets."""
        return self._connection.get_list(CheckServiceView, api_path("check-services"))

    def remove_check_service(self, name: str) -> CheckServiceView:
        """Remove a check service. Checks that use it report an error from then on."""
        return self._connection.call(CheckServiceView, "DELETE", api_path("check-services", name))

    def check_service_deliveries(
        self, name: str, *, state: str | None = None, limit: int | None = None
    ) -> list[DeliveryView]:
        """List the requests to a check service, as `webhook_deliveries` does for a webhook."""
        path = api_path("check-services", name, "deliveries")
        return self._connection.get_list(DeliveryView, path, limit, state=state)

    # --- Auth ---

    def create_token(
        self,
        name: str,
        role: Role,
        *,
        models: str = ALL_MODELS,
        expires_in_days: float | None = None,
    ) -> NewToken:
        """Create a token. The result's `token` is the secret, which is not shown again.

        `role` is `"reader"`, `"writer"`, `"approver"` or `"admin"`. `models` is a pattern of the
        model names that it can access. Once the first token exists, the registry requires tokens.
        """
        body = {"name": name, "role": role, "models": models, "expires_in_days": expires_in_days}
        return self._connection.call(NewToken, "POST", api_path("tokens"), json=body)

    def tokens(self) -> list[TokenView]:
        """List the tokens, without their secrets."""
        return self._connection.get_list(TokenView, api_path("tokens"))

    def revoke_token(self, name: str) -> TokenView:
        """Revoke a token, and end its browser sessions."""
        return self._connection.call(TokenView, "DELETE", api_path("tokens", name))

    # --- Maintenance ---

    def delete_version(self, model: str, version: int) -> None:
        """Delete a version permanently. `onnxgate gc` then frees its space.

        Raises `Problem` with every cause in its `reasons` if the version must be kept, such as
        that an alias serves it.
        """
        self._connection.send("DELETE", version_path(model, version))

    # --- Events ---

    def events(
        self,
        model: str | None = None,
        *,
        actor: str | None = None,
        kind: str | None = None,
        since: datetime | str | None = None,
        until: datetime | str | None = None,
        limit: int | None = None,
    ) -> list[EventView]:
        """List the audit trail, newest first.

        - `actor` is a token's name.
        - `kind` is one such as `"alias.published"`, or a family such as `"alias"`.
        - `since` and `until` are datetimes or ISO 8601 text, in UTC unless they have a time zone.
        """
        filters = {"model": model, "actor": actor, "kind": kind, "since": since, "until": until}
        return self._connection.get_list(EventView, api_path("events"), limit, **filters)


def _needs_recheck(refusal: Problem) -> bool:
    codes = {reason.code for reason in refusal.reasons}
    return bool(codes & FIXED_BY_CHECKING) and "alias_moved" not in codes


def _layout_options(name: str | None, max_batch_size: int) -> LayoutOptions:
    return validate(LayoutOptions, {"name": name, "max_batch_size": max_batch_size}, "the request")
