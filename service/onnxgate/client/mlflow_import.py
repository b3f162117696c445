"""Bring an MLflow registry's ONNX models over. A second run adds only what is new."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Literal

from onnxgate.client.mlflow_source import (
    Described,
    MlflowSource,
    NotOnnx,
    SourceModel,
    SourceVersion,
)
from onnxgate.client.publishing import PublishingCalls
from onnxgate.domain.base import Record, alias_name, model_name
from onnxgate.domain.documents import validate
from onnxgate.domain.errors import Invalid, NotFound, Problem, Unauthorized, Unavailable, suggestion
from onnxgate.domain.formats.mlflow import RUN_TAG, STAGES, local_names
from onnxgate.domain.models import ModelChanges
from onnxgate.domain.publishing import awaits_only_approval

Outcome = Literal["imported", "published", "present", "skipped", "waiting", "refused", "failed"]

#: On each imported version, so that a later run knows the model as its own.
NAME_TAG = "mlflow.name"
#: Missing expected outputs are recorded from the version at the first of these that exists.
_TRUSTED_ALIASES = ("production", "champion", "prod")


class Entry(Record):
    """What came of one model, version or alias."""

    source: str
    target: str | None = None
    outcome: Outcome
    detail: str = ""


def import_mlflow(
    client: PublishingCalls,
    uri: str,
    *,
    only: Sequence[str] = (),
    names: Mapping[str, str],
    goldens: Mapping[str, str],
) -> Iterator[Entry]:
    """`only` and the mappings' keys are MLflow's names."""
    with closing(MlflowSource(uri)) as source:
        models = {model.name: model for model in source.models()}
        for name in (*only, *names, *goldens):
            if name not in models:
                hint = suggestion(name, models)
                raise Invalid("invalid_request", f"MLflow has no model `{name}`.{hint}")
        ours = local_names(models) | {name: model_name(names[name]) for name in names}
        versions = defaultdict(list)
        for version in sorted(source.versions(), key=lambda version: version.version):
            versions[version.name].append(version)
        for name in dict.fromkeys(only or models):
            move = _ModelImport(client, source, models[name], versions[name], ours[name])
            try:
                yield from move.run(goldens.get(name))
            except Problem as problem:
                yield _failure(name, problem)


class _ModelImport:
    def __init__(
        self,
        client: PublishingCalls,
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

    def run(self, goldens: str | None) -> Iterator[Entry]:
        if not self._versions:
            yield Entry(source=self._model.name, outcome="skipped", detail="It has no versions.")
            return
        marks = self._earlier_marks()
        for version in self._versions:
            label = f"{version.name}:{version.version}"
            try:
                yield self._bring(version, label, marks.get(_mark(version)))
            except NotOnnx as problem:
                yield Entry(source=label, outcome="skipped", detail=problem.detail)
            except Problem as problem:
                yield _failure(label, problem)
        if not self._numbers:
            return
        yield from self._describe()
        aliases = self._aliases()
        if goldens:
            yield self._add_goldens(goldens, aliases)
        for alias, number in aliases.items():
            yield self._publish(alias, number)

    def _earlier_marks(self) -> dict[tuple[str, str], int]:
        try:
            history = self._client.history(self._name)
        except Problem as problem:
            if problem.status != NotFound.status:
                raise
            history = []
        if history and not any(v.tags.get(NAME_TAG) == self._model.name for v in history):
            raise Problem(
                "name_taken",
                f"`{self._name}` exists here, and was not imported from this model. Give it "
                "another name with --name.",
            )
        return {tag: version.version for version in history for tag in version.tags.items()}

    def _bring(self, version: SourceVersion, label: str, number: int | None) -> Entry:
        outcome: Outcome = "present"
        notes: list[str] = []
        if number is None:
            changes, notes = _annotations(version)
            tags = {key: value for key, value in changes.tags.items() if value is not None}
            tags |= dict([_mark(version), (NAME_TAG, version.name)])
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
        return Entry(source=label, target=target, outcome=outcome, detail=" ".join(notes))

    def _describe(self) -> Iterator[Entry]:
        """What someone has written here since an earlier run stays."""
        here = self._client.model(self._name)
        changes, notes = _annotations(self._model)
        description = None if here.description else changes.description
        tags = {key: value for key, value in changes.tags.items() if key not in here.tags}
        if description or tags:
            self._client.update_model(self._name, description=description, tags=tags)
        for note in notes:
            yield Entry(source=self._model.name, outcome="skipped", detail=note)

    def _aliases(self) -> dict[str, int]:
        """A stage becomes an alias of its newest version, unless there is such an alias."""
        staged = {
            STAGES[version.current_stage]: version.version
            for version in self._versions
            if version.current_stage in STAGES
        }
        return staged | {entry.alias: entry.version for entry in self._model.aliases}

    def _add_goldens(self, goldens: str, aliases: Mapping[str, int]) -> Entry:
        label = f"{self._model.name} goldens"
        if revision := self._client.model(self._name).golden_revision:
            detail = f"Revision {revision} stays. Change it with `onnxgate goldens`."
            return Entry(source=label, target=self._name, outcome="present", detail=detail)
        trusted = [aliases[alias] for alias in _TRUSTED_ALIASES if alias in aliases]
        candidates = [*trusted, *sorted(aliases.values()), max(self._numbers)]
        number = next(self._numbers[found] for found in candidates if found in self._numbers)
        job = self._client.add_goldens(self._name, number, goldens)
        if job.error:
            return Entry(source=label, outcome="failed", detail=job.error.detail)
        detail = "Expected outputs that the cases lack were recorded from this version."
        return Entry(
            source=label, target=f"{self._name}:{number}", outcome="imported", detail=detail
        )

    def _publish(self, alias: str, theirs: int) -> Entry:
        label = f"{self._model.name}@{alias}"
        if (number := self._numbers.get(theirs)) is None:
            detail = f"Its version {theirs} was not imported."
            return Entry(source=label, outcome="skipped", detail=detail)

        def entry(outcome: Outcome, detail: str = "") -> Entry:
            target = f"{self._name}:{number}"
            return Entry(source=label, target=target, outcome=outcome, detail=detail)

        here = self._client.model(self._name)
        if (serving := here.aliases.get(alias)) == number:
            return entry("present")
        if serving is not None:  # it may be there by a rollback, which nothing undoes silently
            cure = f"To move it, run `onnxgate publish {self._name}:{number} {alias}`."
            return entry("skipped", f"It serves version {serving} here. {cure}")
        if here.golden_revision is None:
            return entry("refused", "The gate needs golden cases. Run again with --goldens.")
        try:
            self._client.publish(self._name, number, alias_name(alias), expected_version=0)
        except Problem as problem:
            if not problem.reasons:
                return _failure(label, problem)
            detail = " ".join(reason.detail for reason in problem.reasons)
            return entry("waiting" if awaits_only_approval(problem.reasons) else "refused", detail)
        return entry("published")


def _mark(version: SourceVersion) -> tuple[str, str]:
    """The tag that says where a version came from. Versions with equal bytes add theirs to one."""
    created = datetime.fromtimestamp(version.creation_timestamp / 1000, UTC)
    return f"mlflow.version.{version.version}", created.isoformat(timespec="milliseconds")


def _annotations(thing: Described) -> tuple[ModelChanges, list[str]]:
    """The description and tags that can be stored here, and a note on each that cannot."""
    notes = []

    def fits(what: str, **changes: object) -> bool:
        try:
            validate(ModelChanges, changes, what)
        except Invalid as problem:
            notes.append(f"Left out: {problem.detail}")
            return False
        return True

    described = thing.description and fits("the description", description=thing.description)
    tags: dict[str, str | None] = {
        tag.key: tag.value for tag in thing.tags if fits("a tag", tags={tag.key: tag.value})
    }
    return ModelChanges(description=thing.description if described else None, tags=tags), notes


def _failure(source: str, problem: Problem) -> Entry:
    """An entry for what went wrong with one thing. What would go wrong with all ends the run."""
    if isinstance(problem, Unavailable) or problem.status == Unauthorized.status:
        raise problem
    return Entry(source=source, outcome="failed", detail=problem.detail)
