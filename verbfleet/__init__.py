"""A Celery worker fleet that runs data recipes. These, `nodes` and `testing` are its public names."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from verbfleet.connectors.databases.transaction import Transaction
    from verbfleet.errors import ConnectionFailed, Refusal, StepFailed, Unanswered, VerbfleetError
    from verbfleet.interfaces.client.async_client import AsyncClient
    from verbfleet.interfaces.client.client import Client
    from verbfleet.schemas.connections import Connection
    from verbfleet.schemas.documents import read_document
    from verbfleet.schemas.inputs import BlobRef
    from verbfleet.schemas.job import Job, Question
    from verbfleet.workflow.flow import Flow
    from verbfleet.workflow.pack import Pack
    from verbfleet.workflow.steps import Retry

__all__ = [
    "AsyncClient",
    "BlobRef",
    "Client",
    "Connection",
    "ConnectionFailed",
    "Flow",
    "Job",
    "Pack",
    "Question",
    "Refusal",
    "Retry",
    "StepFailed",
    "Transaction",
    "Unanswered",
    "VerbfleetError",
    "read_document",
]

# Imported on first use: the sandbox and `verbfleet --help` load this package too, and need none of them.
_HOMES = {
    "AsyncClient": "interfaces.client.async_client",
    "Question": "schemas.job",
    "Client": "interfaces.client.client",
    "Job": "schemas.job",
    "BlobRef": "schemas.inputs",
    "Connection": "schemas.connections",
    "Transaction": "connectors.databases.transaction",
    "read_document": "schemas.documents",
    "Flow": "workflow.flow",
    "Pack": "workflow.pack",
    "Retry": "workflow.steps",
    **dict.fromkeys(("ConnectionFailed", "Refusal", "StepFailed", "Unanswered", "VerbfleetError"), "errors"),
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'verbfleet' has no attribute {name!r}")
    return getattr(importlib.import_module(f"verbfleet.{_HOMES[name]}"), name)
