"""A tool per verb, from its declaration."""

from typing import Any, ClassVar

from pydantic import ConfigDict

from verbfleet.errors import Refusal
from verbfleet.interfaces.client.transport import Transport
from verbfleet.interfaces.mcp.base import Started, Tool, Waits, lean
from verbfleet.schemas.base import Name
from verbfleet.schemas.canonical import JsonObject
from verbfleet.schemas.packs import VerbInfo


class Options(Waits):
    queue: Name | None = None
    """Leave this out unless told of a queue."""


class Submit(Tool):
    """The arguments are the request, which the verb judges, and the `Options` that it has no field for."""

    model_config = ConfigDict(extra="allow")

    verb: ClassVar[VerbInfo]
    read_only = False

    def call(self, transport: Transport) -> Started:
        request: dict[str, Any] = dict(self.model_extra or {})
        if "meta" in request:
            raise Refusal("unknown key 'meta': whoever started this server chose its scope and actor")
        options = Options.parse(
            {key: request.pop(key) for key in self._options() if key in request}, "the call"
        )
        job = transport.submit(self.verb.name, {**request, "meta": {"queue": options.queue}})
        return Started(job, options.wait_seconds)

    @classmethod
    def description(cls) -> str:
        return (
            f"{' '.join([cls.verb.summary, *cls.verb.description.split()])} Returns a job: its outcome is "
            f"`{cls.verb.ready_outcome}` with its product in `result`, or `blocked` with `error` "
            "saying what to change."
        )

    @classmethod
    def input_schema(cls) -> JsonObject:
        schema = lean(cls.verb.request_schema)
        schema["properties"] |= cls._options()
        return schema

    @classmethod
    def _options(cls) -> JsonObject:
        taken = cls.verb.request_schema.get("properties", {})
        return {
            key: field
            for key, field in lean(Options.model_json_schema())["properties"].items()
            if key not in taken
        }


def tool_for(declared: VerbInfo) -> type[Tool]:
    class SubmitThis(Submit):
        tool_name = declared.name
        verb = declared

    return SubmitThis
