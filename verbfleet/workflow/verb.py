"""How a verb is declared, and how an attempt at one can end."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Generic, TypeVar

from verbfleet.schemas.base import Document
from verbfleet.schemas.canonical import JsonObject
from verbfleet.schemas.job import Findings, Request, Role
from verbfleet.schemas.packs import VerbInfo
from verbfleet.store.database.updates import Pause

if TYPE_CHECKING:
    from verbfleet.workflow.context import Context

R = TypeVar("R", bound=Request)


@dataclass(frozen=True)
class Done:
    """The job is over."""

    findings: Findings
    envelope: JsonObject | None = None
    """The signed form of `findings.receipt`, stored beside it."""


Ending = Done | Pause


@dataclass(frozen=True)
class Verb(Generic[R]):
    """The one declaration from which a verb's task, route, MCP tool, form and reference page derive."""

    name: str
    summary: str
    request: type[R]
    product: type[Document]
    ready_outcome: str
    max_elapsed_seconds: float
    checks: Mapping[str, str]
    """What each acceptance check means, by id. The first is that the product fits its template."""
    perform: Callable[[R, "Context"], Ending]
    needs_verified_tools: bool = True
    role_for: Callable[[JsonObject], Role] = lambda request: "submit"
    """The least role that may send this request over HTTP."""
    view: str = ""
    """How the command line and the console show the product, if not as a plain document."""
    needs: str | None = None
    """For a pack's verb, `pack@version`: what a worker must have to go on with a job that has begun."""
    described: VerbInfo | None = None
    """For a pack's verb, which reads its request and writes its product by types of its own."""

    @property
    def task_name(self) -> str:
        return f"verbfleet.{self.name}"

    @cached_property
    def info(self) -> VerbInfo:
        if self.described:
            return self.described
        schema = self.request.model_json_schema()
        del schema["properties"]["meta"], schema["$defs"]["Meta"]
        return VerbInfo(
            name=self.name,
            summary=self.summary,
            ready_outcome=self.ready_outcome,
            checks=dict(self.checks),
            request_schema={key: value for key, value in schema.items() if value != {}},
            product_schema=self.product.model_json_schema(),
        )
