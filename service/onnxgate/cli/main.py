"""The `onnxgate` command."""

import sys
from typing import Annotated

import typer

from onnxgate import __version__
from onnxgate.cli import (
    access,
    browsing,
    editing,
    exports,
    gate,
    hooks,
    inspection,
    maintenance,
    publishing,
    pushing,
    servers,
    serving,
)
from onnxgate.cli.outcomes import Exit, report_problem
from onnxgate.domain.errors import Problem

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
for module in (
    *(pushing, editing, gate, publishing, browsing, inspection),
    *(serving, exports, access, hooks, servers, maintenance),
):
    app.add_typer(module.commands)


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

    A version is written ocr:2 or ocr@production. ONNXGATE_URL and ONNXGATE_TOKEN say where and who.

    Exit status: 0 done, 1 the gate said no, 2 wrong usage, 3 anything else, 4 passed and awaiting
    approval.
    """


def main() -> None:
    try:
        app(prog_name="onnxgate")
    except Problem as problem:
        sys.exit(report_problem(problem, as_json="--json" in sys.argv))
    except OSError as error:
        where = f": {error.filename}" if error.filename else ""
        sys.exit(report_problem(Problem("os_error", f"{error.strerror or error}{where}")))
    except Exception:
        sys.excepthook(*sys.exc_info())
        sys.exit(Exit.OTHER)  # Python's own 1 would read as the gate's no
