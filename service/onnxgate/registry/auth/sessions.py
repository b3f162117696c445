"""Browser sessions. A session uses a token, and allows only what that token still allows."""

import secrets
from datetime import timedelta

from sqlalchemy import bindparam, delete, select

from onnxgate.registry.auth.tokens import authenticate_digest, digest_of
from onnxgate.registry.context import Registry
from onnxgate.store.columns import now
from onnxgate.store.tables.auth import BrowserSession, Token

LIFETIME = timedelta(days=14)

_TOKEN_DIGEST = (
    select(Token.sha256)
    .join(BrowserSession)
    .where(BrowserSession.sha256 == bindparam("digest"))
    .where(BrowserSession.expires_at > bindparam("now"))
)


def new_secret() -> str:
    return secrets.token_urlsafe(32)


def start_session(registry: Registry, token: str) -> str:
    """The new session's secret, which is not stored. For a server whose tokens are on."""
    digest = digest_of(token)
    authenticate_digest(registry, digest)
    secret = new_secret()
    with registry.write() as session:
        session.execute(delete(BrowserSession).where(BrowserSession.expires_at <= now()))
        token_id = session.scalars(select(Token.id).where(Token.sha256 == digest)).one()
        session.add(
            BrowserSession(sha256=digest_of(secret), token_id=token_id, expires_at=now() + LIFETIME)
        )
    return secret


def token_digest(registry: Registry, secret: str) -> str | None:
    """The digest of the token behind a session. The caller checks that the token is valid."""
    row = registry.database.one(_TOKEN_DIGEST, digest=digest_of(secret), now=now())
    return row[0] if row else None


def end_session(registry: Registry, secret: str) -> None:
    with registry.write() as session:
        session.execute(delete(BrowserSession).where(BrowserSession.sha256 == digest_of(secret)))
