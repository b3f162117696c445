"""Import the ONNX models of an MLflow registry. A second run adds only what is new."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Literal

from onnxgate.client.client import Client
from onnxgate.client.mlflow_source import (
    MlflowSource,
    NotOnnx,
    SourceEntity,
    SourceModel,
    SourceVersion,
)
from onnxgate.domain.base import Record, alias_name, model_name
from onnxgate.domain.documents.validation import validate
from onnxgate.domain.errors import Invalid, NotFound, Problem, Unauthorized, Unavailable, suggestion
from onnxgate.domain.formats.mlflow import RUN_TAG, STAGES, local_names
from onnxgate.domain.models import ModelChanges
from onnxgate.domain.publishing import awaits_only_approval

ImportOutcome = Literal[
    "imported", "published", "present", "skipped", "waiting", "refused", "failed"
]

#: On each imported version, so that a later run recognizes the model as imported.
NAME_TAG = "mlflow.name"
WORKSPACE_TAG = "mlflow.workspace"
#: Missing expected outputs are recorded from the version at the first of these that exists.
_TRUSTED_ALIASES = ("production", "champion", "prod")


class ImportEntry(Record):
    """The outcome for one model, version or alias."""

    source: str
    target: str | None = None
    outcome: ImportOutcome
    detail: str = ""


def import_mlflow(
    client: Client,
    uri: str,
    *,
    only: Sequence[str] = (),
    names: Mapping[str, str],
    goldens: Mapping[str, str],
) -> Iterator[ImportEntry]:
    """Import models, and yield each outcome. `only` and the mappings' keys are MLflow's names."""
    with closing(MlflowSource(uri)) as source:
        models = {model.name: model for model in source.models()}
        for name in (*only, *names, *goldens):
            if name not in models:
                hint = suggestion(name, models)
                raise Invalid("invalid_request", f"MLflow has no model `{name}`.{hint}")
        names_here = local_names(models) | {name: model_name(names[name]) for name in names}
        versions = defaultdict(list)
        for version in sorted(source.versions(), key=lambda version: version.version):
            versions[version.name].append(version)
        for name in dict.fromkeys(only or models):
            model_import = _ModelImport(
                client, source, models[name], versions[name], names_here[name]
            )
            try:
                yield from model_import.run(goldens.get(name))
            except Problem as problem:
                yield _failed_entry(name, problem)


class _ModelImport:
    def __init__(
        self,
        client: Client,
        source: MlflowSource,
        model: SourceModel,
        versions: Sequence[SourceVersion],
        name: str,
    ) -> None:
        self._client = client
        self._source = source
        self._model = model
        self._versions = versions
        self._name = name
        #: Our number for each of MLflow's.
        self._numbers: dict[int, int] = {}

    def run(self, goldens: str | None) -> Iterator[ImportEntry]:
        if not self._versions:
            yield ImportEntry(
                source=self._model.name, outcome="skipped", detail="It has no versions."
            )
            return
        imported = self._imported_versions()
        for version in self._versions:
            label = f"{version.name}:{version.version}"
            try:
                yield self._import_version(version, label, imported.get(_origin_tag(version)))
            except NotOnnx as problem:
                yield ImportEntry(source=label, outcome="skipped", detail=problem.detail)
            except Problem as problem:
                yield _failed_entry(label, problem)
        if not self._numbers:
            return
        yield from self._annotate_model()
        aliases = self._aliases()
        if goldens:
            yield self._add_goldens(goldens, aliases)
        for alias, number in aliases.items():
            yield self._publish(alias, number)

    def _imported_versions(self) -> dict[tuple[str, str], int]:
        """The number of each version that is here already, by its tags."""
        try:
            history = self._client.history(self._name)
        except Problem as problem:
            if problem.status != NotFound.status:
                raise
            history = []
        origins = {(v.tags.get(NAME_TAG), v.tags.get(WORKSPACE_TAG)) for v in history}
        if history and (self._model.name, self._source.workspace) not in origins:
            raise Problem(
                "name_taken",
                f"`{self._name}` exists here, and was not imported from this model. Give it "
                "another name with --name.",
            )
        return {tag: version.version for version in history for tag in version.tags.items()}

    def _import_version(
        self, version: SourceVersion, label: str, number: int | None
    ) -> ImportEntry:
        outcome: ImportOutcome = "present"
        notes: list[str] = []
        if number is None:
            changes, notes = _annotations(version)
            tags = {key: value for key, value in changes.tags.items() if value is not None}
            tags |= dict([_origin_tag(version), (NAME_TAG, version.name)])
            if self._source.workspace:
                tags[WORKSPACE_TAG] = self._source.workspace
            with TemporaryDirectory(prefix="onnxgate-import-") as folder:
                job = self._client.push(
                    self._name,
                    self._source.download(version, Path(folder)),
                    steps=[],  # the bytes must stay those that MLflow served
                    description=changes.description,
                    tags=tags | ({RUN_TAG: version.run_id} if version.run_id else {}),
                )
            if job.source_version is None:
                raise Problem("not_stored", job.error.detail if job.error else "It was cancelled.")
            outcome, number = "imported", job.source_version
        self._numbers[version.version] = number
        if number != version.version:
            notes.append(f"Its number changes from {version.version} to {number}.")
        target = f"{self._name}:{number}"
        return ImportEntry(source=label, target=target, outcome=outcome, detail=" ".join(notes))

    def _annotate_model(self) -> Iterator[ImportEntry]:
        """Copy the model's description and tags, but overwrite none that it already has."""
        model = self._client.model(self._name)
        changes, notes = _annotations(self._model)
        description = None if model.description else changes.description
        tags = {key: value for key, value in changes.tags.items() if key not in model.tags}
        if description or tags:
            self._client.update_model(self._name, description=description, tags=tags)
        for note in notes:
            yield ImportEntry(source=self._model.name, outcome="skipped", detail=note)

    def _aliases(self) -> dict[str, int]:
        """A stage becomes an alias of its newest version, unless there is such an alias."""
        staged = {
            STAGES[version.current_stage]: version.version
            for version in self._versions
            if version.current_stage in STAGES
        }
        return staged | {entry.alias: entry.version for entry in self._model.aliases}

    def _add_goldens(self, goldens: str, aliases: Mapping[str, int]) -> ImportEntry:
        label = f"{self._model.name} goldens"
        if revision := self._client.model(self._name).golden_revision:
            detail = f"Revision {revision} is kept. Change it with `onnxgate goldens`."
            return ImportEntry(source=label, target=self._name, outcome="present", detail=detail)
        trusted = [aliases[alias] for alias in _TRUSTED_ALIASES if alias in aliases]
        candidates = [*trusted, *sorted(aliases.values()), max(self._numbers)]
        number = next(self._numbers[found] for found in candidates if found in self._numbers)
        job = self._client.add_goldens(self._name, number, goldens)
        if job.error:
            return ImportEntry(source=label, outcome="failed", detail=job.error.detail)
        detail = "Expected outputs that the cases lack were recorded from this version."
        return ImportEntry(
            source=label, target=f"{self._name}:{number}", outcome="imported", detail=detail
        )

    def _publish(self, alias: str, source_number: int) -> ImportEntry:
        label = f"{self._model.name}@{alias}"
        if (number := self._numbers.get(source_number)) is None:
            detail = f"Its version {source_number} was not imported."
            return ImportEntry(source=label, outcome="skipped", detail=detail)

        def entry(outcome: ImportOutcome, detail: str = "") -> ImportEntry:
            target = f"{self._name}:{number}"
            return ImportEntry(source=label, target=target, outcome=outcome, detail=detail)

        model = self._client.model(self._name)
        if (serving := model.aliases.get(alias)) == number:
            return entry("present")
        if serving is not None:  # it may have been rolled back, which an import must not undo
            fix = f"To move it, run `onnxgate publish {self._name}:{number} {alias}`."
            return entry("skipped", f"It serves version {serving} here. {fix}")
        if model.golden_revision is None:
            return entry("refused", "The gate needs golden cases. Run again with --goldens.")
        try:
            self._client.publish(self._name, number, alias_name(alias), expected_version=0)
        except Problem as problem:
            if not problem.reasons:
                return _failed_entry(label, problem)
            detail = " ".join(reason.detail for reason in problem.reasons)
            return entry("waiting" if awaits_only_approval(problem.reasons) else "refused", detail)
        return entry("published")


def _origin_tag(version: SourceVersion) -> tuple[str, str]:
    """The tag that says where a version came from. Versions with equal bytes become one here."""
    created = datetime.fromtimestamp(version.creation_timestamp / 1000, UTC)
    return f"mlflow.version.{version.version}", created.isoformat(timespec="milliseconds")


def _annotations(entity: SourceEntity) -> tuple[ModelChanges, list[str]]:
    """The description and tags that can be stored here, and a note on each that cannot."""
    notes = []

    def is_valid(what: str, **changes: object) -> bool:
        try:
            validate(ModelChanges, changes, what)
        except Invalid as problem:
            notes.append(f"Left out: {problem.detail}")
            return False
        return True

    keep_description = entity.description and is_valid(
        "the description", description=entity.description
    )
    tags: dict[str, str | None] = {
        tag.key: tag.value for tag in entity.tags if is_valid("a tag", tags={tag.key: tag.value})
    }
    return ModelChanges(
        description=entity.description if keep_description else None, tags=tags
    ), notes


def _failed_entry(source: str, problem: Problem) -> ImportEntry:
    """The entry for one item that failed. A problem that would fail all items is raised."""
    if isinstance(problem, Unavailable) or problem.status == Unauthorized.status:
        raise problem
    return ImportEntry(source=source, outcome="failed", detail=problem.detail)
