"""Webhooks and check services."""

from collections.abc import Sequence

from onnxgate.client.connection import path
from onnxgate.client.publishing import PublishingCalls
from onnxgate.domain.auth import ALL_MODELS
from onnxgate.domain.webhooks import (
    CheckServiceView,
    DeliveryView,
    NewCheckService,
    NewWebhook,
    WebhookView,
)


class HookCalls(PublishingCalls):
    def add_webhook(
        self, name: str, url: str, *, events: Sequence[str] = (), models: str = ALL_MODELS
    ) -> NewWebhook:
        order = {"name": name, "url": url, "events": list(events), "models": models}
        return self._call(NewWebhook, "POST", path("webhooks"), json=order)

    def webhooks(self) -> list[WebhookView]:
        return self._list(WebhookView, path("webhooks"))

    def remove_webhook(self, name: str) -> WebhookView:
        return self._call(WebhookView, "DELETE", path("webhooks", name))

    def webhook_deliveries(
        self, name: str, *, state: str | None = None, limit: int | None = None
    ) -> list[DeliveryView]:
        return self._list(DeliveryView, path("webhooks", name, "deliveries"), limit, state=state)

    def replay_delivery(self, name: str, delivery: int) -> DeliveryView:
        url = path("webhooks", name, "deliveries", delivery, "replay")
        return self._call(DeliveryView, "POST", url)

    def add_check_service(
        self, name: str, url: str, *, models: str = ALL_MODELS
    ) -> NewCheckService:
        order = {"name": name, "url": url, "models": models}
        return self._call(NewCheckService, "POST", path("check-services"), json=order)

    def check_services(self) -> list[CheckServiceView]:
        return self._list(CheckServiceView, path("check-services"))

    def remove_check_service(self, name: str) -> CheckServiceView:
        return self._call(CheckServiceView, "DELETE", path("check-services", name))

    def check_service_deliveries(
        self, name: str, *, state: str | None = None, limit: int | None = None
    ) -> list[DeliveryView]:
        url = path("check-services", name, "deliveries")
        return self._list(DeliveryView, url, limit, state=state)
