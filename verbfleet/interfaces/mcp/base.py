"""What a tool is, and what it works through."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from inspect import cleandoc
from typing import Annotated, Any, ClassVar

from pydantic import Field

from verbfleet.interfaces.client.transport import Transport
from verbfleet.schemas.base import Document
from verbfleet.schemas.canonical import JsonObject
from verbfleet.schemas.job import Job

WAIT_SECONDS = 45
"""Under the minute after which most clients give up on a call."""


@dataclass(frozen=True)
class Access:
    """One caller's way to the fleet."""

    transport: Transport
    wait: Callable[[Job, float], Awaitable[Job]]


@dataclass(frozen=True)
class Started:
    """A job that the call set going. It is waited for, and its failure is the call's."""

    job: Job
    wait_seconds: float
    view: Callable[[Job], JsonObject] | None = None
    """The result if the job succeeds, in place of the job itself. Runs on a thread."""


@dataclass(frozen=True)
class Picture:
    png: bytes
    about: JsonObject


class Tool(Document):
    """A tool's arguments. Its docstring and theirs are what the agent reads."""

    tool_name: ClassVar[str]
    read_only: ClassVar[bool] = True

    def call(self, transport: Transport) -> "JsonObject | Started | Picture":
        """Runs on a thread."""
        raise NotImplementedError

    @classmethod
    def description(cls) -> str:
        return " ".join(cleandoc(cls.__doc__ or "").split())

    @classmethod
    def input_schema(cls) -> JsonObject:
        return lean(cls.model_json_schema())


class Waits(Document):
    wait_seconds: Annotated[float, Field(ge=0, le=300)] = WAIT_SECONDS
    """How long to wait for the job to end or ask a question. The job goes on either way."""


class Selects(Document):
    pointer: Annotated[str, Field(pattern=r"^(/.*)?$", max_length=1000)] = ""
    """A JSON Pointer to the one part wanted, such as /question/answer_schema."""
    offset: Annotated[int, Field(ge=0)] = 0
    """Items, keys or characters of that part to skip, to read on after a cut."""


def lean(schema: JsonObject) -> JsonObject:
    """Without what only repeats the tool's and the arguments' names."""
    properties: dict[str, Any] = {
        name: {key: value for key, value in field.items() if key != "title"}
        for name, field in schema.get("properties", {}).items()
    }
    kept = {key: value for key, value in schema.items() if key not in ("title", "description")}
    return kept | {"properties": properties}
