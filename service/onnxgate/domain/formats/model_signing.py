"""The OpenSSF Model Signing format, with a key.

A signature is a Sigstore bundle. Its DSSE envelope signs an in-toto statement, which lists the
SHA-256 of each file in a folder.
"""

import base64
import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from onnxgate.domain.errors import Invalid
from onnxgate.domain.formats.keys import PrivateKey, PublicKey

_BUNDLE_TYPE = "application/vnd.dev.sigstore.bundle.v0.3+json"
_PAYLOAD_TYPE = "application/vnd.in-toto+json"
_STATEMENT_TYPE = "https://in-toto.io/Statement/v1"
_PREDICATE_TYPE = "https://model_signing/signature/v1.0"


@dataclass(frozen=True)
class SignedFolder:
    digests: dict[str, str]
    """The SHA-256 of each file, by its path."""
    key: PublicKey


def sign_folder(
    name: str, digests: Mapping[str, str], unsigned: Sequence[str], key: PrivateKey
) -> str:
    """A verifier refuses any file that is neither in `digests` nor in `unsigned`."""
    payload = json.dumps(_statement(name, digests, unsigned)).encode()
    bundle = {
        "mediaType": _BUNDLE_TYPE,
        "verificationMaterial": {"publicKey": {"hint": key.public.fingerprint}, "tlogEntries": []},
        "dsseEnvelope": {
            "payloadType": _PAYLOAD_TYPE,
            "payload": base64.b64encode(payload).decode(),
            "signatures": [{"sig": base64.b64encode(key.sign(_message(payload))).decode()}],
        },
    }
    return json.dumps(bundle)


def verify_signature(bundle: bytes, keys: Sequence[PublicKey]) -> SignedFolder:
    """What one of the keys has signed. Raises `Invalid` if none of them has."""
    try:
        fingerprint, signature, payload = _read_bundle(bundle)
        if (key := next((k for k in keys if k.fingerprint == fingerprint), None)) is None:
            trusted = ", ".join(key.fingerprint[:16] for key in keys)
            raise Invalid(
                "untrusted_key",
                f"The signature is by the key {fingerprint[:16]}, and not by {trusted}. If the "
                "registry's key was replaced, `onnxgate signing-key --all` prints them all.",
            )
        if not key.accepts(signature, _message(payload)):
            raise Invalid("invalid_signature", "The signature was changed after it was made.")
        return SignedFolder(_read_statement(payload), key)
    except (ValueError, LookupError, TypeError, RecursionError):
        raise Invalid(
            "invalid_signature", "The signature is damaged, or not in the Model Signing format."
        ) from None


def _statement(name: str, digests: Mapping[str, str], unsigned: Sequence[str]) -> object:
    paths = sorted(digests)
    root = hashlib.sha256(b"".join(bytes.fromhex(digests[path]) for path in paths))
    return {
        "_type": _STATEMENT_TYPE,
        "subject": [{"name": name, "digest": {"sha256": root.hexdigest()}}],
        "predicateType": _PREDICATE_TYPE,
        "predicate": {
            "serialization": {
                "method": "files",
                "hash_type": "sha256",
                "allow_symlinks": False,
                "ignore_paths": list(unsigned),
            },
            "resources": [
                {"name": path, "algorithm": "sha256", "digest": digests[path]} for path in paths
            ],
        },
    }


def _message(payload: bytes) -> bytes:
    """DSSE's pre-authentication encoding, which is what the key signs."""
    return f"DSSEv1 {len(_PAYLOAD_TYPE)} {_PAYLOAD_TYPE} {len(payload)} ".encode() + payload


def _read_bundle(text: bytes) -> tuple[str, bytes, bytes]:
    """The key's fingerprint, the signature and the payload."""
    bundle = json.loads(text)
    envelope = bundle["dsseEnvelope"]
    if (bundle["mediaType"], envelope["payloadType"]) != (_BUNDLE_TYPE, _PAYLOAD_TYPE):
        raise ValueError("another format")
    [signature] = envelope["signatures"]
    return (
        str(bundle["verificationMaterial"]["publicKey"]["hint"]),
        base64.b64decode(signature["sig"], validate=True),
        base64.b64decode(envelope["payload"], validate=True),
    )


def _read_statement(payload: bytes) -> dict[str, str]:
    statement = json.loads(payload)
    if (statement["_type"], statement["predicateType"]) != (_STATEMENT_TYPE, _PREDICATE_TYPE):
        raise ValueError("another format")
    return {file["name"]: file["digest"] for file in statement["predicate"]["resources"]}
