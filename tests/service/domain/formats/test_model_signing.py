import hashlib

import pytest

from onnxgate.domain.errors import Invalid
from onnxgate.domain.formats.keys import PrivateKey, new_private_pem, read_public_keys
from onnxgate.domain.formats.model_signing import sign_folder, verify_signature
from tests.support.refusals import refusal

DIGESTS = {name: hashlib.sha256(name.encode()).hexdigest() for name in ("model.onnx", "名/a b.txt")}
KEY, OTHER = (PrivateKey(new_private_pem(), "the key") for _ in range(2))
SIGNATURE = sign_folder("m:1", DIGESTS, (), KEY).encode()


def test_only_the_key_that_signed_verifies():
    signed = verify_signature(SIGNATURE, [OTHER.public, KEY.public])

    assert (signed.digests, signed.key) == (DIGESTS, KEY.public)
    assert refusal(verify_signature, SIGNATURE, [OTHER.public]).code == "untrusted_key"
    claimed = SIGNATURE.replace(KEY.public.fingerprint.encode(), OTHER.public.fingerprint.encode())
    assert refusal(verify_signature, claimed, [OTHER.public]).code == "invalid_signature"


def test_no_changed_byte_of_a_signature_changes_what_it_says():
    accepted = []
    for index, byte in enumerate(SIGNATURE):
        try:
            changed = SIGNATURE[:index] + bytes([byte ^ 1]) + SIGNATURE[index + 1 :]
            accepted.append(verify_signature(changed, [KEY.public]).digests)
        except Invalid:
            continue

    # Only the name `tlogEntries` and the spare bits of base64 are free.
    assert len(accepted) <= len("tlogEntries") + 2
    assert all(digests == DIGESTS for digests in accepted)


@pytest.mark.parametrize("text", [b"", b"[]", b"null", b"\xff", b'{"dsseEnvelope": 1}'])
def test_a_file_that_is_no_signature_is_refused(text):
    assert refusal(verify_signature, text, [KEY.public]).code == "invalid_signature"


def test_a_file_gives_all_its_public_keys_and_never_none():
    text = f"# current\n{KEY.public.pem}\n{OTHER.public.pem}".replace("\n", "\r\n")

    assert [key.pem for key in read_public_keys(text, "f")] == [KEY.public.pem, OTHER.public.pem]
    for wrong in ("", new_private_pem().decode(), KEY.public.pem.replace("MF", "XX")):
        assert refusal(read_public_keys, wrong, "f").code == "invalid_public_key"
