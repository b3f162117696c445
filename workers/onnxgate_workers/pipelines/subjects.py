"""Put what the registry knows into the engine's terms."""

from onnxgate.domain.artifacts import WEIGHTS
from onnxgate.domain.errors import Reason
from onnxgate.domain.files import Extent, StoredFile
from onnxgate.domain.lineage import Identities, Member, Pairing
from onnxgate.domain.orders import Dossier, VersionFacts
from onnxgate.domain.steps import Effect
from onnxgate_workers.engine.calls import Parent, StoredGoldens, Subject
from onnxgate_workers.pipelines.attempt import Attempt


def subject_of(attempt: Attempt, dossier: Dossier, version: VersionFacts) -> Subject:
    return Subject(
        number=version.number,
        files=attempt.local_files(version.files),
        identities=version.line[0].identities,
        golden_names=dossier.goldens.names_for(version.line) if dossier.goldens else None,
        metrics=version.metrics,
    )


def parent_of(attempt: Attempt, dossier: Dossier, version: VersionFacts, effect: Effect) -> Parent:
    subject = subject_of(attempt, dossier, version)
    return Parent(**dict(subject), effect=effect, fingerprints=version.fingerprints)


def golden_names_of_child(
    dossier: Dossier, parent: VersionFacts, identities: Identities
) -> Pairing | Reason | None:
    child = Member(number=0, root=parent.line[0].root, parent=parent.number, identities=identities)
    return dossier.goldens.names_for([child, *parent.line]) if dossier.goldens else None


def goldens_of(attempt: Attempt, dossier: Dossier) -> StoredGoldens | None:
    if (goldens := dossier.goldens) is None:
        return None
    extents = attempt.local(goldens.file.extents)
    return StoredGoldens(extents=extents, sha256=goldens.file.sha256, summary=goldens.summary)


def weights_of(version: VersionFacts) -> list[StoredFile]:
    return [file for file in version.artifacts if file.path == WEIGHTS]


def known_weights(attempt: Attempt, version: VersionFacts) -> list[Extent] | None:
    return next((attempt.local(file.extents) for file in weights_of(version)), None)


def evidence(dossier: Dossier, *versions: VersionFacts) -> list[StoredFile]:
    """Every stored file that a verdict on these versions rests on."""
    involved = (*versions, *dossier.baselines.values())
    files = [file for version in involved for file in (*version.files, *weights_of(version))]
    return [*files, dossier.goldens.file] if dossier.goldens else files
