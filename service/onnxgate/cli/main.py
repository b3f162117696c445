"""The `onnxgate` command, and the table of its subcommands."""

import sys
import warnings
from collections.abc import Callable
from typing import Annotated

import typer
from typer.core import TyperGroup

from onnxgate import __version__
from onnxgate.cli import auth, events, evidence, maintenance, publishing, servers, webhooks
from onnxgate.cli.catalog import goldens, inspection, models, policies, reports, versions
from onnxgate.cli.exit_status import ExitStatus, problem_exit_status
from onnxgate.cli.failures import expected_problem
from onnxgate.cli.jobs import checks, explanation, lifecycle, mlflow_import, queries, submissions
from onnxgate.cli.output.console import print_stderr
from onnxgate.cli.output.problems import print_problem, print_problem_json
from onnxgate.domain.errors import Problem

Command = Callable[..., None]


def _group(summary: str, commands: dict[str, Command]) -> typer.Typer:
    group = typer.Typer(help=summary, no_args_is_help=True)
    for name, command in commands.items():
        group.command(name)(command)
    return group


#: In the order of `onnxgate --help`.
COMMANDS: dict[str, Command | typer.Typer] = {
    "push": submissions.push,
    "pull": versions.pull,
    "edit": submissions.edit,
    "check": checks.check,
    "report": reports.report,
    "goldens": _group(
        "Add, list, download and re-record golden cases.",
        {
            "add": submissions.add_goldens,
            "rerecord": submissions.rerecord_goldens,
            "list": goldens.list_goldens,
            "pull": goldens.pull_goldens,
        },
    ),
    "policy": _group(
        "Read and set a model's policy.",
        {
            "get": policies.get_policy,
            "set": policies.set_policy,
            "history": policies.list_revisions,
            "schema": policies.schema,
        },
    ),
    "publish": publishing.publish,
    "rollback": publishing.rollback,
    "unpublish": publishing.unpublish,
    "approve": publishing.approve,
    "reject": publishing.reject,
    "lift": publishing.lift_rejection,
    "withdraw": publishing.withdraw,
    "models": models.list_models,
    "history": versions.history,
    "show": versions.show,
    "find": evidence.find,
    "verify": evidence.verify,
    "signing-key": evidence.signing_key,
    "describe": models.describe,
    "jobs": queries.list_jobs,
    "wait": queries.wait,
    "cancel": lifecycle.cancel,
    "workers": queries.list_workers,
    "events": events.list_events,
    "inspect": inspection.inspect,
    "diff": inspection.diff,
    "explain": explanation.explain,
    "bundle": publishing.bundle,
    "sync": publishing.sync,
    "import-mlflow": mlflow_import.import_mlflow,
    "export": submissions.export,
    "token": _group(
        "Create, list and revoke tokens.",
        {"create": auth.create_token, "list": auth.list_tokens, "revoke": auth.revoke_token},
    ),
    "webhook": _group(
        "Send events to other systems.",
        {
            "add": webhooks.add_webhook,
            "list": webhooks.list_webhooks,
            "remove": webhooks.remove_webhook,
            "deliveries": webhooks.webhook_deliveries,
            "replay": webhooks.replay_delivery,
        },
    ),
    "check-service": _group(
        "Register services that policies use as checks.",
        {
            "add": webhooks.add_check_service,
            "list": webhooks.list_check_services,
            "remove": webhooks.remove_check_service,
            "deliveries": webhooks.check_service_deliveries,
        },
    ),
    "serve": servers.serve,
    "migrate": servers.migrate,
    "api": servers.api,
    "worker": servers.worker,
    "delete": maintenance.delete,
    "delete-model": maintenance.delete_model,
    "gc": maintenance.gc,
    "fsck": maintenance.fsck,
    "backup": maintenance.backup,
    "restore": maintenance.restore,
}


class _InTableOrder(TyperGroup):
    """Typer would list all groups last."""

    def list_commands(self, ctx: object) -> list[str]:
        return list(COMMANDS)


app = typer.Typer(
    cls=_InTableOrder,
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
for name, command in COMMANDS.items():
    if isinstance(command, typer.Typer):
        app.add_typer(command, name=name)
    else:
        app.command(name)(command)


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"onnxgate {__version__}")
        raise typer.Exit


@app.callback()
def onnxgate(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    """A model registry for ONNX with a gate that cannot be skipped.

    A version is written ocr:2 or ocr@production. ONNXGATE_URL is the server's address, and
    ONNXGATE_TOKEN your token.

    Exit status: 0 success, 1 refused by the gate, 2 wrong usage, 3 any other error, 4 passed and
    waiting for approval.
    """


def main() -> None:
    as_json = "--json" in sys.argv
    warnings.showwarning = lambda message, *_, **__: print_stderr(f"Warning: {message}")
    try:
        status = app(prog_name="onnxgate", standalone_mode=False)
    except typer.TyperException as wrong_usage:
        if as_json:
            print_problem_json(Problem("wrong_usage", wrong_usage.format_message()))
        wrong_usage.show()  # type: ignore[attr-defined]
        status = ExitStatus.USAGE
    except Exception as error:
        if (problem := expected_problem(error)) is None:
            sys.excepthook(*sys.exc_info())
            problem = Problem("internal_error", f"{type(error).__name__}: {error}")
        print_problem(problem, as_json)
        status = problem_exit_status(problem)
    sys.exit(status or 0)
