"""Give the gate what the check `probes` compares with."""

from collections.abc import Iterator
from contextlib import contextmanager

from onnxgate.domain.artifacts import PROBE_OUTPUTS
from onnxgate.domain.gate_context import ControlInfo, VersionInfo
from onnxgate.registry.catalog.lookup_tables import record_missing_tables
from onnxgate.registry.jobs import inputs
from onnxgate_workers.engine.calls import ControlInput, GateRequest
from onnxgate_workers.jobs import engine_inputs
from onnxgate_workers.jobs.attempt import Attempt


@contextmanager
def using_controls(attempt: Attempt, request: GateRequest, version: VersionInfo) -> Iterator[None]:
    """Complete the request that checks `version` or an edit of it, and verify what is added."""
    registry, lease, parent = attempt.registry, attempt.lease, request.parent
    if not attempt.is_dry_run:
        record_missing_tables(registry, lease.model_id, version.number)
    controls = []
    if not (parent and parent.inherit_probes):
        controls = inputs.controls(registry, lease, version.number)
    request.controls = [_control_input(attempt, control, version) for control in controls]
    with attempt.verifying(file for control in controls for file in control.version.files):
        yield


def _control_input(attempt: Attempt, control: ControlInfo, candidate: VersionInfo) -> ControlInput:
    version = control.version
    return ControlInput(
        number=version.number,
        files=attempt.local_files(version.files),
        identities=version.lineage[0].identities,
        golden_names=control.golden_names,
        same_values=control.same_values,
        related=version.lineage[0].root == candidate.lineage[0].root,
        kept_outputs=engine_inputs.kept_file(attempt, version, PROBE_OUTPUTS),
    )
