"""The gate's reports on a version."""

from apiflask import APIBlueprint

from onnxgate.api.common.context import allow, current_actor, current_registry
from onnxgate.api.common.paths import VERSION
from onnxgate.domain.paging import Page, PageRequest
from onnxgate.domain.reports import ReportView
from onnxgate.registry.catalog import reports

blueprint = APIBlueprint("reports", __name__, tag="Versions")


@blueprint.get(f"{VERSION}/report")
@blueprint.output(ReportView)
@allow("reader")
def get_report(model: str, ref: str) -> ReportView:
    """Read the newest report."""
    return reports.get_report(current_registry(), current_actor(), model, ref)


@blueprint.get(f"{VERSION}/reports")
@blueprint.input(PageRequest, location="query", arg_name="page")
@blueprint.output(Page[ReportView])
@allow("reader")
def list_reports(model: str, ref: str, page: PageRequest) -> Page[ReportView]:
    """List a version's reports, newest first."""
    return reports.list_reports(current_registry(), current_actor(), model, ref, page)
