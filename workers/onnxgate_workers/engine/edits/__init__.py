"""The edit steps: one parameter type, one function and one line in this table each."""

from collections.abc import Callable
from typing import Any

from onnxgate.domain import steps
from onnxgate_workers.engine.edits import naming
from onnxgate_workers.engine.edits.edit import Edit

STEPS: dict[type[steps.BaseStep], Callable[[Edit, Any], None]] = {
    steps.Rename: naming.rename,
    steps.StandardizeNames: naming.standardize_names,
}
