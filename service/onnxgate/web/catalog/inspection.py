"""Two versions side by side, and a version's graph."""

import re
from urllib.parse import quote

from flask import Response, request

from onnxgate.api.common.context import current_actor, current_registry
from onnxgate.api.common.downloads import send_stored
from onnxgate.domain.artifacts import OUTLINE
from onnxgate.domain.base import LATEST
from onnxgate.domain.errors import NotFound, Problem
from onnxgate.domain.files import GRAPH_FILE
from onnxgate.domain.inspection.changes import Diff
from onnxgate.domain.models import ModelView
from onnxgate.domain.paging import PageRequest
from onnxgate.domain.parts import choose_graph, graph_names
from onnxgate.domain.versions import VersionView
from onnxgate.registry import overview
from onnxgate.registry.catalog import inspection, models, versions
from onnxgate.web.common.auth import authenticated
from onnxgate.web.common.deleted import is_deleted
from onnxgate.web.common.netron import viewer_page
from onnxgate.web.common.pages import page_blueprint
from onnxgate.web.common.rendering import render

blueprint = page_blueprint("inspection")

#: Pages that lead to a rollback must open even if the files, or an old version, are gone.
_UNREADABLE = (Problem, OSError)


@blueprint.get("/models/<name>/compare")
@authenticated
def compare(name: str) -> Response:
    args = (current_registry(), current_actor(), name)
    model = models.get_model(*args)
    try:
        new = versions.get_version(*args, _ref_in_query("new", model) or LATEST)
        old = versions.get_version(*args, _ref_in_query("old", model) or _earlier_version(new))
    except NotFound as problem:
        page = "catalog/compare_not_found.html"
        return render(page, problem.status, model=model, problem=problem)
    return render(
        "catalog/compare.html",
        old=old,
        new=new,
        checks=overview.newest_checks(*args, [old.version, new.version]),
        diff=inspection.diff(*args, old.version, new.version),
        aliases=model.aliases,
    )


@blueprint.get("/models/<name>/versions/<ref>/graph")
@authenticated
def graph(name: str, ref: str) -> Response:
    version = versions.get_version(current_registry(), current_actor(), name, ref)
    names = graph_names(version.graphs)
    shown = choose_graph(names, request.args.get("graph") or names[0])
    return render("catalog/graph.html", version=version, graph=shown if version.graphs else None)


@blueprint.get("/netron/")
@authenticated
def viewer() -> Response:
    """Netron looks for its code beside its page. With one page for all, browsers fetch it once."""
    name, ref = request.args["model"], request.args["version"]
    version = versions.get_version(current_registry(), current_actor(), name, ref)
    graph = f"{quote(request.args['graph'], safe='')}/" if "graph" in request.args else ""
    return viewer_page(f"outlines/{quote(version.model)}/{version.version}/{graph}{GRAPH_FILE}")


@blueprint.get(f"/netron/outlines/<name>/<int:number>/{GRAPH_FILE}")
@blueprint.get(f"/netron/outlines/<name>/<int:number>/<graph>/{GRAPH_FILE}")
@authenticated
def outline(name: str, number: int, graph: str | None = None) -> Response:
    stored = versions.find_artifact(
        current_registry(), current_actor(), name, number, OUTLINE, graph
    )
    response = send_stored(stored)
    response.headers["Content-Encoding"] = "gzip"
    return response


def diff_if_readable(name: str, old: int, new: int) -> Diff | None:
    try:
        return inspection.diff(current_registry(), current_actor(), name, old, new)
    except _UNREADABLE:
        return None


def metadata_if_readable(version: VersionView) -> dict[str, str]:
    args = (current_registry(), current_actor(), version.model, version.version)
    try:
        return inspection.structure(*args).overview.metadata
    except _UNREADABLE:
        return {}


def _earlier_version(version: VersionView) -> int:
    """Its parent, or else the one before it. The first version is compared with itself."""
    if version.parent and not is_deleted(version.model, version.parent):
        return version.parent
    before = PageRequest(limit=1, cursor=str(version.version))
    page = versions.list_versions(current_registry(), current_actor(), version.model, before)
    return next(iter(page.items), version).version


def _ref_in_query(side: str, model: ModelView) -> str:
    """Pages write a version as `v2`, so that is accepted too, unless an alias has this name."""
    text = request.args.get(side, "").strip()
    return text if text in model.aliases else re.sub(r"^[vV](?=[0-9]+$)", "", text)
