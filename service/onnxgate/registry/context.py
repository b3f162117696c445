"""The database, the files and the broker of one registry."""

import time
from functools import cached_property

from onnxgate.domain.documents.parsing import parse_document
from onnxgate.domain.documents.validation import validate
from onnxgate.domain.errors import Invalid
from onnxgate.domain.policy import Policy
from onnxgate.settings import Settings
from onnxgate.store.broker import JobNotifier
from onnxgate.store.database import Database
from onnxgate.store.storage import open_storage


class Registry:
    def __init__(self, settings: Settings) -> None:
        settings.scratch_dir.mkdir(parents=True, exist_ok=True)
        self.settings = settings
        self.opened_at = time.monotonic()
        self.database = Database(settings)
        self.storage = open_storage(settings)
        self.notifier = JobNotifier(settings)
        self.read = self.database.read
        self.write = self.database.write

    @cached_property
    def default_policy(self) -> Policy | None:
        if (path := self.settings.default_policy) is None:
            return None
        what = f"the default policy {path}"
        try:
            return validate(Policy, parse_document(path.read_bytes(), what) or {}, what)
        except OSError as error:
            raise Invalid("invalid_setting", f"Cannot read {what}: {error.strerror}.") from None
