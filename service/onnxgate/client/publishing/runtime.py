"""The onnxruntime that the user installed. The client brings none of its own."""

import os
from types import ModuleType

from onnxgate.domain.errors import Problem


def import_onnxruntime() -> ModuleType:
    """Its telemetry is off, unless the user has set `ORT_DISABLE_TELEMETRY=0`."""
    telemetry_off = os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1") != "0"  # read on import
    try:
        import onnxruntime
    except ModuleNotFoundError as error:
        if error.name != "onnxruntime":
            raise
        raise Problem(
            "onnxruntime_missing",
            "A session needs onnxruntime. Install the build that you serve with, such as "
            "`onnxruntime` or `onnxruntime-gpu`.",
        ) from None
    if telemetry_off:
        onnxruntime.disable_telemetry_events()  # it may have been imported before
    module: ModuleType = onnxruntime
    return module
