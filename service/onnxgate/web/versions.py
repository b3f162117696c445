"""One version, two side by side, and their files."""

from flask import Response, request

from onnxgate.api.context import current_actor, current_registry
from onnxgate.api.downloads import send_stored
from onnxgate.domain.base import LATEST
from onnxgate.domain.errors import Problem
from onnxgate.domain.inspection.changes import Diff
from onnxgate.domain.paging import PageRequest
from onnxgate.domain.reports import ReportView
from onnxgate.domain.versions import VersionView
from onnxgate.registry import overview
from onnxgate.registry.catalog import goldens, inspection, models, reports, versions
from onnxgate.registry.publishing import approvals
from onnxgate.web.shell import page_blueprint, paging, render
from onnxgate.web.visits import for_readers

blueprint = page_blueprint("version")

#: Pages that lead to a rollback must open even if the files, or an old version, are gone.
_UNREADABLE = (Problem, OSError)


@blueprint.get("/models/<name>/versions/<ref>")
@for_readers
def version(name: str, ref: str) -> Response:
    at = (current_registry(), current_actor(), name)
    found = versions.get_version(*at, ref)
    shown = reports.list_reports(*at, found.version, paging("reports", limit=1))
    return render(
        "version.html",
        version=found,
        newest=newest_report(found),
        report=next(iter(shown.items), None),
        has_earlier=shown.next_cursor is not None,
        around=overview.version_overview(*at, found.version),
        decisions=approvals.list_approvals(*at, found.version, paging("decisions")),
        aliases=models.get_model(*at).aliases,
        metadata=_metadata(found),
    )


@blueprint.get("/models/<name>/compare")
@for_readers
def compare(name: str) -> Response:
    at = (current_registry(), current_actor(), name)
    new = versions.get_version(*at, _asked("new") or LATEST)
    old = versions.get_version(*at, _asked("old") or new.parent or _predecessor(new))
    return render(
        "compare.html",
        old=old,
        new=new,
        checks=overview.newest_checks(*at, [old.version, new.version]),
        diff=inspection.diff(*at, old.version, new.version),
        aliases=models.get_model(*at).aliases,
    )


@blueprint.get("/models/<name>/versions/<int:number>/files/<path:path>")
@for_readers
def file(name: str, number: int, path: str) -> Response:
    return send_stored(versions.find_file(current_registry(), current_actor(), name, number, path))


@blueprint.get("/models/<name>/goldens/<revision>/goldens.zip")
@for_readers
def golden_file(name: str, revision: str) -> Response:
    _, stored = goldens.get_goldens(current_registry(), current_actor(), name, revision)
    return send_stored(stored, "application/zip")


def newest_report(version: VersionView) -> ReportView | None:
    found = reports.list_reports(
        current_registry(), current_actor(), version.model, version.version, PageRequest(limit=1)
    )
    return next(iter(found.items), None)


def difference(name: str, old: int, new: int) -> Diff | None:
    try:
        return inspection.diff(current_registry(), current_actor(), name, old, new)
    except _UNREADABLE:
        return None


def _metadata(version: VersionView) -> dict[str, str]:
    at = (current_registry(), current_actor(), version.model, version.version)
    try:
        return inspection.structure(*at).overview.metadata
    except _UNREADABLE:
        return {}


def _predecessor(version: VersionView) -> int:
    """The first version has none, and is compared with itself."""
    before = PageRequest(limit=1, cursor=str(version.version))
    page = versions.list_versions(current_registry(), current_actor(), version.model, before)
    return next(iter(page.items), version).version


def _asked(side: str) -> str:
    return request.args.get(side, "").strip()
