"""Webhooks and check services."""

from collections.abc import Callable
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated, Any

import typer

from onnxgate.cli import options
from onnxgate.cli.output import answer, complain, listing

if TYPE_CHECKING:
    from onnxgate.domain.webhooks import DeliveryView, NewCheckService

commands = typer.Typer()
webhook = typer.Typer(help="Tell other systems of events.", no_args_is_help=True)
service = typer.Typer(help="Register services that policies use as checks.", no_args_is_help=True)
commands.add_typer(webhook, name="webhook")
commands.add_typer(service, name="check-service")


class StateChoice(StrEnum):
    pending = "pending"
    delivered = "delivered"
    failed = "failed"


Name = Annotated[str, typer.Argument(metavar="NAME")]
Url = Annotated[str, typer.Argument(metavar="URL")]
Models = Annotated[str, typer.Option(metavar="PATTERN", help="The models that it hears of.")]
State = Annotated[StateChoice | None, typer.Option(help="Show only these.")]
Events = Annotated[
    list[str] | None,
    typer.Option(
        "--event", metavar="KIND", help="Such as alias.published, or alias. Repeatable. [all]"
    ),
]

_COLUMNS: dict[str, Callable[[Any], object]] = {
    "Name": lambda each: each.name,
    "URL": lambda each: each.url,
    "Models": lambda each: each.models,
}


@webhook.command("add")
def add_webhook(
    name: Name, url: Url, events: Events = None, models: Models = "*", as_json: options.Json = False
) -> None:
    """Register a webhook, and print its signing secret once."""
    with options.connected() as client:
        _tell_secret(client.add_webhook(name, url, events=events or (), models=models), as_json)


@webhook.command("list")
def list_webhooks(as_json: options.Json = False) -> None:
    """List webhooks, without their secrets."""
    with options.connected() as client:
        columns = _COLUMNS | {"Events": lambda each: ", ".join(each.events) or "all"}
        listing(client.webhooks(), columns, as_json)


@webhook.command("remove")
def remove_webhook(name: Name, as_json: options.Json = False) -> None:
    """Remove a webhook. Its pending deliveries are not sent."""
    with options.connected() as client:
        answer(client.remove_webhook(name), f"Removed the webhook `{name}`.", as_json)


@webhook.command("deliveries")
def webhook_deliveries(
    name: Name, state: State = None, limit: options.Limit = 50, as_json: options.Json = False
) -> None:
    """Show a webhook's delivery log, newest first."""
    with options.connected() as client:
        _show_log(client.webhook_deliveries(name, state=state, limit=limit), as_json)


@webhook.command()
def replay(
    name: Name,
    delivery: Annotated[int, typer.Argument(metavar="DELIVERY", help="Its id in the log.")],
    as_json: options.Json = False,
) -> None:
    """Send a delivery's message again."""
    with options.connected() as client:
        again = client.replay_delivery(name, delivery)
    answer(again, f"Queued as delivery {again.id}.", as_json)


@service.command("add")
def add_service(name: Name, url: Url, models: Models = "*", as_json: options.Json = False) -> None:
    """Register a check service, and print its signing secret once."""
    with options.connected() as client:
        _tell_secret(client.add_check_service(name, url, models=models), as_json)


@service.command("list")
def list_services(as_json: options.Json = False) -> None:
    """List check services, without their secrets."""
    with options.connected() as client:
        listing(client.check_services(), _COLUMNS, as_json)


@service.command("remove")
def remove_service(name: Name, as_json: options.Json = False) -> None:
    """Remove a check service. Hooks that name it report an error from now on."""
    with options.connected() as client:
        answer(client.remove_check_service(name), f"Removed the check service `{name}`.", as_json)


@service.command("deliveries")
def service_deliveries(
    name: Name, state: State = None, limit: options.Limit = 50, as_json: options.Json = False
) -> None:
    """Show the log of requests to a check service, newest first."""
    with options.connected() as client:
        _show_log(client.check_service_deliveries(name, state=state, limit=limit), as_json)


def _tell_secret(made: "NewCheckService", as_json: bool) -> None:
    answer(made, made.secret, as_json)
    complain(f"That secret verifies the requests to `{made.name}`. It is not shown again.")


def _show_log(deliveries: "list[DeliveryView]", as_json: bool) -> None:
    listing(
        deliveries,
        {
            "Id": lambda each: each.id,
            "Made": lambda each: each.created_at,
            "Type": lambda each: each.type,
            "State": lambda each: each.state,
            "Tries": lambda each: len(each.tries),
            "Next try": lambda each: each.next_try_at,
            "Last error": lambda each: each.tries[-1].error if each.tries else None,
        },
        as_json,
    )
