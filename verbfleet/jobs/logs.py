"""Log records that carry their job's id, scope and recipe, and never its data."""

import json
import logging
import sys
import traceback
from contextvars import ContextVar
from datetime import UTC, datetime
from typing import Any

current_job: ContextVar[dict[str, Any] | None] = ContextVar("current_job", default=None)
"""The fields that every record gets while a job runs."""


def fields(**values: Any) -> dict[str, Any]:
    """Pass as `extra=` to add keys to a record."""
    return {"fields": values}


def whereabouts(error: BaseException) -> dict[str, Any]:
    """An exception's type and frames. Its text is left out, since it may quote a cell."""
    frames = traceback.extract_tb(error.__traceback__)
    return {
        "exception": type(error).__name__,
        "frames": [f"{frame.filename}:{frame.lineno} in {frame.name}" for frame in frames],
    }


class Formatter(logging.Formatter):
    """A JSON object per line, or the same as `key=value` for a terminal."""

    def __init__(self, worker: str, *, as_json: bool) -> None:
        super().__init__()
        self._worker = worker
        self._as_json = as_json

    def format(self, record: logging.LogRecord) -> str:
        time = datetime.fromtimestamp(record.created, UTC)
        more = {**(current_job.get() or {}), **getattr(record, "fields", {})}
        if record.exc_info and record.exc_info[1] is not None:
            more |= whereabouts(record.exc_info[1])
        more = {name: value for name, value in more.items() if value is not None}
        level, message = record.levelname.lower(), record.getMessage().strip()
        if not self._as_json:
            pairs = "".join(f" {name}={value}" for name, value in more.items())
            return f"{time.astimezone():%H:%M:%S} {level:7} {message}{pairs}"
        head = {"time": time.isoformat(timespec="milliseconds"), "level": level, "message": message}
        return json.dumps({**head, "worker": self._worker, **more}, default=str)


def log_to_stderr(worker: str, level: str) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(Formatter(worker, as_json=not sys.stderr.isatty()))
    # Below WARNING, libraries log the messages and statements that pass through them.
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.getLogger("verbfleet").setLevel(level)
    logging.captureWarnings(True)
