"""Webhooks and check services."""

from apiflask import APIBlueprint
from flask import Response, request

from onnxgate.api.common.context import allow, current_actor, current_registry
from onnxgate.api.common.downloads import send_stored
from onnxgate.api.common.openapi import gives_file
from onnxgate.domain.custom_checks import Answer
from onnxgate.domain.paging import Page, PageRequest
from onnxgate.domain.reports import CheckResult
from onnxgate.domain.webhooks import (
    CheckServiceRequest,
    CheckServiceView,
    DeliverySearch,
    DeliveryView,
    NewCheckService,
    NewWebhook,
    WebhookRequest,
    WebhookView,
)
from onnxgate.registry.webhooks import check_services, destinations

blueprint = APIBlueprint("webhooks", __name__, tag="Hooks")


@blueprint.post("/webhooks")
@blueprint.input(WebhookRequest, arg_name="body")
@blueprint.output(NewWebhook, status_code=201)
@allow("admin")
def add_webhook(body: WebhookRequest) -> NewWebhook:
    """Register a URL to be notified of events."""
    return destinations.register(current_registry(), current_actor(), "webhook", body, NewWebhook)


@blueprint.get("/webhooks")
@blueprint.input(PageRequest, location="query", arg_name="page")
@blueprint.output(Page[WebhookView])
@allow("admin")
def list_webhooks(page: PageRequest) -> Page[WebhookView]:
    """List webhooks, without their secrets."""
    registry, actor = current_registry(), current_actor()
    return destinations.list_destinations(registry, actor, "webhook", page, WebhookView)


@blueprint.delete("/webhooks/<name>")
@blueprint.output(WebhookView)
@allow("admin")
def remove_webhook(name: str) -> WebhookView:
    """Remove a webhook. Its pending deliveries are not sent."""
    return destinations.remove(current_registry(), current_actor(), "webhook", name, WebhookView)


@blueprint.get("/webhooks/<name>/deliveries")
@blueprint.input(DeliverySearch, location="query", arg_name="search")
@blueprint.output(Page[DeliveryView])
@allow("admin")
def list_webhook_deliveries(name: str, search: DeliverySearch) -> Page[DeliveryView]:
    """Read a webhook's delivery log, newest first."""
    registry, actor = current_registry(), current_actor()
    return destinations.list_deliveries(registry, actor, "webhook", name, search)


@blueprint.post("/webhooks/<name>/deliveries/<delivery>/replay")
@blueprint.output(DeliveryView, status_code=201)
@allow("admin")
def replay_delivery(name: str, delivery: str) -> DeliveryView:
    """Send a delivery's message again."""
    return destinations.replay(current_registry(), current_actor(), name, delivery)


@blueprint.post("/check-services")
@blueprint.input(CheckServiceRequest, arg_name="body")
@blueprint.output(NewCheckService, status_code=201)
@allow("admin")
def add_check_service(body: CheckServiceRequest) -> NewCheckService:
    """Register a service that policies can name as an `http` hook."""
    registry, actor = current_registry(), current_actor()
    return destinations.register(registry, actor, "check service", body, NewCheckService)


@blueprint.get("/check-services")
@blueprint.input(PageRequest, location="query", arg_name="page")
@blueprint.output(Page[CheckServiceView])
@allow("admin")
def list_check_services(page: PageRequest) -> Page[CheckServiceView]:
    """List check services, without their secrets."""
    registry, actor = current_registry(), current_actor()
    return destinations.list_destinations(registry, actor, "check service", page, CheckServiceView)


@blueprint.delete("/check-services/<name>")
@blueprint.output(CheckServiceView)
@allow("admin")
def remove_check_service(name: str) -> CheckServiceView:
    """Remove a check service. Hooks that name it report `error` from now on."""
    registry, actor = current_registry(), current_actor()
    return destinations.remove(registry, actor, "check service", name, CheckServiceView)


@blueprint.get("/check-services/<name>/deliveries")
@blueprint.input(DeliverySearch, location="query", arg_name="search")
@blueprint.output(Page[DeliveryView])
@allow("admin")
def list_check_service_deliveries(name: str, search: DeliverySearch) -> Page[DeliveryView]:
    """Read the log of requests to a check service, newest first."""
    registry, actor = current_registry(), current_actor()
    return destinations.list_deliveries(registry, actor, "check service", name, search)


@blueprint.get("/inquiries/<inquiry>/files/<path:path>")
@blueprint.doc(responses=gives_file())
@allow("anyone")
def download_for_check_service(inquiry: str, path: str) -> Response:
    """For a check service, with its request's token: download a file of the version."""
    return send_stored(check_services.find_file(current_registry(), inquiry, _bearer_token(), path))


@blueprint.post("/inquiries/<inquiry>/result")
@blueprint.input(Answer, arg_name="answer")
@blueprint.output(CheckResult)
@allow("anyone")
def record_answer(inquiry: str, answer: Answer) -> CheckResult:
    """For a check service, with its request's token: submit the result, once."""
    return check_services.record_answer(current_registry(), inquiry, _bearer_token(), answer)


def _bearer_token() -> str:
    credentials = request.authorization
    return (credentials.token or "") if credentials and credentials.type == "bearer" else ""
