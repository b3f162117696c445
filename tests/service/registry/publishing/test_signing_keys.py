import gzip
import stat
from concurrent.futures import ThreadPoolExecutor

import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec, ed25519

from onnxgate.registry import Registry
from onnxgate.registry.maintenance import backups
from onnxgate.registry.publishing.signing_keys import load_key
from onnxgate.settings import Settings
from tests.support.in_process import InProcessRegistry
from tests.support.refusals import refusal

PEM = serialization.Encoding.PEM


def private_pem(key, password=None):
    encryption = (
        serialization.BestAvailableEncryption(password)
        if password
        else serialization.NoEncryption()
    )
    return key.private_bytes(PEM, serialization.PrivateFormat.PKCS8, encryption)


def public_pem(path):
    key = serialization.load_pem_private_key(path.read_bytes(), None).public_key()
    return key.public_bytes(PEM, serialization.PublicFormat.SubjectPublicKeyInfo).decode()


def test_processes_that_start_together_make_one_key_that_only_its_owner_reads(tmp_path):
    (keys := tmp_path / "keys").mkdir()
    with InProcessRegistry(tmp_path / "data", None, signing_key_file=keys / "key.pem") as inproc:
        with ThreadPoolExecutor(8) as pool:
            seen = set(pool.map(lambda _: inproc.client().signing_key(), range(8)))

        assert seen == {public_pem(keys / "key.pem")}
        assert [stat.S_IMODE(file.stat().st_mode) for file in keys.iterdir()] == [0o600]

        (keys / "key.pem").unlink()
        assert "does not exist" in refusal(load_key, inproc.registry).detail


@pytest.mark.parametrize(
    "content",
    [
        b"",
        private_pem(ed25519.Ed25519PrivateKey.generate()),
        private_pem(ec.generate_private_key(ec.SECP256K1())),
        private_pem(ec.generate_private_key(ec.SECP256R1()), b"password"),
    ],
    ids=["empty", "ed25519", "another curve", "encrypted"],
)
def test_an_unusable_key_is_named_and_left_as_it_is(tmp_path, content):
    (path := tmp_path / "key.pem").write_bytes(content)

    problem = refusal(load_key, Registry(Settings(data_dir=tmp_path, signing_key_file=path)))

    assert problem.code == "invalid_setting" and str(path) in problem.detail
    assert path.read_bytes() == content


def test_machines_that_share_a_database_make_no_keys_of_their_own(postgres, tmp_path):
    with InProcessRegistry(tmp_path, None, database_url=postgres.new_database()) as inproc:
        assert refusal(inproc.client().signing_key).code == "no_signing_key"
        assert inproc.client().signing_keys() == []


@pytest.mark.slow
def test_old_evidence_verifies_after_a_new_key_and_a_restore(inproc_each_db, samples, tmp_path):
    client, path = inproc_each_db.client(), inproc_each_db.registry.settings.signing_key_path
    client.push("m", samples.model(), goldens=samples.goldens, publish="production")
    public, secrets = [], []
    for curve in (ec.SECP256R1(), ec.SECP521R1()):
        path.write_bytes(private_pem(ec.generate_private_key(curve)))
        client.pull("m", 1, tmp_path / curve.name, evidence=True)
        public.insert(0, public_pem(path))
        secrets.append(path.read_bytes().splitlines()[2])
    assert [(key.public_key, key.current) for key in client.signing_keys()] == [
        (public[0], True),
        (public[1], False),
    ]

    backups.back_up(inproc_each_db.registry, tmp_path / "backup")
    for file in filter(lambda file: file.is_file(), (tmp_path / "backup").rglob("*")):
        content = gzip.decompress(file.read_bytes()) if file.suffix == ".gz" else file.read_bytes()
        assert not any(secret in content for secret in (*secrets, b"PRIVATE KEY"))

    with InProcessRegistry(tmp_path / "restored", None) as restored:
        backups.restore(restored.registry, tmp_path / "backup")
        new, *earlier = restored.client().signing_keys()
        assert new.current and [key.public_key for key in earlier] == public
        assert restored.client().verify(tmp_path / "secp256r1").signed_by == earlier[1].fingerprint
        assert restored.client().verify(tmp_path / "secp521r1").signed_by == earlier[0].fingerprint
