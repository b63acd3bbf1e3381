"""What a pack offers and a verb takes, as told to those who do not have the code."""

from pydantic import Field

from verbfleet.schemas.canonical import JsonObject
from verbfleet.schemas.job import Report, Role

GROUP = "verbfleet.packs"
"""Of entry points."""


class VerbInfo(Report):
    name: str
    summary: str
    ready_outcome: str
    checks: dict[str, str]
    description: str = ""
    """The rest of its docstring."""
    role: Role = "submit"
    """The least role that may send it over HTTP."""
    request_schema: JsonObject = Field(default_factory=dict)
    """Without `meta`, which every verb takes."""
    product_schema: JsonObject = Field(default_factory=dict)


class PackStatus(Report):
    """A pack as one process found it. With an `error` it did not load, and has no version or digest."""

    name: str
    version: str | None = None
    sha256: str | None = None
    """Of its files."""
    error: str | None = None
    nodes: list[str] = Field(default_factory=list)
    nodes_error: str | None = None
    """Why its nodes cannot be used. Its verbs can."""

    @property
    def provides(self) -> list[str]:
        """The `needs` of the jobs that a worker with this pack can take."""
        return [] if self.error else [self.name, f"{self.name}@{self.version}"]


class PackManifest(Report):
    name: str
    version: str
    sha256: str
    verbs: list[VerbInfo]
    nodes: list[JsonObject] = Field(default_factory=list)
    """Their contracts."""
    recipes: dict[str, JsonObject] = Field(default_factory=dict)


class WorkerPacks(Report):
    worker: str
    packs: list[PackStatus]
