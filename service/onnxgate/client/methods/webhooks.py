"""The methods of `Client` for webhooks and check services."""

from collections.abc import Sequence

from onnxgate.client.connection import api_path
from onnxgate.client.methods.connection import ConnectionMethods
from onnxgate.domain.auth import ALL_MODELS
from onnxgate.domain.webhooks import (
    CheckServiceView,
    DeliveryView,
    NewCheckService,
    NewWebhook,
    WebhookView,
)


class WebhooksMethods(ConnectionMethods):
    def add_webhook(
        self, name: str, url: str, *, events: Sequence[str] = (), models: str = ALL_MODELS
    ) -> NewWebhook:
        """Register a webhook. The result has its signing `secret`, which is not shown again.

        `events` are kinds such as `"alias.published"`, or families such as `"alias"`. By default it
        gets all events. `models` is a pattern of model names, such as `"ocr_*"`.
        """
        body = {"name": name, "url": url, "events": list(events), "models": models}
        return self._connection.call(NewWebhook, "POST", api_path("webhooks"), json=body)

    def webhooks(self) -> list[WebhookView]:
        """List the webhooks, without their secrets."""
        return self._connection.get_list(WebhookView, api_path("webhooks"))

    def remove_webhook(self, name: str) -> WebhookView:
        """Remove a webhook. Its pending deliveries are not sent."""
        return self._connection.call(WebhookView, "DELETE", api_path("webhooks", name))

    def webhook_deliveries(
        self, name: str, *, state: str | None = None, limit: int | None = None
    ) -> list[DeliveryView]:
        """List a webhook's deliveries, newest first.

        `state` is `"pending"`, `"delivered"` or `"failed"`.
        """
        path = api_path("webhooks", name, "deliveries")
        return self._connection.get_list(DeliveryView, path, limit, state=state)

    def replay_delivery(self, name: str, delivery: int) -> DeliveryView:
        """Send the message of a webhook's delivery again, and return the new delivery."""
        path = api_path("webhooks", name, "deliveries", delivery, "replay")
        return self._connection.call(DeliveryView, "POST", path)

    def add_check_service(
        self, name: str, url: str, *, models: str = ALL_MODELS
    ) -> NewCheckService:
        """Register a service that policies can use as a check.

        `models` is a pattern of model names. The result has the signing `secret`, which is not
        shown again.
        """
        body = {"name": name, "url": url, "models": models}
        return self._connection.call(NewCheckService, "POST", api_path("check-services"), json=body)

    def check_services(self) -> list[CheckServiceView]:
        """List the check services, without their secrets."""
        return self._connection.get_list(CheckServiceView, api_path("check-services"))

    def remove_check_service(self, name: str) -> CheckServiceView:
        """Remove a check service. Checks that use it report an error from then on."""
        return self._connection.call(CheckServiceView, "DELETE", api_path("check-services", name))

    def check_service_deliveries(
        self, name: str, *, state: str | None = None, limit: int | None = None
    ) -> list[DeliveryView]:
        """List the requests to a check service, as `webhook_deliveries` does for a webhook."""
        path = api_path("check-services", name, "deliveries")
        return self._connection.get_list(DeliveryView, path, limit, state=state)
