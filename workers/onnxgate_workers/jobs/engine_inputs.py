"""Turn the registry's records into the engine's requests."""

from onnxgate.domain.artifacts import GOLDEN_OUTPUTS, WEIGHTS
from onnxgate.domain.errors import Reason
from onnxgate.domain.files import LocalExtent, StoredFile
from onnxgate.domain.gate_context import GateContext, VersionInfo
from onnxgate.domain.lineage import Identities, LineageEntry, Pairing
from onnxgate_workers.engine.calls import GateRequest, ModelInput, ReferenceInput, StoredGoldens
from onnxgate_workers.jobs.attempt import Attempt


def model_input(attempt: Attempt, context: GateContext, version: VersionInfo) -> ModelInput:
    return ModelInput(
        number=version.number,
        files=attempt.local_files(version.files),
        identities=version.lineage[0].identities,
        golden_names=context.goldens.names_for(version.lineage) if context.goldens else None,
        metrics=version.metrics,
    )


def gate_request(attempt: Attempt, context: GateContext, version: VersionInfo) -> GateRequest:
    """The request that checks a version, without its parent."""
    baselines = context.baselines.items()
    return GateRequest(
        candidate=model_input(attempt, context, version),
        baselines={alias: _baseline_input(attempt, context, each) for alias, each in baselines},
        unknown_baselines=context.unknown_baselines,
        goldens=goldens_of(attempt, context),
        reference=_reference_of(attempt, context),
        policy=context.policy,
        is_next_baseline=context.is_next_baseline,
        known_weights=next((attempt.local(file.extents) for file in _weights_of(version)), None),
    )


def golden_names_of_child(
    context: GateContext, parent: VersionInfo, identities: Identities
) -> Pairing | Reason | None:
    child = LineageEntry(
        number=0, root=parent.lineage[0].root, parent=parent.number, identities=identities
    )
    return context.goldens.names_for([child, *parent.lineage]) if context.goldens else None


def goldens_of(attempt: Attempt, context: GateContext) -> StoredGoldens | None:
    if (goldens := context.goldens) is None:
        return None
    extents = attempt.local(goldens.file.extents)
    return StoredGoldens(extents=extents, sha256=goldens.file.sha256, summary=goldens.summary)


def kept_file(attempt: Attempt, version: VersionInfo, path: str) -> list[LocalExtent] | None:
    """None too if it is damaged, since the gate can compute it again."""
    kept = [file for file in version.artifacts if file.path == path]
    return attempt.local(kept[0].extents) if kept and attempt.are_intact(kept) else None


def _baseline_input(attempt: Attempt, context: GateContext, version: VersionInfo) -> ModelInput:
    baseline = model_input(attempt, context, version)
    baseline.golden_outputs = kept_file(attempt, version, GOLDEN_OUTPUTS)
    return baseline


def _reference_of(attempt: Attempt, context: GateContext) -> ReferenceInput | None:
    if (reference := context.reference) is None:
        return None
    return ReferenceInput(
        extents=attempt.local(reference.file.extents),
        upload=model_input(attempt, context, reference.upload),
        holds=reference.holds,
    )


def _weights_of(version: VersionInfo) -> list[StoredFile]:
    return [file for file in version.artifacts if file.path == WEIGHTS]


def files_to_verify(context: GateContext, *versions: VersionInfo) -> list[StoredFile]:
    """Every stored file that a verdict on these versions depends on."""
    involved = (*versions, *context.baselines.values())
    files = [file for version in involved for file in (*version.files, *_weights_of(version))]
    if reference := context.reference:
        files += [reference.file, *(file for file in reference.upload.files if file not in files)]
    return [*files, context.goldens.file] if context.goldens else files
