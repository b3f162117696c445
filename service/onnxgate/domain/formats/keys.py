"""The elliptic-curve keys that sign evidence, and their PEM files."""

import hashlib
import re

from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from onnxgate.domain.errors import Invalid

#: The curves of OpenSSF Model Signing, and the hash that each is used with.
_HASHES = {"secp256r1": hashes.SHA256(), "secp384r1": hashes.SHA384(), "secp521r1": hashes.SHA512()}
_CURVES = "on the curve P-256, P-384 or P-521"
_PUBLIC_PEM = re.compile("-----BEGIN PUBLIC KEY-----.*?-----END PUBLIC KEY-----", re.DOTALL)


class PublicKey:
    def __init__(self, key: ec.EllipticCurvePublicKey) -> None:
        self._key = key
        self.pem = key.public_bytes(
            serialization.Encoding.PEM, serialization.PublicFormat.SubjectPublicKeyInfo
        ).decode()
        self.fingerprint = hashlib.sha256(self.pem.encode()).hexdigest()

    def accepts(self, signature: bytes, message: bytes) -> bool:
        try:
            self._key.verify(signature, message, ec.ECDSA(_HASHES[self._key.curve.name]))
        except InvalidSignature:
            return False
        return True


class PrivateKey:
    def __init__(self, pem: bytes, what: str) -> None:
        try:
            key = serialization.load_pem_private_key(pem, password=None)
        except (ValueError, TypeError, UnsupportedAlgorithm):
            key = None
        if not isinstance(key, ec.EllipticCurvePrivateKey) or key.curve.name not in _HASHES:
            raise Invalid(
                "invalid_setting",
                f"{what} must be a private key in PEM format, {_CURVES}, with no password.",
            )
        self._key = key
        self.public = PublicKey(key.public_key())

    def sign(self, message: bytes) -> bytes:
        return self._key.sign(message, ec.ECDSA(_HASHES[self._key.curve.name]))


def new_private_pem() -> bytes:
    return ec.generate_private_key(ec.SECP256R1()).private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )


def read_public_keys(text: str, what: str) -> list[PublicKey]:
    """Every public key in the text of a PEM file."""
    refusal = Invalid(
        "invalid_public_key",
        f"{what} must have public keys in PEM format, {_CURVES}. `onnxgate signing-key` prints "
        "the registry's.",
    )
    keys = []
    for pem in _PUBLIC_PEM.findall(text):
        try:
            key = serialization.load_pem_public_key(pem.encode())
        except (ValueError, UnsupportedAlgorithm):
            raise refusal from None
        if not isinstance(key, ec.EllipticCurvePublicKey) or key.curve.name not in _HASHES:
            raise refusal
        keys.append(PublicKey(key))
    if not keys:
        raise refusal
    return keys
