"""The columns of each list: a heading, and how to get its cell from an item."""

from typing import TYPE_CHECKING

from onnxgate.cli.output.catalog import version_origin
from onnxgate.cli.output.console import Columns
from onnxgate.domain.errors import byte_size

if TYPE_CHECKING:
    from onnxgate.domain.auth import TokenView
    from onnxgate.domain.events import EventView
    from onnxgate.domain.goldens import GoldenView
    from onnxgate.domain.jobs import JobView
    from onnxgate.domain.models import ModelView
    from onnxgate.domain.policy import PolicyRevisionView
    from onnxgate.domain.pools import WorkerView
    from onnxgate.domain.publishing import AliasMoveView
    from onnxgate.domain.versions import VersionView
    from onnxgate.domain.webhooks import CheckServiceView, DeliveryView, WebhookView

MODELS: Columns["ModelView"] = {
    "Model": lambda model: model.name,
    "Latest": lambda model: model.latest_version,
    "Status": lambda model: model.latest_blocked or model.latest_status,
    "Aliases": lambda model: ", ".join(
        f"{alias}={number}" + (f" ({why})" if (why := model.unfit_aliases.get(alias)) else "")
        for alias, number in model.aliases.items()
    ),
    "Description": lambda model: model.description,
}
VERSIONS: Columns["VersionView"] = {
    "Version": lambda version: version.version,
    "Status": lambda version: version.display_status,
    "Warnings": lambda version: ", ".join(
        {w.code: None for w in version.warnings if w.code != version.display_status}
        | ({"still served": None} if version.is_served_unfit else {})
    ),
    "Aliases": lambda version: ", ".join(version.aliases),
    "Size": lambda version: byte_size(version.size),
    "Author": lambda version: version.author,
    "Created": lambda version: version.created_at,
    "Origin": version_origin,
}
GOLDENS: Columns["GoldenView"] = {
    "Revision": lambda goldens: goldens.revision,
    "Graph": lambda goldens: goldens.graph,
    "Cases": lambda goldens: goldens.cases,
    "Labelled": lambda goldens: goldens.labelled_cases,
    "Generated": lambda goldens: goldens.generated_cases,
    "Recorded from": lambda goldens: ", ".join(map(str, goldens.recorded_from)),
    "Author": lambda goldens: goldens.author,
    "Created": lambda goldens: goldens.created_at,
}
POLICY_REVISIONS: Columns["PolicyRevisionView"] = {
    "Revision": lambda revision: revision.revision,
    "Author": lambda revision: revision.author,
    "Created": lambda revision: revision.created_at,
    "Changes": lambda revision: "; ".join(revision.changes),
}
JOBS: Columns["JobView"] = {
    "Job": lambda job: job.id,
    "Kind": lambda job: job.kind,
    "Model": lambda job: job.model,
    "Version": lambda job: job.version,
    "State": lambda job: job.state,
    "Outcome": lambda job: job.error.code if job.error else job.progress or job.verdict,
    "Created": lambda job: job.created_at,
}
WORKERS: Columns["WorkerView"] = {
    "Pool": lambda worker: worker.pool,
    "Worker": lambda worker: worker.name,
    "onnxruntime": lambda worker: worker.onnxruntime,
    "Providers": lambda worker: ", ".join(worker.providers),
    "Seen": lambda worker: worker.seen_at,
}
ALIAS_MOVES: Columns["AliasMoveView"] = {
    "When": lambda move: move.created_at,
    "Move": lambda move: move.kind,
    "From": lambda move: move.previous_version,
    "To": lambda move: None if move.unpublished else move.version,
    "By": lambda move: move.actor,
    "Breaking changes": lambda move: "; ".join(move.breaking_changes),
    "Warnings": lambda move: " ".join(
        w.detail for w in move.warnings if w.code != "breaking_change"
    ),
}
CHECK_SERVICES: Columns["CheckServiceView"] = {
    "Name": lambda service: service.name,
    "URL": lambda service: service.url,
    "Models": lambda service: service.models,
}
WEBHOOKS: Columns["WebhookView"] = {
    **CHECK_SERVICES,
    "Events": lambda webhook: ", ".join(webhook.events) or "all",
}
DELIVERIES: Columns["DeliveryView"] = {
    "Id": lambda delivery: delivery.id,
    "Created": lambda delivery: delivery.created_at,
    "Type": lambda delivery: delivery.type,
    "State": lambda delivery: delivery.state,
    "Tries": lambda delivery: len(delivery.tries),
    "Next try": lambda delivery: delivery.next_try_at,
    "Last error": lambda delivery: delivery.tries[-1].error if delivery.tries else None,
}
TOKENS: Columns["TokenView"] = {
    "Name": lambda token: token.name,
    "Role": lambda token: token.role,
    "Models": lambda token: token.models,
    "Created": lambda token: token.created_at,
    "Expires": lambda token: token.expires_at,
    "Revoked": lambda token: token.revoked_at,
}
EVENTS: Columns["EventView"] = {
    "When": lambda event: event.created_at,
    "Who": lambda event: event.actor,
    "What": lambda event: event.kind,
    "Model": lambda event: event.model,
    "Version": lambda event: event.version,
    "Details": lambda event: " ".join(f"{k}={v}" for k, v in event.details.items() if v),
}
