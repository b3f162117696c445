"""How server processes log: to standard error, each line with its request's or job's id."""

import json
import logging
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import UTC, datetime
from types import MappingProxyType

from onnxgate.settings import Settings

#: The fields that every line of the current request or job carries.
log_context: ContextVar[Mapping[str, object]] = ContextVar("log", default=MappingProxyType({}))


@contextmanager
def logging_with(**fields: object) -> Iterator[None]:
    token = log_context.set(fields)
    try:
        yield
    finally:
        log_context.reset(token)


def configure_logging(settings: Settings) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_JsonLines() if settings.log_format == "json" else _TextLines())
    level = logging.getLevelNamesMapping()[settings.log_level.upper()]
    logging.basicConfig(level=max(level, logging.WARNING), handlers=[handler])
    logging.captureWarnings(True)
    for ours in ("onnxgate", "onnxgate_workers"):
        logging.getLogger(ours).setLevel(level)


class _JsonLines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": _time_of(record),
            "level": record.levelname.lower(),
            "logger": record.name,
            "process": record.process,
            "message": record.getMessage(),
            **_fields_of(record),
        }
        if record.exc_info:
            line["exception"] = self.formatException(record.exc_info)
        return json.dumps(line, default=str)


class _TextLines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        fields = "".join(f" {name}={value}" for name, value in _fields_of(record).items())
        line = f"{_time_of(record)} {record.levelname} {record.name}: {record.getMessage()}{fields}"
        if not line.isprintable():  # a name or a path must not forge a line of its own
            line = "".join(c if c.isprintable() else ascii(c)[1:-1] for c in line)
        return f"{line}\n{self.formatException(record.exc_info)}" if record.exc_info else line


def _fields_of(record: logging.LogRecord) -> dict[str, object]:
    """A line's own fields are passed as `extra={"fields": …}`."""
    return {**log_context.get(), **getattr(record, "fields", {})}


def _time_of(record: logging.LogRecord) -> str:
    return datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
