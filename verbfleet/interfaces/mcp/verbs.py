"""A tool per verb, from its declaration."""

from typing import Any, ClassVar

from pydantic import ConfigDict

from verbfleet.errors import Refusal
from verbfleet.interfaces.client.transport import Transport
from verbfleet.interfaces.mcp.base import Started, Tool, Waits, lean
from verbfleet.schemas.base import Name
from verbfleet.schemas.canonical import JsonObject
from verbfleet.workflow.verb import Verb


class Submit(Tool, Waits):
    """The arguments that are not named here are the request, which the verb itself judges."""

    model_config = ConfigDict(extra="allow")

    verb: ClassVar[Verb[Any]]
    read_only = False

    queue: Name | None = None
    """Leave this out unless told of a queue."""

    def call(self, transport: Transport) -> Started:
        request = self.model_extra or {}
        if "meta" in request:
            raise Refusal("unknown key 'meta': whoever started this server chose its scope and actor")
        job = transport.submit(self.verb.name, {**request, "meta": {"queue": self.queue}})
        return Started(job, self.wait_seconds)

    @classmethod
    def description(cls) -> str:
        return (
            f"{cls.verb.summary} Returns a job: its outcome is `{cls.verb.ready_outcome}` with its "
            "product in `result`, or `blocked` with `error` saying what to change."
        )

    @classmethod
    def input_schema(cls) -> JsonObject:
        schema = lean(cls.verb.request.model_json_schema())
        del schema["properties"]["meta"], schema["$defs"]["Meta"]
        if not schema["$defs"]:
            del schema["$defs"]
        schema["properties"] |= super().input_schema()["properties"]
        return schema


def tool_for(declared: Verb[Any]) -> type[Tool]:
    class SubmitThis(Submit):
        tool_name = declared.name
        verb = declared

    return SubmitThis
