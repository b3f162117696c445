"""One version's page, and its files."""

from flask import Response

from onnxgate.api.common.archives import Member, send_tar_gz
from onnxgate.api.common.context import current_actor, current_registry
from onnxgate.api.common.downloads import send_stored
from onnxgate.domain.evidence import EVIDENCE_FILE, SIGNATURE_FILE
from onnxgate.domain.paging import PageRequest
from onnxgate.domain.reports import ReportView
from onnxgate.domain.versions import VersionView
from onnxgate.registry import overview
from onnxgate.registry.catalog import models, reports, versions
from onnxgate.registry.jobs.explanations import newest_explanation
from onnxgate.registry.publishing import approvals, evidence, serving
from onnxgate.registry.publishing.usage import usage_of
from onnxgate.web.catalog.explanations import versions_to_explain_against
from onnxgate.web.catalog.inspection import metadata_if_readable
from onnxgate.web.common.auth import open_to_consumers
from onnxgate.web.common.pages import page_blueprint
from onnxgate.web.common.query import page_request
from onnxgate.web.common.rendering import render

blueprint = page_blueprint("version")


@blueprint.get("/models/<name>/versions/<ref>")
@open_to_consumers
def version(name: str, ref: str) -> Response:
    args = (current_registry(), current_actor(), name)
    found = versions.get_version(*args, ref)
    usage = usage_of(*args, found.version)
    if current_actor().sees_only_published:
        return render("catalog/published_version.html", version=found, usage=usage)
    shown = reports.list_reports(*args, found.version, page_request("reports", limit=1))
    newest, aliases = newest_report(found), models.get_model(*args).aliases
    return render(
        "catalog/version.html",
        version=found,
        newest=newest,
        report=next(iter(shown.items), None),
        has_earlier=shown.next_cursor is not None,
        version_overview=overview.version_overview(*args, found.version),
        decisions=approvals.list_approvals(*args, found.version, page_request("decisions")),
        aliases=aliases,
        usage=usage,
        explain_against=versions_to_explain_against(found, newest, aliases),
        explanation_job=newest_explanation(*args, found.version),
        metadata=metadata_if_readable(found),
    )


@blueprint.get("/models/<name>/versions/<int:number>/files/<path:path>")
@open_to_consumers
def file(name: str, number: int, path: str) -> Response:
    return send_stored(versions.find_file(current_registry(), current_actor(), name, number, path))


@blueprint.get("/models/<name>/versions/<int:number>/text/<path:path>")
@open_to_consumers
def text(name: str, number: int, path: str) -> Response:
    args = (current_registry(), current_actor(), name, number)
    stored = versions.find_file(*args, path)
    return render(
        "catalog/file.html",
        version=versions.get_version(*args),
        file=stored,
        text=versions.read_text(current_registry(), stored),
    )


@blueprint.get("/models/<name>/versions/<int:number>/signed.tar.gz")
@open_to_consumers
def signed(name: str, number: int) -> Response:
    """The folder that `onnxgate pull --evidence` writes."""
    registry, folder = current_registry(), f"{name}-{number}"
    found, files = serving.published_files(registry, current_actor(), name, number)
    texts = evidence.sign_evidence(registry, current_actor(), name, number)
    members: list[Member] = [
        (f"{folder}/{file.path}", file.size, serving.verified_blocks(registry, file))
        for file in files
    ]
    for path, content in ((EVIDENCE_FILE, texts.evidence), (SIGNATURE_FILE, texts.signature)):
        members.append((f"{folder}/{path}", len(content.encode()), [content.encode()]))
    return send_tar_gz(f"{folder}.tar.gz", members, found.created_at)


def newest_report(version: VersionView) -> ReportView | None:
    found = reports.list_reports(
        current_registry(), current_actor(), version.model, version.version, PageRequest(limit=1)
    )
    return next(iter(found.items), None)
