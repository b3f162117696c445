"""Decide whether local files are a published version: by their signature, or by asking."""

import hashlib
from collections.abc import Sequence
from pathlib import Path

from onnxgate.client.connection import Connection, api_path
from onnxgate.client.publishing.evidence import get_evidence
from onnxgate.client.publishing.local_files import LocalFiles
from onnxgate.domain.compatibility import read_answer
from onnxgate.domain.documents.text import decode_text
from onnxgate.domain.errors import Invalid, Problem, Reason
from onnxgate.domain.evidence import (
    EVIDENCE_FILE,
    SIGNATURE_FILE,
    Evidence,
    SigningKeyView,
    Verification,
)
from onnxgate.domain.files import GRAPH_FILE
from onnxgate.domain.formats.keys import PublicKey, read_public_keys
from onnxgate.domain.formats.model_signing import verify_signature
from onnxgate.domain.versions import VersionView


def verify_offline(path: Path, key_file: Path, model: str | None) -> Verification:
    text = decode_text(key_file.read_bytes(), str(key_file), errors="replace")
    return _verify_signed(LocalFiles(path), read_public_keys(text, str(key_file)), model)


def verify_online(connection: Connection, path: Path, model: str | None) -> Verification:
    """A folder's evidence, if it has any, must be true too, since people will read it."""
    local = LocalFiles(path)
    if not any((local.path / name).exists() for name in (EVIDENCE_FILE, SIGNATURE_FILE)):
        return _search_registry(connection, local, model)
    listed = connection.get_list(SigningKeyView, api_path("signing-keys"))
    keys = [key for each in listed for key in read_public_keys(each.public_key, "The registry")]
    signed = _verify_signed(local, keys, model)
    if signed.evidence is None:
        return signed
    same_bytes = connection.get_list(
        VersionView, api_path("versions"), digest=signed.evidence.digest
    )
    versions = [version for version in same_bytes if version.model == signed.evidence.model]
    return _first_published(connection, versions).model_copy(update={"signed_by": signed.signed_by})


def _verify_signed(local: LocalFiles, keys: Sequence[PublicKey], model: str | None) -> Verification:
    folders = [local.path] if local.is_folder else local.path.parents
    if (root := next((f for f in folders if (f / SIGNATURE_FILE).is_file()), None)) is None:
        fix = "`onnxgate pull --evidence` writes it."
        return _refused(Reason("no_evidence", f"{local.path} has no `{SIGNATURE_FILE}`. {fix}"))
    try:
        signed = verify_signature((root / SIGNATURE_FILE).read_bytes(), keys)
    except Invalid as problem:
        return _refused(Reason(problem.code, problem.detail))
    if differences := local.differences(root, signed.digests):
        return _refused(*differences)
    text = (root / EVIDENCE_FILE).read_bytes() if EVIDENCE_FILE in signed.digests else b""
    if hashlib.sha256(text).hexdigest() != signed.digests.get(EVIDENCE_FILE):
        return _refused(Reason("no_evidence", f"The signature does not cover `{EVIDENCE_FILE}`."))
    evidence = read_answer(Evidence, text)
    if model not in (None, evidence.model):
        return _refused(Reason("other_model", f"It is `{evidence.model}`, and not `{model}`."))
    return Verification(verified=True, evidence=evidence, signed_by=signed.key.fingerprint)


def _search_registry(connection: Connection, local: LocalFiles, model: str | None) -> Verification:
    """Find the versions that have one of the local files, and compare the rest."""
    files = [path for path in local.paths if path.is_file()]
    graphs = [path for path in files if path.suffix == ".onnx" or not local.is_folder]
    if not graphs:
        return _refused(Reason("unknown_files", f"{local.path} has no .onnx file."))
    sample = graphs[0]
    found = connection.get_list(VersionView, api_path("versions"), file_digest=local.sha256(sample))
    compared = [
        (version, _differences(local, sample, version))
        for version in found
        if model in (None, version.model)
    ]
    if not compared:
        which = f"version of `{model}`" if model else "version"
        unknown = f"No {which} that you can see has the bytes of `{sample.name}`."
        return _refused(Reason("unknown_files", unknown))
    if equal := [version for version, differences in compared if not differences]:
        return _first_published(connection, equal)
    nearest, differences = min(compared, key=lambda each: len(each[1]))
    similar = f"`{sample.name}` is part of {_name(nearest)}, but the files around it differ."
    return _refused(Reason("unknown_files", similar), *differences)


def _differences(local: LocalFiles, sample: Path, version: VersionView) -> list[Reason]:
    expected = {file.path: file.sha256 for file in version.files}
    root = local.path if local.is_folder else sample.parent
    if not local.is_folder:  # it may be in a subfolder of the version
        root = next(
            (up for up in sample.parents if sample.relative_to(up).as_posix() in expected), root
        )
    name = sample.relative_to(root).as_posix()
    if name not in expected and expected.get(GRAPH_FILE) == local.sha256(sample):
        expected[name] = expected.pop(GRAPH_FILE)  # a lone graph may keep the name it was pushed by
    return local.differences(root, expected)


def _first_published(connection: Connection, versions: Sequence[VersionView]) -> Verification:
    """`versions` all have the local files. One that is served now is preferred."""
    withdrawals = [
        f"{_name(version)} has these files, and was withdrawn: {version.withdrawal_reason}"
        for version in versions
        if version.withdrawal_reason
    ]
    reasons = [Reason("withdrawn", sentence) for sentence in withdrawals]
    for version in sorted(versions, key=lambda version: not version.aliases):
        if version.withdrawal_reason:
            continue
        try:
            evidence = get_evidence(connection, version.model, version.version)
        except Problem as problem:
            if problem.code not in ("not_published", "version_not_found"):
                raise
            withdrawn = any(warning.code == "withdrawn" for warning in version.warnings)
            reasons.append(Reason("withdrawn" if withdrawn else "not_published", problem.detail))
            continue
        failed = [f"{_name(version)} failed a later check."] if version.status == "failed" else []
        warnings = withdrawals + failed + [warning.detail for warning in version.warnings]
        return Verification(verified=True, evidence=evidence, warnings=warnings)
    gone = Reason("not_published", "No published version that you can see has these files.")
    return _refused(*reasons or [gone])


def _name(version: VersionView) -> str:
    return f"{version.model}:{version.version}"


def _refused(*reasons: Reason) -> Verification:
    return Verification(verified=False, reasons=list(reasons))
