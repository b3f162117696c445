"""Models and versions as MLflow's clients read them."""

from collections.abc import Mapping, Sequence
from datetime import datetime

from flask import request

from onnxgate.api.common.context import current_registry
from onnxgate.api.mlflow.search import Entity
from onnxgate.domain.formats.mlflow import RUN_TAG, STAGES
from onnxgate.registry.publishing.serving import PublishedModel, PublishedVersion


def artifacts_root() -> str:
    """Absolute, so that clients don't look for the files on their tracking server."""
    base = current_registry().settings.public_url or request.url_root
    return f"{base.rstrip('/')}/api/2.0/mlflow-artifacts/artifacts"


def version_entity(version: PublishedVersion, root: str) -> Entity:
    stages = (stage for stage, alias in STAGES.items() if alias in version.aliases)
    return {
        "name": version.model,
        "version": str(version.number),
        "creation_timestamp": _milliseconds(version.created_at),
        "last_updated_timestamp": _milliseconds(version.created_at),
        "user_id": version.author,
        "current_stage": next(stages, "None"),
        "status": "READY",
        "description": version.description,
        "source": f"{root}/{version.model}/{version.number}",
        "run_id": version.tags.get(RUN_TAG, ""),
        "tags": _tags(version.tags),
        "aliases": version.aliases,
    }


def model_entity(model: PublishedModel, root: str) -> Entity:
    return {
        "name": model.name,
        "creation_timestamp": _milliseconds(model.created_at),
        "last_updated_timestamp": _milliseconds(model.updated_at),
        "description": model.description,
        "latest_versions": [version_entity(version, root) for version in latest_versions(model)],
        "tags": _tags(model.tags),
        "aliases": [{"alias": a, "version": str(n)} for a, n in sorted(model.aliases.items())],
    }


def latest_versions(model: PublishedModel, stages: Sequence[str] = ()) -> list[PublishedVersion]:
    """A stage is the alias of its name in lower case. The stage `None` is the version `latest`."""
    wanted = {stage.lower() for stage in stages} or {"none", *STAGES.values()}
    return [
        version
        for version in model.versions
        if wanted.intersection(version.aliases)
        or ("none" in wanted and version.number == model.latest)
    ]


def _tags(tags: Mapping[str, str]) -> list[dict[str, str]]:
    return [{"key": key, "value": value} for key, value in tags.items()]


def _milliseconds(moment: datetime) -> int:
    return round(moment.timestamp() * 1000)
