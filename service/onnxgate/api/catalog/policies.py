"""A model's policy and its revisions."""

from typing import Any

from apiflask import APIBlueprint
from flask import Response, jsonify

from onnxgate.api.common.bodies import document_limit
from onnxgate.api.common.context import allow, current_actor, current_registry
from onnxgate.api.common.openapi import gives_json
from onnxgate.domain.limits import MAX_POLICY_BYTES
from onnxgate.domain.paging import Page, PageRequest
from onnxgate.domain.policy import Policy, PolicyRevisionView, policy_schema
from onnxgate.registry.catalog import policies

blueprint = APIBlueprint("policies", __name__, tag="Models")


@blueprint.get("/models/<model>/policy")
@blueprint.output(Policy)
@allow("reader")
def get_policy(model: str) -> Response:
    """Read the policy as it was written. The `Policy-Revision` header has its revision."""
    return _policy_response(*policies.get_policy(current_registry(), current_actor(), model))


@blueprint.put("/models/<model>/policy")
@blueprint.input(Policy, arg_name="policy")
@blueprint.output(Policy)
@allow("writer")
@document_limit("the policy", MAX_POLICY_BYTES)
def set_policy(model: str, policy: Policy) -> Response:
    """Replace the policy, as JSON or YAML. Once the model is published, this needs an approver."""
    return _policy_response(
        *policies.set_policy(current_registry(), current_actor(), model, policy)
    )


@blueprint.get("/models/<model>/policy/revisions")
@blueprint.input(PageRequest, location="query", arg_name="page")
@blueprint.output(Page[PolicyRevisionView])
@allow("reader")
def list_policy_revisions(model: str, page: PageRequest) -> Page[PolicyRevisionView]:
    """List the policy's revisions, newest first."""
    return policies.list_revisions(current_registry(), current_actor(), model, page)


@blueprint.get("/models/<model>/policy/revisions/<revision>")
@blueprint.output(PolicyRevisionView)
@allow("reader")
def get_policy_revision(model: str, revision: str) -> PolicyRevisionView:
    """Read one revision of the policy, and what it changed."""
    return policies.get_revision(current_registry(), current_actor(), model, revision)


@blueprint.get("/schemas/policy.json")
@blueprint.doc(responses=gives_json("A JSON Schema"))
@allow("anyone")
def get_policy_schema() -> Response:
    """Read the JSON Schema of policies, for editors and linters."""
    return jsonify(policy_schema())


def _policy_response(document: dict[str, Any], revision: int | None) -> Response:
    response = jsonify(document)
    response.headers["Policy-Revision"] = str(revision or 0)
    return response
