"""The key that signs evidence. The private key is a file, and the database has the public ones."""

import logging
import os
from contextlib import suppress
from pathlib import Path
from tempfile import NamedTemporaryFile

from sqlalchemy import select

from onnxgate.domain.auth import Actor
from onnxgate.domain.errors import Conflict, Invalid
from onnxgate.domain.evidence import SigningKeyView
from onnxgate.domain.formats.keys import PrivateKey, new_private_pem
from onnxgate.domain.paging import Page
from onnxgate.registry.context import Registry
from onnxgate.store.database import upsert
from onnxgate.store.tables.evidence import SigningKey

log = logging.getLogger(__name__)


def load_key(registry: Registry, *, only_machine: bool = False) -> PrivateKey | None:
    """Read the key, or make the first. None if this machine's own would differ from the others'."""
    settings = registry.settings
    path, shared = settings.signing_key_path, settings.signing_key_file is not None
    try:
        if not path.exists():
            if not (shared or only_machine or settings.database_url is None):
                return None
            _create_key(registry, path, shared=shared)
        return PrivateKey(path.read_bytes(), f"The signing key {path}")
    except OSError as error:
        cause = f"Cannot use the signing key {path}: {error.strerror}."
        raise Invalid("invalid_setting", cause) from None


def current_key(registry: Registry) -> PrivateKey:
    """The key to sign with. Its public half is stored before anything depends on it."""
    if (key := load_key(registry)) is None:
        raise Conflict(
            "no_signing_key",
            "This registry has no signing key. Its operator must set ONNXGATE_SIGNING_KEY_FILE to "
            "the same key for every API process.",
        )
    with registry.read() as session:
        stored = session.get(SigningKey, key.public.fingerprint)
    if not stored:
        row = {"fingerprint": key.public.fingerprint, "public_key": key.public.pem}
        with registry.write() as session:
            session.execute(upsert(session, SigningKey).values(row).on_conflict_do_nothing())
    return key


def get_public_key(registry: Registry, actor: Actor) -> str:
    actor.require("consumer")
    return current_key(registry).public.pem


def list_public_keys(registry: Registry, actor: Actor) -> Page[SigningKeyView]:
    """Newest first."""
    actor.require("consumer")
    current = load_key(registry) and current_key(registry).public.fingerprint
    views = [
        SigningKeyView(
            fingerprint=row.fingerprint,
            public_key=row.public_key,
            current=row.fingerprint == current,
            created_at=row.created_at,
        )
        for row in _stored_keys(registry)
    ]
    return Page(items=views)


def _stored_keys(registry: Registry) -> list[SigningKey]:
    with registry.read() as session:
        return list(session.scalars(select(SigningKey).order_by(SigningKey.created_at.desc())))


def _create_key(registry: Registry, path: Path, *, shared: bool) -> None:
    if _stored_keys(registry) and not path.exists():  # another process may just have made it
        if shared:  # more likely a mistyped path or a missing mount than a wish for a new key
            raise Invalid(
                "invalid_setting",
                f"ONNXGATE_SIGNING_KEY_FILE is {path}, which does not exist, and this registry "
                "has used a key before. Put that key there, or a new one.",
            )
        log.warning("Making a new signing key at %s. Verifiers need its public key.", path)
    # Only its owner can read this file. A link never replaces the key of a faster process.
    with NamedTemporaryFile(dir=path.parent) as file, suppress(FileExistsError):
        file.write(new_private_pem())
        file.flush()
        os.fsync(file.fileno())
        path.hardlink_to(file.name)
