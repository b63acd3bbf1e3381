"""A Celery worker fleet that runs data recipes. These names are the whole public Python interface."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from verbfleet.errors import VerbfleetError
    from verbfleet.interfaces.client.client import Client
    from verbfleet.schemas.job import Job

__all__ = ["Client", "Job", "VerbfleetError"]

# Imported on first use: the sandbox and `verbfleet --help` load this package too, and need none of them.
_HOMES = {"Client": "interfaces.client.client", "Job": "schemas.job", "VerbfleetError": "errors"}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'verbfleet' has no attribute {name!r}")
    return getattr(importlib.import_module(f"verbfleet.{_HOMES[name]}"), name)
