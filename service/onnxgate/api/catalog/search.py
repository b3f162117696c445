"""Search for versions across models."""

from typing import Any

from apiflask import APIBlueprint
from flask import request
from pydantic import field_validator

from onnxgate.api.common.context import allow, current_actor, current_registry
from onnxgate.domain.paging import Page
from onnxgate.domain.search import VersionSearch
from onnxgate.domain.versions import VersionView
from onnxgate.registry.catalog import search

blueprint = APIBlueprint("search", __name__, tag="Versions")


class VersionQuery(VersionSearch):
    @field_validator("tag", mode="before")
    @classmethod
    def _every_tag(cls, _first: Any) -> list[str]:
        return request.args.getlist("tag")  # APIFlask passes on only the first


@blueprint.get("/versions")
@blueprint.input(VersionQuery, location="query", arg_name="query")
@blueprint.output(Page[VersionView])
@allow("consumer")
def find_versions(query: VersionQuery) -> Page[VersionView]:
    """Find versions of any model by digest and tag."""
    return search.find_versions(current_registry(), current_actor(), query)
