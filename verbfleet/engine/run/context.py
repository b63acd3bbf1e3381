"""What a run takes from the worker that it runs on."""

from collections.abc import Callable
from dataclasses import dataclass

from verbfleet.sandbox.supervisor import Sandbox
from verbfleet.schemas.job import Progress
from verbfleet.settings import Settings
from verbfleet.store.blobs.store import Blobs


@dataclass(frozen=True)
class RunContext:
    scope: str
    worker: str
    settings: Settings
    sandbox: Sandbox
    blobs: Blobs
    pulse: Callable[[], None]
    report: Callable[[Progress], None]
