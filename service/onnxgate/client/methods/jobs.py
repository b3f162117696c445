"""The methods of `Client` for starting jobs, and following them."""

import warnings
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from onnxgate.client.cases import Cases, cases_source
from onnxgate.client.connection import api_path, model_path, version_path
from onnxgate.client.jobs import Steps, build_recipe, start_job, wait_for_job
from onnxgate.client.methods.connection import AnyPath, ConnectionMethods, Ref
from onnxgate.client.model_files import FilesLeftOut, model_upload
from onnxgate.client.sources import UploadSource
from onnxgate.client.uploads import upload
from onnxgate.domain.base import LATEST
from onnxgate.domain.documents.validation import validate
from onnxgate.domain.errors import NotFound, Problem
from onnxgate.domain.exports import PYTORCH
from onnxgate.domain.goldens import GENERATE
from onnxgate.domain.jobs import JobView, PushRequest
from onnxgate.domain.pools import WorkerView
from onnxgate.domain.probes import PROBE_PREFIX
from onnxgate.domain.selection import FileSelection, left_out_warning


class JobsMethods(ConnectionMethods):
    def push(
        self,
        model: str,
        file: AnyPath,
        *,
        all_files: bool = False,
        files: Sequence[AnyPath] = (),
        exclude: Sequence[str] = (),
        goldens: Cases | None = None,
        reference: Cases | None = None,
        replace_goldens: bool = False,
        append_goldens: bool = False,
        rename: Mapping[str, str] | None = None,
        standardize: bool = False,
        steps: Steps | None = None,
        graph: str | None = None,
        publish: str | None = None,
        allow_breaking: bool = False,
        description: str | None = None,
        tags: Mapping[str, str] | None = None,
        metrics: Mapping[str, float] | None = None,
        wait: bool = True,
    ) -> JobView:
        """Upload a model, store its goldens, run the gate, edit it and publish it, as one job.

        - `file` is an ONNX file, or a folder, zip or tar with one or more. External data is found
          next to its ONNX file.
        - `all_files` keeps the other files too, such as a tokenizer, except hidden ones and those
          that match a pattern in `exclude`. `files` keeps single ones. Any other file is left out,
          with a warning.
        - `goldens` is a file, a folder, a DataFrame, a dict of arrays, a list of such dicts, or
          `"generate"`. Cases that differ from the stored ones need `append_goldens` or
          `replace_goldens`.
        - `reference` holds inputs with the training framework's own outputs, in the same forms.
          The upload must give those outputs.
        - `steps`, `rename` and `standardize` work as in `edit`. They replace the policy's
          `on_upload` steps, so `steps=[]` turns those off. Of several graphs, they are for `graph`.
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
            **_named(graph),
        }
        validate(PushRequest, body, "the push")  # before gigabytes are sent
        selection = FileSelection(
            all_files=all_files, files=[str(each) for each in files], exclude=list(exclude)
        )
        found = model_upload(Path(file), selection, partial(self._required_files, model))
        _warn_of(found.left_out)
        body |= found.options
        body["goldens"] = None if goldens is None else self._upload_goldens(model, goldens)
        if reference is not None:
            cases = cases_source(reference)
            body["reference"] = upload(self._connection, model, cases, self.part_bytes)
        body["upload"] = upload(self._connection, model, found.source, self.part_bytes, reuse=True)
        job = self._run_job(model_path(model, "versions"), wait, json=body)
        _warn_of(job.result.get("left_out", []))
        return job

    def edit(
        self,
        model: str,
        ref: Ref,
        steps: Steps | None = None,
        *,
        rename: Mapping[str, str] | None = None,
        standardize: bool = False,
        graph: str | None = None,
        publish: str | None = None,
        allow_breaking: bool = False,
        dry_run: bool = False,
        wait: bool = True,
    ) -> JobView:
        """Make a new version by editing version `ref`, and run the gate on it.

        - `steps` are applied first, such as `[{"op": "simplify"}]`.
        - `rename` then maps old names of inputs and outputs to new ones.
        - `standardize` then renames them to the policy's contract, or to `input_N` and `output_N`.
        - `graph` names the one to edit, if the version has several.
        - `publish` and `allow_breaking` work as in `push`.
        - `dry_run` stores no version. The job's `result["dry_run"]` says what would change.
        """
        body = {
            "steps": build_recipe(rename, standardize, steps),
            "publish": publish,
            "allow_breaking": allow_breaking,
            "dry_run": dry_run,
            **_named(graph),
        }
        return self._run_job(version_path(model, ref, "edits"), wait, json=body)

    def check(
        self,
        model: str,
        ref: Ref = LATEST,
        *,
        publish: str | None = None,
        allow_breaking: bool = False,
        dry_run: bool = False,
        runtime: str | None = None,
        for_alias: str | None = None,
        wait: bool = True,
    ) -> JobView:
        """Run the gate on a version again. `publish` and `allow_breaking` work as in `push`.

        - `dry_run` changes no status, report or approval. The checks are in `result["report"]`.
        - `runtime` names the pool of workers that makes the dry run.
        - `for_alias` chooses the baseline as for a publication at that alias.
        """
        body = {"publish": publish, "allow_breaking": allow_breaking}
        if dry_run or runtime:  # an older server does not know these
            body |= {"dry_run": dry_run, "runtime": runtime}
        if for_alias:
            body["for_alias"] = for_alias
        return self._run_job(version_path(model, ref, "checks"), wait, json=body)

    def add_goldens(
        self,
        model: str,
        ref: Ref,
        goldens: Cases,
        *,
        append: bool = False,
        replace: bool = False,
        graph: str | None = None,
        wait: bool = True,
    ) -> JobView:
        """Store golden cases, and run the gate on version `ref`.

        `goldens` takes the same forms as in `push`. The cases use that version's input and output
        names, and missing expected outputs are recorded from it. Cases that differ from the stored
        ones need `append` or `replace`. Of several graphs, each has its cases in a subfolder of its
        name, or `graph` names one. `"probe:ID"` is the input of a finding against that version.
        """
        if isinstance(goldens, str) and goldens.startswith(PROBE_PREFIX):
            name = f"{goldens.removeprefix(PROBE_PREFIX)}.zip"
            path = version_path(model, ref, "probes", name)
            probe = self._connection.send("GET", path, params=_named(graph)).content
            upload_id = upload(
                self._connection, model, UploadSource(name, [probe]), self.part_bytes
            )
        else:
            upload_id = self._upload_goldens(model, goldens)
        params = {"version": ref, "append": append, "replace": replace, "upload": upload_id}
        return self._run_job(model_path(model, "goldens"), wait, params=params | _named(graph))

    def rerecord_goldens(
        self, model: str, ref: Ref, *, graph: str | None = None, wait: bool = True
    ) -> JobView:
        """Record the expected outputs again from version `ref`. Inputs and labels are kept."""
        params = {"version": ref, "rerecord": True, **_named(graph)}
        return self._run_job(model_path(model, "goldens"), wait, params=params)

    def export(
        self,
        model: str,
        ref: Ref,
        format: str = PYTORCH,
        *,
        graph: str | None = None,
        wait: bool = True,
    ) -> JobView:
        """Convert a version to another format, and verify the result on the goldens.

        The report is the job's `result["export"]`. Download the result with `pull_export`.
        """
        return self._run_job(
            version_path(model, ref, "exports"), wait, json={"format": format, **_named(graph)}
        )

    def explain(
        self,
        model: str,
        ref: Ref = LATEST,
        *,
        against: Ref | None = None,
        graph: str | None = None,
        wait: bool = True,
    ) -> JobView:
        """Find the nodes at which a version starts to differ from the version `against`.

        By default that is the control of the check `probes`. The job's `result["explanation"]` has
        the `suspects`, worst first.
        """
        path = version_path(model, ref, "explanations")
        return self._run_job(path, wait, json={"against": against, **_named(graph)})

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

    def workers(self) -> list[WorkerView]:
        """List the running workers, with their pool, onnxruntime version and providers."""
        return self._connection.get_list(WorkerView, "/workers")

    def _run_job(self, path: str, wait: bool, **options: Any) -> JobView:
        job = start_job(self._connection, path, **options)
        return self.wait(job) if wait else job

    def _required_files(self, model: str) -> list[str]:
        try:
            policy = self._connection.send("GET", model_path(model, "policy")).json()
        except Problem as problem:
            if problem.status != NotFound.status:
                raise
            return []
        return list((policy.get("contract") or {}).get("files", ()))

    def _upload_goldens(self, model: str, goldens: Cases) -> str:
        if isinstance(goldens, str) and goldens == GENERATE:
            return GENERATE
        return upload(self._connection, model, cases_source(goldens), self.part_bytes)


def _warn_of(left_out: Sequence[str]) -> None:
    if left_out:
        warnings.warn(left_out_warning(left_out), FilesLeftOut, stacklevel=3)


def _named(graph: str | None) -> dict[str, str]:
    """An older server refuses the key, even with no value."""
    return {} if graph is None else {"graph": graph}
