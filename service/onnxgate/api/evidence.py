"""Evidence for published versions, and the public keys that verify it."""

from apiflask import APIBlueprint
from flask import Response

from onnxgate.api.common.context import allow, current_actor, current_registry
from onnxgate.api.common.openapi import gives_file
from onnxgate.domain.evidence import Evidence, SignedEvidence, SigningKeyView
from onnxgate.domain.paging import Page
from onnxgate.registry.publishing import evidence, signing_keys

_PEM = "application/x-pem-file"
_PUBLISHED = "/models/<model>/published/<ref>"

blueprint = APIBlueprint("evidence", __name__, tag="Evidence")


@blueprint.get(f"{_PUBLISHED}/evidence")
@blueprint.output(Evidence)
@allow("consumer")
def get_evidence(model: str, ref: str) -> Evidence:
    """Read a version's publication, with the report and the approvals that allowed it."""
    return evidence.get_evidence(current_registry(), current_actor(), model, ref)


@blueprint.get(f"{_PUBLISHED}/signed-evidence")
@blueprint.output(SignedEvidence)
@allow("consumer")
def sign_evidence(model: str, ref: str) -> SignedEvidence:
    """Get the text of `evidence.json`, and of the `model.sig` that signs it with the files."""
    return evidence.sign_evidence(current_registry(), current_actor(), model, ref)


@blueprint.get("/signing-key")
@blueprint.doc(responses=gives_file(_PEM, ranges=False))
@allow("consumer")
def get_signing_key() -> Response:
    """Download the public key that verifies new evidence."""
    return Response(signing_keys.get_public_key(current_registry(), current_actor()), mimetype=_PEM)


@blueprint.get("/signing-keys")
@blueprint.output(Page[SigningKeyView])
@allow("consumer")
def list_signing_keys() -> Page[SigningKeyView]:
    """List the current public key and all earlier ones, newest first."""
    return signing_keys.list_public_keys(current_registry(), current_actor())
