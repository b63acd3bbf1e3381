"""The tools file."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Discriminator, Field, Tag, field_validator, model_validator

from case_planner.answers import Scalar
from case_planner.base import Json, Model
from case_planner.tools.statements import parameter_names

PATH_PARAMETER = re.compile(r"\{([^{}/]+)\}")
HeaderName = Annotated[str, Field(pattern=r"^[A-Za-z0-9_-]+$")]
Method = Annotated[
    Literal["GET", "POST", "PUT", "PATCH", "DELETE"],
    BeforeValidator(lambda method: method.upper() if isinstance(method, str) else method),
]


class Parameter(Model):
    place: Literal["path", "query", "header", "body"] = Field(default="body", alias="in")
    required: bool = False
    shape: Json = Field(default={}, alias="schema")
    """Its JSON Schema. Values are converted to its `type`, and held to its `enum` and `required` keys."""


class Envelope(Model):
    """What a reply has around its business fields."""

    data: str | None = None
    """The key, or dotted path, that holds them."""
    drop: list[str] = []
    """Other keys of the envelope, such as `message`. Any that is not named is kept."""
    success: dict[str, Scalar] = {}
    """What a good reply has, such as `code: 0`."""


class Sql(Model):
    connection: str
    statement: str
    once: bool = True
    """Record each entity in the target's table `verbfleet_writes`, in the transaction that makes it."""


class Http(Model):
    connection: str
    method: Method
    path: str
    parameters: dict[str, Parameter] | None = None
    """Unset, it takes any argument: in the query of a GET or DELETE, and otherwise in the body."""
    headers: dict[HeaderName, Annotated[str, Field(pattern=r"^[ -~]*$")]] = {}
    body: Literal["json", "form", "value"] = "json"
    """With `value`, the argument `body` is the whole JSON body, such as a list."""
    idempotency_header: HeaderName | None = None
    """The header by which the service knows a request that it has seen."""
    idempotency_required: bool = False
    """It refuses a request with no such header, so a command makes up a key each time that it is run."""

    @field_validator("headers")
    @classmethod
    def _no_secret(cls, headers: dict[str, str]) -> dict[str, str]:
        for name in headers:
            if re.search(r"authorization|cookie|api-?key|token|secret", name, re.IGNORECASE):
                raise ValueError(
                    f"{name} would put a secret in manifests; use the connection's --password-env"
                )
        return headers


class Options(Model):
    makes: str | None = None
    """The type of entity that it creates."""
    does: str | None = None
    """The type of action that it takes."""
    description: str = ""
    defaults: Json = {}
    """For arguments that a case leaves out. In text, `{unique}` differs for each entity that is made."""
    envelope: Envelope | None = None
    hide: list[str] = []
    """Fields that come back and must not be kept, such as a token."""
    timeout: float = Field(default=30, gt=0, le=600)


class Tool(Options):
    name: str = Field(min_length=1)
    sql: Sql | None = None
    http: Http | None = None

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if (self.sql is None) == (self.http is None):
            raise ValueError(f"the tool {self.name} needs one of `sql` and `http`")
        if not (self.makes or self.does):
            raise ValueError(f"the tool {self.name} needs `makes` or `does`")
        if unknown := [name for name in self.defaults if not self.takes(name)]:
            raise ValueError(f"the tool {self.name} has a default for {unknown[0]!r}, which it does not take")
        return self

    @property
    def connection(self) -> str:
        call = self.sql or self.http
        assert call is not None
        return call.connection

    @property
    def parameters(self) -> dict[str, Parameter]:
        if self.http is None:
            return dict.fromkeys(
                parameter_names(self.sql.statement if self.sql else ""), Parameter(required=True)
            )
        declared = self.http.parameters or {}
        in_path = {
            name: declared.get(name, Parameter()).model_copy(update={"place": "path", "required": True})
            for name in PATH_PARAMETER.findall(self.http.path)
        }
        return declared | in_path

    @property
    def takes_any(self) -> bool:
        return self.http is not None and (self.http.parameters is None or "*" in self.http.parameters)

    def takes(self, argument: str) -> bool:
        return self.takes_any or argument in self.parameters

    def summary(self) -> Json:
        """What an answerer needs to know of it."""
        arguments = {
            name: parameter.shape
            | ({"default": self.defaults[name]} if name in self.defaults else {})
            | ({"isRequired": True} if parameter.required and name not in self.defaults else {})
            for name, parameter in self.parameters.items()
            if name != "*"
        }
        call = f"{self.http.method} {self.http.path}" if self.http else self.sql and self.sql.statement
        facts: Json = {
            "name": self.name,
            "makes": self.makes,
            "does": self.does,
            "description": self.description,
        }
        facts |= {"call": call}
        more = {"arguments": arguments, "takesOtherArguments": self.takes_any}
        return {key: value for key, value in (facts | more).items() if value}


class OpenApi(Model):
    connection: str
    spec: Json | str | None = None
    """The description itself. In a tools file, the name of a JSON or YAML file beside it."""
    spec_path: str | None = None
    """Or where the service serves it."""
    only: list[str] | None = None
    """The operations to use. Unset, all."""
    operations: dict[str, Options] = {}
    """What the description does not say, by operation."""
    envelope: Envelope | None = None
    headers: dict[str, str] = {}
    idempotency_header: HeaderName | None = None
    timeout: float = Field(default=30, gt=0, le=600)


class OpenApiTools(Model):
    openapi: OpenApi


class Query(Model):
    path: str | None = None
    """To GET, with `{id}` in it."""
    sql: str | None = None
    """Or a SELECT with `:id` in it."""
    data: str | None = None
    """The key, or dotted path, of the records in the reply."""
    next: str | None = None
    """Likewise of the link to the next page. Unset, the `Link` header is followed."""

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if (self.path is None) == (self.sql is None):
            raise ValueError("give one of `path` and `sql`")
        return self


class CaseSystem(Model):
    connection: str
    case: Query | None = None
    plan: Query | None = None
    fields: dict[Literal["id", "title", "preconditions", "steps", "expected", "data"], str] = {}
    """Where a record has each part, if its own names do not say."""


def _kind_of_entry(entry: Any) -> str:
    is_description = isinstance(entry, OpenApiTools) or (isinstance(entry, dict) and "openapi" in entry)
    return "description" if is_description else "tool"


class ToolsFile(Model):
    tools: list[
        Annotated[
            Annotated[Tool, Tag("tool")] | Annotated[OpenApiTools, Tag("description")],
            Discriminator(_kind_of_entry),
        ]
    ]
    terms: dict[str, dict[str, Scalar]] = {}
    """By argument, the words that cases use for its values, such as `tier: {金卡: gold}`."""
    case_system: CaseSystem | None = None


class Target(Model):
    """A connection, with no secret."""

    kind: str
    url: str
    password_env: str | None = None
    header: str | None = None


class Toolbox(Model):
    """A tools file with a tool for each operation."""

    tools: list[Tool]
    terms: dict[str, dict[str, Scalar]]

    def named(self, name: str | None) -> Tool | None:
        return next((tool for tool in self.tools if tool.name == name), None)

    def usable(self, *, making: bool) -> list[Tool]:
        """Any tool can take a step, since that only binds it. One is run only if it says what it makes."""
        return [tool for tool in self.tools if tool.makes or not making]

    def fitting(self, kind: str, *, making: bool) -> list[Tool]:
        usable, wanted = self.usable(making=making), _plain(kind)
        declared = [
            tool for tool in usable if _plain((tool.makes if making else tool.does) or tool.name) == wanted
        ]
        return declared or [tool for tool in usable if _plain(tool.name) == wanted]


def _plain(name: str) -> str:
    """`refundOrder` and `refund_order` are one name."""
    return re.sub(r"[\W_]", "", name).casefold()
