"""The list of models with its search, and one model's page."""

from flask import Response

from onnxgate.api.common.context import current_actor, current_registry
from onnxgate.domain.inspection.changes import Diff
from onnxgate.domain.models import ModelSearch
from onnxgate.domain.publishing import AliasMoveView
from onnxgate.domain.search import VersionSearch
from onnxgate.registry import overview
from onnxgate.registry.catalog import goldens, models, policies, versions
from onnxgate.registry.catalog.search import find_versions
from onnxgate.web.catalog.inspection import diff_if_readable
from onnxgate.web.common.auth import open_to_consumers
from onnxgate.web.common.pages import page_blueprint
from onnxgate.web.common.pictures.lineage import lineage
from onnxgate.web.common.pictures.plots import metric_trends, trends
from onnxgate.web.common.query import page_request, parse_query
from onnxgate.web.common.rendering import render

blueprint = page_blueprint("model")

_REVISIONS_SHOWN = 5


@blueprint.get("/")
@open_to_consumers
def index() -> Response:
    search = parse_query(ModelSearch)
    args = (current_registry(), current_actor())
    by_tag_or_digest = VersionSearch(q=search.q, **dict(page_request("versions")))
    return render(
        "catalog/models.html",
        models=models.list_models(*args, search),
        versions=find_versions(*args, by_tag_or_digest) if search.q.strip() else None,
        search=search,
    )


@blueprint.get("/models/<name>")
@open_to_consumers
def model(name: str) -> Response:
    args = (current_registry(), current_actor(), name)
    page = versions.list_versions(*args, page_request("cursor"))
    if current_actor().sees_only_published:
        return render("catalog/published.html", model=models.get_model(*args), versions=page)
    checks = overview.newest_checks(*args, [version.version for version in page.items])
    served_aliases = overview.served_aliases(*args)
    return render(
        "catalog/model.html",
        model=models.get_model(*args),
        served_aliases=served_aliases,
        diff=_diff_of_move(name, served_aliases[0].move) if served_aliases else None,
        versions=page,
        checks=checks,
        lineage=lineage([(version.version, version.parent) for version in page.items]),
        metric_plots=metric_trends(page.items[::-1], checks),
        plots=trends(page.items[::-1], checks),
        stages=overview.promotion_stages(*args),
        moves=overview.recent_moves(*args),
        policies=policies.list_revisions(*args, page_request("policies", _REVISIONS_SHOWN)),
        goldens=goldens.list_goldens(*args, page_request("goldens", _REVISIONS_SHOWN)),
    )


def _diff_of_move(name: str, move: AliasMoveView) -> Diff | None:
    if move.previous_version is None:
        return None
    return diff_if_readable(name, move.previous_version, move.version)
