"""How a verb is declared, and the three ways an attempt at one can end."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Generic, TypeVar

from verbfleet.schemas.base import Document
from verbfleet.schemas.canonical import JsonObject
from verbfleet.schemas.job import Findings, Question, Request

if TYPE_CHECKING:
    from verbfleet.workflow.context import Context

R = TypeVar("R", bound=Request)


@dataclass(frozen=True)
class Done:
    """The job is over."""

    findings: Findings
    envelope: JsonObject | None = None
    """The signed form of `findings.receipt`, stored beside it."""


@dataclass(frozen=True)
class Ask:
    """The job gives up its slot until somebody answers. It resumes with `memory` and the answer."""

    question: Question
    memory: JsonObject = field(default_factory=dict)
    barred: Sequence[str] = ()
    """Actors whose answers are refused."""
    needs_actor: bool = False
    """Whether an anonymous answer is refused."""


@dataclass(frozen=True)
class ChildJob:
    verb: str
    request: JsonObject


@dataclass(frozen=True)
class Spawn:
    """The job gives up its slot until these children have ended. It resumes with `memory`."""

    children: Sequence[ChildJob]
    memory: JsonObject = field(default_factory=dict)


Ending = Done | Ask | Spawn


@dataclass(frozen=True)
class Verb(Generic[R]):
    """The one declaration from which a verb's task, route, MCP tool and reference page derive."""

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

    @property
    def task_name(self) -> str:
        return f"verbfleet.{self.name}"
