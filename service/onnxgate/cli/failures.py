"""Any exception that ends a command, as a problem that can be printed."""

from onnxgate.domain.errors import Problem


def expected_problem(error: Exception) -> Problem | None:
    """None if the error is a bug."""
    if isinstance(error, Problem):
        return error
    if isinstance(error, OSError):
        return os_problem(error)
    if isinstance(error, ModuleNotFoundError) and (error.name or "").startswith("onnxgate"):
        return Problem(
            "full_package_required",
            "This needs the full package `onnxgate`, which has the server and opens local models. "
            "Only `onnxgate-client` is installed. Uninstall it, and run `pip install .` in a "
            "clone of onnxgate.",
        )
    return None


def os_problem(error: OSError) -> Problem:
    where = f": {error.filename}" if error.filename else ""
    return Problem("os_error", f"{error.strerror or error}{where}")
