"""Search, read and describe models."""

from apiflask import APIBlueprint

from onnxgate.api.common.context import allow, current_actor, current_registry
from onnxgate.domain.models import ModelChanges, ModelSearch, ModelView
from onnxgate.domain.paging import Page
from onnxgate.registry.catalog import models

blueprint = APIBlueprint("models", __name__, tag="Models")


@blueprint.get("/models")
@blueprint.input(ModelSearch, location="query", arg_name="search")
@blueprint.output(Page[ModelView])
@allow("consumer")
def list_models(search: ModelSearch) -> Page[ModelView]:
    """Search the models, sorted by name."""
    return models.list_models(current_registry(), current_actor(), search)


@blueprint.get("/models/<model>")
@blueprint.output(ModelView)
@allow("consumer")
def get_model(model: str) -> ModelView:
    """Read a model."""
    return models.get_model(current_registry(), current_actor(), model)


@blueprint.patch("/models/<model>")
@blueprint.input(ModelChanges, arg_name="changes")
@blueprint.output(ModelView)
@allow("writer")
def update_model(model: str, changes: ModelChanges) -> ModelView:
    """Describe and tag a model."""
    return models.update_model(current_registry(), current_actor(), model, changes)
