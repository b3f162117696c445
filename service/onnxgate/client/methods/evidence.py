"""The methods of `Client` for finding out what a file is, and why it is served."""

from collections.abc import Mapping
from pathlib import Path

from onnxgate.client.connection import api_path
from onnxgate.client.methods.connection import AnyPath, ConnectionMethods, Ref
from onnxgate.client.publishing.evidence import get_evidence
from onnxgate.domain.evidence import Evidence, SigningKeyView, Verification
from onnxgate.domain.versions import VersionView


class EvidenceMethods(ConnectionMethods):
    def find(
        self,
        *,
        digest: str | None = None,
        file_digest: str | None = None,
        tags: Mapping[str, str | None] | None = None,
        limit: int | None = None,
    ) -> list[VersionView]:
        """List the versions of any model that match all that you give.

        - `digest` is a version's digest, and `file_digest` the SHA-256 of one of its files. The
          first eight digits are enough.
        - In `tags`, a value of `None` matches any value.
        """
        pairs = [key if value is None else f"{key}={value}" for key, value in (tags or {}).items()]
        filters = {"digest": digest, "file_digest": file_digest, "tag": pairs}
        return self._connection.get_list(VersionView, api_path("versions"), limit, **filters)

    def verify(
        self, path: AnyPath, *, public_key: AnyPath | None = None, model: str | None = None
    ) -> Verification:
        """Check that a file or a folder is a published version that is not withdrawn.

        - `public_key` is a PEM file with one or more keys. With it, this checks the folder's signed
          evidence and does not ask the registry, so it cannot know of a later withdrawal.
        - `model` accepts only versions of that model.

        The result is true only if the files are verified. It has the `evidence`, or else the
        `reasons`.
        """
        from onnxgate.client.publishing import verification  # cryptography is slow to import

        if public_key is not None:
            return verification.verify_offline(Path(path), Path(public_key), model)
        return verification.verify_online(self._connection, Path(path), model)

    def evidence(self, model: str, ref: Ref) -> Evidence:
        """Get a version's publication, with the report and the approvals that allowed it."""
        return get_evidence(self._connection, model, ref)

    def signing_key(self) -> str:
        """Get the public key that verifies new evidence, in PEM format."""
        return self._connection.send("GET", api_path("signing-key")).text

    def signing_keys(self) -> list[SigningKeyView]:
        """List the current public key and all earlier ones, newest first."""
        return self._connection.get_list(SigningKeyView, api_path("signing-keys"))
