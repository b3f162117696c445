"""Manage webhooks and check services."""

from enum import StrEnum
from typing import TYPE_CHECKING, Annotated

import typer

from onnxgate.cli import options
from onnxgate.cli.output import columns
from onnxgate.cli.output.console import print_list, print_result, print_stderr

if TYPE_CHECKING:
    from onnxgate.domain.webhooks import NewCheckService


class StateChoice(StrEnum):
    pending = "pending"
    delivered = "delivered"
    failed = "failed"


Name = Annotated[str, typer.Argument(metavar="NAME")]
Url = Annotated[str, typer.Argument(metavar="URL")]
Models = Annotated[str, typer.Option(metavar="PATTERN", help="The models that it applies to.")]
State = Annotated[StateChoice | None, typer.Option(help="Show only those in this state.")]
Events = Annotated[
    list[str] | None,
    typer.Option(
        "--event",
        metavar="KIND",
        help="Such as alias.published, or alias. Repeatable. [default: all]",
    ),
]


def add_webhook(
    name: Name, url: Url, events: Events = None, models: Models = "*", as_json: options.Json = False
) -> None:
    """Register a webhook, and print its signing secret once."""
    with options.open_client() as client:
        _print_secret(client.add_webhook(name, url, events=events or (), models=models), as_json)


def list_webhooks(as_json: options.Json = False) -> None:
    """List webhooks, without their secrets."""
    with options.open_client() as client:
        print_list(client.webhooks(), columns.WEBHOOKS, as_json)


def remove_webhook(name: Name, as_json: options.Json = False) -> None:
    """Remove a webhook. Its pending deliveries are not sent."""
    with options.open_client() as client:
        print_result(client.remove_webhook(name), f"Removed the webhook `{name}`.", as_json)


def webhook_deliveries(
    name: Name, state: State = None, limit: options.Limit = 50, as_json: options.Json = False
) -> None:
    """Show a webhook's delivery log, newest first."""
    with options.open_client() as client:
        deliveries = client.webhook_deliveries(name, state=state, limit=limit)
    print_list(deliveries, columns.DELIVERIES, as_json)


def replay_delivery(
    name: Name,
    delivery: Annotated[int, typer.Argument(metavar="DELIVERY", help="Its id in the log.")],
    as_json: options.Json = False,
) -> None:
    """Send a delivery's message replayed."""
    with options.open_client() as client:
        replayed = client.replay_delivery(name, delivery)
    print_result(replayed, f"Queued as delivery {replayed.id}.", as_json)


def add_check_service(
    name: Name, url: Url, models: Models = "*", as_json: options.Json = False
) -> None:
    """Register a check service, and print its signing secret once."""
    with options.open_client() as client:
        _print_secret(client.add_check_service(name, url, models=models), as_json)


def list_check_services(as_json: options.Json = False) -> None:
    """List check services, without their secrets."""
    with options.open_client() as client:
        print_list(client.check_services(), columns.CHECK_SERVICES, as_json)


def remove_check_service(name: Name, as_json: options.Json = False) -> None:
    """Remove a check service. Checks that use it report an error from now on."""
    with options.open_client() as client:
        print_result(
            client.remove_check_service(name), f"Removed the check service `{name}`.", as_json
        )


def check_service_deliveries(
    name: Name, state: State = None, limit: options.Limit = 50, as_json: options.Json = False
) -> None:
    """Show the log of requests to a check service, newest first."""
    with options.open_client() as client:
        deliveries = client.check_service_deliveries(name, state=state, limit=limit)
    print_list(deliveries, columns.DELIVERIES, as_json)


def _print_secret(created: "NewCheckService", as_json: bool) -> None:
    print_result(created, created.secret, as_json)
    print_stderr(
        f"That secret verifies the requests to `{created.name}`. It is not shown replayed."
    )
