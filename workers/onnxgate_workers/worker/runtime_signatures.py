"""Load the published versions of an earlier release, and record what onnxruntime reports."""

import logging
import threading
from pathlib import Path
from tempfile import TemporaryDirectory

from onnxgate.domain.errors import Problem, Unavailable
from onnxgate.domain.files import LocalExtent
from onnxgate.domain.policy import Runtime
from onnxgate.domain.signature import Signature
from onnxgate.registry import Registry
from onnxgate.registry.publishing import runtime_signatures
from onnxgate.registry.publishing.runtime_signatures import UnrecordedVersion
from onnxgate.store.storage.base import blob_key
from onnxgate_workers.engine.calls import SIGNATURE, ModelInput, SignatureRequest
from onnxgate_workers.sandbox import Sandbox

FOLDER_PREFIX = "signature-"

log = logging.getLogger(__name__)


class SignatureRecorder:
    def __init__(self, registry: Registry, sandbox: Sandbox) -> None:
        self._registry = registry
        self._sandbox = sandbox
        #: From then on, only a publication can add work, and watching the aliases is cheap.
        self._caught_up = False

    def record_signatures(self) -> None:
        registry = self._registry
        while found := runtime_signatures.next_unrecorded(registry, only_at_alias=self._caught_up):
            runtime_signatures.record(registry, found, self._signature_of(found))
        self._caught_up = True

    def _signature_of(self, version: UnrecordedVersion) -> Signature:
        scratch = self._registry.settings.scratch_dir
        try:
            with TemporaryDirectory(prefix=FOLDER_PREFIX, dir=scratch) as folder:
                return self._load(version, Path(folder))
        except Unavailable:  # storage is down, which says nothing of the model
            raise
        except Problem as cause:
            log.warning(
                "%s:%d did not load, so its Triton config has the declared shapes until its next "
                "check: %s",
                *(version.model, version.number, cause),
            )
            return version.declared.model_copy(update={"optional_inputs": []})

    def _load(self, version: UnrecordedVersion, folder: Path) -> Signature:
        blobs = {extent.blob for file in version.files for extent in file.extents}
        paths = {blob: str(self._registry.storage.fetch(blob_key(blob), folder)) for blob in blobs}
        files = {
            file.path: [LocalExtent(paths[blob], *span) for blob, *span in file.extents]
            for file in version.files
        }
        request = SignatureRequest(
            version=ModelInput(files=files, identities=version.identities),
            # Every worker has a CPU, and few have the policy's provider.
            runtime=Runtime(custom_op_libraries=version.runtime.custom_op_libraries),
        )
        never = threading.Event()
        return self._sandbox.run(SIGNATURE, request, folder, progress=lambda _: None, stop=never)
