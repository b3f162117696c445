"""Progress bars, on a terminal only."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

from onnxgate.cli.output.console import printable
from onnxgate.client.connection import Progress
from onnxgate.domain.errors import byte_size


@contextmanager
def progress_bars() -> Iterator[Progress | None]:
    if not sys.stderr.isatty():
        yield None
        return
    from rich import progress
    from rich.console import Console

    bars = progress.Progress(
        progress.SpinnerColumn(),
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TextColumn("{task.fields[amount]}"),
        progress.TimeElapsedColumn(),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
    )

    def show(task: str, done: int | None, total: int | None) -> None:
        bars.start()
        # A bar cannot go back from counting bytes to pulsing, so it is replaced.
        if not bars.tasks or bars.tasks[0].total != total:
            for old in bars.task_ids:
                bars.remove_task(old)
            bars.add_task("", total=total, amount="")
        amount = f"{byte_size(done or 0)} of {byte_size(total)}" if total else ""
        bars.update(bars.task_ids[0], description=printable(task), completed=done, amount=amount)

    try:
        yield show
    finally:
        if bars.live.is_started:
            bars.stop()
