"""The operator's settings. Each is an environment variable: `ONNXGATE_` and its name."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import ByteSize, Field, PositiveFloat, PositiveInt, ValidationError, field_validator
from pydantic_settings import BaseSettings, SettingsConfigDict

from onnxgate.cores import usable_cores
from onnxgate.domain.documents.validation import invalid_document
from onnxgate.domain.limits import GIB, MAX_REQUEST_BYTES, Limits

PREFIX = "ONNXGATE_"
_LIMITS = Limits()


class Settings(BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix=PREFIX, env_ignore_empty=True, use_attribute_docstrings=True, frozen=True
    )

    data_dir: Path = Path("onnxgate-data")
    """Holds scratch space, and also the database, broker and files unless they have a URL."""
    database_url: str | None = None
    """A PostgreSQL URL."""
    broker_url: str | None = None
    """A Redis URL."""
    storage_url: str | None = None
    """A folder that all processes share, or `s3://bucket/prefix`."""
    cache_bytes: ByteSize = ByteSize(20 * GIB)
    """How much of S3 storage a machine keeps on its own disk."""
    public_url: str | None = None
    """The address at which others reach the API, for callbacks and links."""

    signing_key_file: Path | None = None
    """The private key that signs evidence, for machines that share one."""
    default_policy: Path | None = None
    """A policy file that each new model starts with."""
    custom_op_dir: Path | None = None
    """Where a worker finds the custom-operator libraries that policies name."""
    allowed_destinations: str = ""
    """Hosts, `*.domain`s and networks for webhooks and check services. Empty: any public one."""
    webhook_retry_seconds: PositiveFloat = 5
    """The pause before a delivery's first retry. Later pauses grow from it."""

    max_upload_bytes: ByteSize = ByteSize(20 * GIB)
    """The largest upload."""
    disk_reserve_bytes: ByteSize = ByteSize(256 * 2**20)
    """The free space that uploads must leave. It is at most a tenth of the disk."""
    max_unpacked_bytes: ByteSize = ByteSize(_LIMITS.max_unpacked_bytes)
    """The largest unpacked size of an archive."""
    max_archive_entries: PositiveInt = _LIMITS.max_archive_entries
    """The largest number of entries in an archive."""
    max_json_bytes: ByteSize = ByteSize(_LIMITS.max_json_bytes)
    """The largest golden file in JSON or another text format."""
    max_request_bytes: ByteSize = ByteSize(MAX_REQUEST_BYTES)
    """The largest JSON or YAML request, such as a policy or a recipe."""
    max_graph_depth: PositiveInt = _LIMITS.max_graph_depth
    """How deep subgraphs may nest."""
    job_seconds: PositiveFloat = 600
    """How long one stage of a job (reading, editing, recording, checking) may take."""
    job_memory_bytes: ByteSize = ByteSize(16 * GIB)
    """How much memory one stage of a job may ask for."""
    job_threads: PositiveInt = Field(default_factory=lambda: min(usable_cores(), 8))
    """onnxruntime's threads in a job. By default the cores or the CPU quota, up to 8."""

    lease_seconds: PositiveFloat = 15
    """How long a worker keeps its job without renewing the lease."""
    max_attempts: PositiveInt = 5
    """How many times a job is started before it fails permanently."""
    drain_seconds: Annotated[float, Field(ge=0)] = 25
    """How long running requests and jobs get to finish after SIGTERM."""
    read_timeout_seconds: PositiveFloat = 60
    """How long a request may take to arrive, and how long an upload or download may stall."""
    database_timeout_seconds: PositiveFloat = 5
    """How long the API and the workers wait for PostgreSQL to say anything."""
    api_threads: Annotated[int, Field(ge=2)] = 32
    """Threads of each API process, apart from transfers. At most half of them wait for jobs."""
    api_transfers: PositiveInt = 128
    """How many uploads and downloads each API process serves at once."""
    log_format: Literal["text", "json"] = "text"
    """`json` writes JSON Lines."""
    log_level: Literal["debug", "info", "warning", "error"] = "info"
    """The least severe message that is logged."""

    @field_validator("data_dir", "default_policy", "custom_op_dir")
    @classmethod
    def _absolute(cls, path: Path | None) -> Path | None:
        return path and path.expanduser().resolve()

    @property
    def scratch_dir(self) -> Path:
        return self.data_dir / "scratch"

    @property
    def signing_key_path(self) -> Path:
        # Links are not resolved, because Kubernetes replaces a secret by moving one.
        return (self.signing_key_file or self.data_dir / "signing-key.pem").expanduser().absolute()

    @property
    def limits(self) -> Limits:
        return Limits.model_validate(self, from_attributes=True)


def load_settings(data_dir: Path | None = None) -> Settings:
    try:
        return Settings(data_dir=data_dir) if data_dir else Settings()
    except ValidationError as error:
        faults = [(f"{PREFIX}{fault['loc'][0]}".upper(), fault["msg"]) for fault in error.errors()]
        raise invalid_document("the settings", faults) from None
