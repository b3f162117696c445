"""Cancel a job."""

from onnxgate.cli import options
from onnxgate.cli.output.console import print_result


def cancel(job: options.JobArgument, as_json: options.Json = False) -> None:
    """Cancel a job."""
    with options.open_client() as client:
        print_result(client.cancel(job), f"Cancelled job {job}.", as_json)
