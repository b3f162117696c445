"""Bearer tokens. A server that has never had one is open, on loopback only."""

import hashlib
import secrets
from datetime import timedelta

from sqlalchemy import bindparam, select, text
from sqlalchemy.orm import Session

from onnxgate.domain.auth import LOCAL, SYSTEM, Actor, NewToken, TokenRequest, TokenView
from onnxgate.domain.errors import Conflict, Invalid, NotFound, Unauthorized
from onnxgate.domain.paging import Page, PageRequest
from onnxgate.registry import events
from onnxgate.registry.context import Registry
from onnxgate.registry.paging import newest_first
from onnxgate.store.columns import now
from onnxgate.store.tables.auth import Token

_PREFIX = "ogt_"
_ANY = select(Token.id).limit(1)
_BY_DIGEST = select(Token.name, Token.role, Token.models, Token.expires_at, Token.revoked_at).where(
    Token.sha256 == bindparam("digest")
)


def tokens_are_on(registry: Registry) -> bool:
    return registry.database.one(_ANY) is not None


def digest_of(secret: str) -> str:
    """A fast hash is enough, because a secret is 256 random bits and cannot be guessed."""
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()


def authenticate_digest(registry: Registry, digest: str | None) -> Actor:
    if token := registry.database.one(_BY_DIGEST, digest=digest) if digest else None:
        name, role, models, expires_at, revoked_at = token
        if revoked_at or (expires_at and expires_at <= now()):
            state = "was revoked" if revoked_at else "has expired"
            raise Unauthorized("token_ended", f"The token `{name}` {state}.")
        return Actor(name, role, models)
    if not tokens_are_on(registry):
        return LOCAL
    if digest:
        raise Unauthorized("token_unknown", "This server does not know that token.")
    raise Unauthorized(
        "token_required",
        "This server needs a token: set ONNXGATE_TOKEN, or send `Authorization: Bearer`. Its "
        "operator can make one with `onnxgate token create --data-dir`.",
    )


def create_token(registry: Registry, actor: Actor, request: TokenRequest) -> NewToken:
    actor.require("admin")
    if request.name in (LOCAL.name, SYSTEM.name):
        raise Invalid("invalid_name", f"The audit trail reserves the name `{request.name}`.")
    secret = _PREFIX + secrets.token_urlsafe(32)
    lifetime = request.expires_in_days and timedelta(days=request.expires_in_days)
    with registry.write() as session:
        if session.get_bind().dialect.name == "postgresql":
            session.execute(text("LOCK TABLE tokens IN SHARE ROW EXCLUSIVE MODE"))
        if _active_token(session, request.name):
            raise Conflict(
                "token_exists", f"A token `{request.name}` is in use. Revoke it to make a new one."
            )
        token = Token(
            name=request.name,
            sha256=digest_of(secret),
            role=request.role,
            models=request.models,
            expires_at=now() + lifetime if lifetime else None,
        )
        session.add(token)
        events.record(session, "token.created", actor.name, **request.model_dump())
        session.flush()
        return NewToken(**dict(_view(token)), token=secret)


def list_tokens(registry: Registry, actor: Actor, page: PageRequest) -> Page[TokenView]:
    actor.require("admin")
    with registry.read() as session:
        tokens, cursor = newest_first(session, select(Token), Token.id, page)
        return Page(items=[_view(token) for token in tokens], next_cursor=cursor)


def revoke_token(registry: Registry, actor: Actor, name: str) -> TokenView:
    actor.require("admin")
    with registry.write() as session:
        if (token := _active_token(session, name)) is None:
            raise NotFound("token_not_found", f"No token `{name}` is in use.")
        token.revoked_at = now()
        events.record(session, "token.revoked", actor.name, name=name)
        return _view(token)


def _active_token(session: Session, name: str) -> Token | None:
    unexpired = Token.expires_at.is_(None) | (Token.expires_at > now())
    return session.scalar(
        select(Token).where(Token.name == name, Token.revoked_at.is_(None), unexpired)
    )


def _view(token: Token) -> TokenView:
    view = TokenView.model_validate(token, from_attributes=True)
    view.published_only = token.role == "consumer"
    return view
