"""Get a version's evidence, and keep the evidence in a pulled folder true to its files."""

from pathlib import Path

from pydantic import ValidationError

from onnxgate.client.connection import Connection, model_path
from onnxgate.client.disk import locked, write_atomically
from onnxgate.domain.compatibility import read_answer
from onnxgate.domain.evidence import EVIDENCE_FILE, SIGNATURE_FILE, Evidence, SignedEvidence
from onnxgate.domain.versions import VersionView


def get_evidence(connection: Connection, model: str, ref: int | str) -> Evidence:
    return connection.call(Evidence, "GET", model_path(model, "published", ref, "evidence"))


def get_signed_evidence(connection: Connection, version: VersionView) -> SignedEvidence:
    path = model_path(version.model, "published", version.version, "signed-evidence")
    return connection.call(SignedEvidence, "GET", path)


def update_evidence(folder: Path, version: VersionView, signed: SignedEvidence | None) -> None:
    """Write the new evidence. If there is none, remove what an earlier pull left for another."""
    with locked(folder):
        if signed:
            write_atomically(folder / EVIDENCE_FILE, signed.evidence.encode())
            write_atomically(folder / SIGNATURE_FILE, signed.signature.encode())
        elif _has_evidence_of_another(folder, version):
            (folder / SIGNATURE_FILE).unlink(missing_ok=True)
            (folder / EVIDENCE_FILE).unlink()


def _has_evidence_of_another(folder: Path, version: VersionView) -> bool:
    try:
        found = read_answer(Evidence, (folder / EVIDENCE_FILE).read_bytes())
    except (OSError, ValidationError):
        return False  # not a file that we wrote
    return (found.model, found.version) != (version.model, version.version)
