"""Read and search models and versions, and set aliases."""

from collections.abc import Mapping, Sequence
from typing import Annotated, TypeVar

from flask import Blueprint, request
from pydantic import Field

from onnxgate.api.common.context import allow, current_actor, current_registry
from onnxgate.api.mlflow import entities, search
from onnxgate.api.mlflow.search import Clause, Entity
from onnxgate.domain.base import LATEST, Label, Name, Record, Text, VersionNumber, alias_name
from onnxgate.domain.documents.validation import validate
from onnxgate.domain.publishing import PublishRequest
from onnxgate.registry.publishing import publications, serving

CallT = TypeVar("CallT", bound=Record)

blueprint = Blueprint("models", __name__, url_prefix="/mlflow")

_TIMES = {
    "creation_timestamp": "creation_timestamp",
    "last_updated_timestamp": "last_updated_timestamp",
    "timestamp": "last_updated_timestamp",
}
_MODEL_FIELDS = {"name": "name"}
_VERSION_FIELDS = _MODEL_FIELDS | {
    "version_number": "version",
    "run_id": "run_id",
    "source_path": "source",
}


class ModelCall(Record):
    name: Name
    stages: list[Label] = []


class VersionCall(ModelCall):
    version: VersionNumber


class AliasCall(ModelCall):
    alias: Name


class PublishCall(VersionCall, AliasCall):
    pass


class SearchCall(Record):
    filter: Text = ""
    max_results: Annotated[int, Field(ge=1)] = 1000
    order_by: list[Label] = []
    page_token: Annotated[str, Field(pattern="^[0-9]{0,9}$")] = ""


@blueprint.get("/registered-models/get")
@allow("consumer")
def get_model() -> Entity:
    model = serving.published_model(current_registry(), current_actor(), _read_call(ModelCall).name)
    return {"registered_model": entities.model_entity(model, entities.artifacts_root())}


@blueprint.route("/registered-models/get-latest-versions", methods=["GET", "POST"])
@allow("consumer")
def get_latest_versions() -> Entity:
    call, root = _read_call(ModelCall), entities.artifacts_root()
    model = serving.published_model(current_registry(), current_actor(), call.name)
    latest = entities.latest_versions(model, call.stages)
    return {"model_versions": [entities.version_entity(version, root) for version in latest]}


@blueprint.get("/model-versions/get")
@allow("consumer")
def get_version() -> Entity:
    call = _read_call(VersionCall)
    return {"model_version": _version(call.name, call.version)}


@blueprint.get("/model-versions/get-download-uri")
@allow("consumer")
def get_download_uri() -> Entity:
    call = _read_call(VersionCall)
    return {"artifact_uri": _version(call.name, call.version)["source"]}


@blueprint.get("/registered-models/alias")
@allow("consumer")
def resolve_alias() -> Entity:
    call = _read_call(AliasCall)
    ref = LATEST if call.alias == LATEST else alias_name(call.alias)
    return {"model_version": _version(call.name, ref)}


@blueprint.post("/registered-models/alias")
@allow("writer")
def set_alias() -> Entity:
    call = _read_call(PublishCall)
    body = PublishRequest(version=call.version)
    publications.publish(current_registry(), current_actor(), call.name, call.alias, body)
    return {}


@blueprint.get("/registered-models/search")
@allow("consumer")
def search_models() -> Entity:
    call, root = _read_call(SearchCall), entities.artifacts_root()
    clauses = search.parse_filter(call.filter, _MODEL_FIELDS)
    models = serving.published_models(
        current_registry(), current_actor(), search.only_name(clauses)
    )
    found = [entities.model_entity(model, root) for model in models if model.versions]
    return _page("registered_models", found, clauses, call, _MODEL_FIELDS, ["name"])


@blueprint.get("/model-versions/search")
@allow("consumer")
def search_versions() -> Entity:
    call, root = _read_call(SearchCall), entities.artifacts_root()
    clauses = search.parse_filter(call.filter, _VERSION_FIELDS)
    models = serving.published_models(
        current_registry(), current_actor(), search.only_name(clauses)
    )
    found = [entities.version_entity(v, root) for model in models for v in model.versions]
    default_order = ["timestamp DESC", "name", "version_number DESC"]
    return _page("model_versions", found, clauses, call, _VERSION_FIELDS, default_order)


def _read_call(kind: type[CallT]) -> CallT:
    if request.method == "POST":
        return validate(kind, request.get_json(), "the request")
    repeated = {key: request.args.getlist(key) for key in ("order_by", "stages")}
    return validate(kind, request.args.to_dict() | repeated, "the request")


def _version(name: str, ref: int | str) -> Entity:
    version = serving.published_version(current_registry(), current_actor(), name, ref)
    return entities.version_entity(version, entities.artifacts_root())


def _page(
    key: str,
    candidates: Sequence[Entity],
    clauses: Sequence[Clause],
    call: SearchCall,
    fields: Mapping[str, str],
    default_order: Sequence[str],
) -> Entity:
    found = [entity for entity in candidates if all(clause.matches(entity) for clause in clauses)]
    search.sort(found, [*call.order_by, *default_order], {**fields, **_TIMES})
    start = int(call.page_token or 0)
    stop = start + call.max_results
    more = {"next_page_token": str(stop)} if stop < len(found) else {}
    return {key: found[start:stop], **more}
