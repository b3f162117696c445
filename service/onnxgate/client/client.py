"""The `Client` class. docs/client.md is generated from its bases, last to first."""

from onnxgate.client.methods.auth import AuthMethods
from onnxgate.client.methods.catalog import CatalogMethods
from onnxgate.client.methods.events import EventsMethods
from onnxgate.client.methods.evidence import EvidenceMethods
from onnxgate.client.methods.jobs import JobsMethods
from onnxgate.client.methods.maintenance import MaintenanceMethods
from onnxgate.client.methods.publishing import PublishingMethods
from onnxgate.client.methods.serving import ServingMethods
from onnxgate.client.methods.webhooks import WebhooksMethods


class Client(
    EventsMethods,
    MaintenanceMethods,
    AuthMethods,
    WebhooksMethods,
    EvidenceMethods,
    ServingMethods,
    PublishingMethods,
    JobsMethods,
    CatalogMethods,
):
    """A client for one registry. Use it in a `with` block, or call `close` when you are done.

    These rules apply to all methods:

    - `ref` names a version: its number, an alias such as `"production"`, or `"latest"`.
    - A refused or failed request raises `onnxgate.Problem`.
    - A method that starts a job waits for it, and returns it even if it failed: look at its
      `verdict` and `error`. With `wait=False`, it returns the job at once.
    - A method that returns a list reads every page, or stops after `limit` items.
    """
