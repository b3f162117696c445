"""Report which onnxruntime is installed. A worker's own process never imports it."""

import onnxruntime

from onnxgate.domain.pools import WorkerRuntime
from onnxgate_workers.engine.calls import InstallationRequest, Workspace
from onnxgate_workers.engine.runtime import available_providers


def describe_installation(request: InstallationRequest, workspace: Workspace) -> WorkerRuntime:
    return WorkerRuntime(
        pool=request.pool, onnxruntime=onnxruntime.__version__, providers=available_providers()
    )
