"""The list of models, one model's history, and an alias's."""

from flask import Response

from onnxgate.api.context import current_actor, current_registry
from onnxgate.domain.inspection.changes import Diff
from onnxgate.domain.models import ModelSearch
from onnxgate.domain.publishing import AliasMoveView
from onnxgate.registry import overview
from onnxgate.registry.catalog import goldens, models, policies, versions
from onnxgate.registry.publishing import aliases
from onnxgate.web.pictures.lineage import lineage
from onnxgate.web.pictures.plots import trends
from onnxgate.web.shell import from_query, page_blueprint, paging, render
from onnxgate.web.versions import difference
from onnxgate.web.visits import for_readers

blueprint = page_blueprint("model")

_REVISIONS_SHOWN = 5


@blueprint.get("/")
@for_readers
def index() -> Response:
    search = from_query(ModelSearch)
    found = models.list_models(current_registry(), current_actor(), search)
    return render("models.html", models=found, search=search)


@blueprint.get("/models/<name>")
@for_readers
def model(name: str) -> Response:
    at = (current_registry(), current_actor(), name)
    page = versions.list_versions(*at, paging("cursor"))
    checks = overview.newest_checks(*at, [version.version for version in page.items])
    servings = overview.served_aliases(*at)
    return render(
        "model.html",
        model=models.get_model(*at),
        servings=servings,
        change=_brought_by(name, servings[0].move) if servings else None,
        versions=page,
        checks=checks,
        lineage=lineage([(version.version, version.parent) for version in page.items]),
        plots=trends(page.items[::-1], checks),
        moves=overview.recent_moves(*at),
        policies=policies.list_revisions(*at, paging("policies", _REVISIONS_SHOWN)),
        goldens=goldens.list_goldens(*at, paging("goldens", _REVISIONS_SHOWN)),
    )


@blueprint.get("/models/<name>/aliases/<alias>")
@for_readers
def history(name: str, alias: str) -> Response:
    at = (current_registry(), current_actor(), name)
    moves = aliases.alias_history(*at, alias, paging("cursor"))
    return render("alias.html", alias=alias, moves=moves, version=versions.get_version(*at, alias))


def _brought_by(name: str, move: AliasMoveView) -> Diff | None:
    if move.previous_version is None:
        return None
    return difference(name, move.previous_version, move.version)
