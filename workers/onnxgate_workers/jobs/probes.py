"""Give the gate what the check `probes` compares with, and keep what it leaves."""

from collections.abc import Iterator
from contextlib import contextmanager

from onnxgate.domain.artifacts import PROBE_OUTPUTS
from onnxgate.domain.gate_context import ControlInfo, VersionInfo
from onnxgate.registry.catalog.lookup_tables import record_missing_tables
from onnxgate.registry.jobs import inputs, results
from onnxgate_workers.engine.calls import ControlInput, GateRequest, GateResult
from onnxgate_workers.jobs import blob_writer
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


def keep_probe_files(attempt: Attempt, result: GateResult) -> None:
    if attempt.is_dry_run:
        return
    for number, files in result.probe_files.items():
        [stored] = blob_writer.store(attempt, files)
        results.record_probe_files(attempt.registry, attempt.lease, number, stored)


def _control_input(attempt: Attempt, control: ControlInfo, candidate: VersionInfo) -> ControlInput:
    version = control.version
    kept = [file for file in version.artifacts if file.path == PROBE_OUTPUTS]
    return ControlInput(
        number=version.number,
        files=attempt.local_files(version.files),
        identities=version.lineage[0].identities,
        golden_names=control.golden_names,
        same_values=control.same_values,
        related=version.lineage[0].root == candidate.lineage[0].root,
        kept_outputs=attempt.local(kept[0].extents) if kept and attempt.are_intact(kept) else None,
    )
