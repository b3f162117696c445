"""Give a repeated request its first answer, and no second effect."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass
from datetime import timedelta
from typing import TypeVar

from sqlalchemy import delete
from sqlalchemy.orm import Session

from onnxgate.domain.auth import Actor
from onnxgate.domain.base import Document, Record
from onnxgate.domain.errors import Invalid
from onnxgate.store.columns import now
from onnxgate.store.tables.catalog import Model
from onnxgate.store.tables.publishing import StoredAnswer

AnswerT = TypeVar("AnswerT", bound=Record)

_KEPT_FOR = timedelta(days=1)


@dataclass(frozen=True)
class IdempotencyKey:
    """An `Idempotency-Key` or a form's key, and a digest of the request that carried it."""

    value: str
    request_digest: str

    @classmethod
    def of(cls, key: str | None, *parts: str | Document) -> "IdempotencyKey | None":
        texts = [part if isinstance(part, str) else part.model_dump_json() for part in parts]
        return cls(key, hashlib.sha256(repr(texts).encode()).hexdigest()) if key else None

    def require_same_request(self, digest: str, owner: str) -> None:
        if digest != self.request_digest:
            raise Invalid(
                "idempotency_key_reused",
                f"This Idempotency-Key belongs to {owner}, which was a different request.",
            )


def once(
    session: Session,
    actor: Actor,
    model: Model,
    key: IdempotencyKey | None,
    kind: type[AnswerT],
    change: Callable[[], AnswerT],
) -> AnswerT:
    """Make a change that starts no job. The caller holds the model's lock, so a repeat waits.

    A job needs none of this: its own row holds the key.
    """
    if key is None:
        return change()
    if earlier := session.get(StoredAnswer, (model.id, actor.name, key.value)):
        key.require_same_request(earlier.request_digest, "an earlier change")
        return kind.model_validate_json(earlier.answer)
    answer = change()
    expired = StoredAnswer.created_at < now() - _KEPT_FOR
    session.execute(delete(StoredAnswer).where(StoredAnswer.model_id == model.id, expired))
    session.add(
        StoredAnswer(
            model_id=model.id,
            actor=actor.name,
            idempotency_key=key.value,
            request_digest=key.request_digest,
            answer=answer.model_dump_json(),
        )
    )
    return answer
