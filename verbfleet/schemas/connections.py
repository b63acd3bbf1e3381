"""A named way into a user's own system, and how a request reads from one and writes to one."""

import re
from datetime import datetime
from typing import Annotated, Any, Literal, Self

from pydantic import ConfigDict, Field, model_validator

from verbfleet.schemas.base import Document, Name
from verbfleet.schemas.canonical import JsonObject
from verbfleet.schemas.inputs import FileFormat

Mode = Literal["replace", "append", "merge"]
Line = Annotated[str, Field(pattern=r"^[^\x00-\x1f]*$", max_length=1000)]

DATABASE_KINDS = ("postgresql", "sqlite")


class NewConnection(Document):
    name: Name
    url: Annotated[Line, Field(min_length=1)]
    """`postgresql://user@host/database`, `sqlite:///file`, `s3://bucket/prefix`, `https://host/path`, or a
    folder. It holds no secret."""
    password_env: Annotated[str, Field(pattern=r"^[A-Za-z_][A-Za-z0-9_]{0,127}$")] | None = None
    """The name of the workers' environment variable that holds the password, secret key or token."""
    header: Annotated[str, Field(pattern=r"^[A-Za-z0-9-]{1,64}$")] | None = None
    """For HTTP: the header that carries the secret, if it is not a bearer token or a user's password."""
    writable: bool = False
    """Lets requests and packs write through it."""


class Connection(NewConnection):
    """A database, bucket, folder or web address that a scope's requests and packs can name."""

    model_config = ConfigDict(extra="allow")

    kind: str
    """`postgresql`, `sqlite`, `s3`, `folder` or `http`."""
    restricted: bool
    """It was added over HTTP, so each use is held to the hosts, folders and variables that are allowed."""
    added_by: str | None
    added_at: datetime


class Source(Document):
    """In place of an input's value: the rows of a query, or the files at a path."""

    connection: Name = Field(alias="$source")
    query: Annotated[str, Field(pattern=r"^[^\x00]+$", max_length=100_000)] | None = None
    """For a database: one SELECT, in its own dialect."""
    params: dict[str, str | int | float | bool | None] = Field(default_factory=dict)
    """A value for each `$name` in the query."""
    path: Line | None = None
    """For anything else: a file, folder or glob under the connection's URL."""
    format: FileFormat | None = None
    """Unset, each file's name or content tells."""

    @model_validator(mode="after")
    def _one_way(self) -> Self:
        if (self.query is None) == (self.path is None):
            raise ValueError("give either `query` or `path`")
        if self.params and self.query is None:
            raise ValueError("`params` go with a `query`")
        return self


class Write(Document):
    """An output to write through a connection, once the run has passed its checks."""

    output: Annotated[Line, Field(min_length=1)]
    """`step.port`, or a step or port that only one output has."""
    to: Name
    """A writable connection."""
    target: Annotated[Line, Field(min_length=1)]
    """A table, `schema.table`, or a path under the connection's URL."""
    mode: Mode
    keys: Annotated[list[Line], Field(max_length=32)] = Field(default_factory=list)
    """For `merge`: the columns that identify a row."""
    format: Literal["parquet", "csv", "plain-csv", "jsonl"] | None = None
    """For a file. Unset, its name tells."""

    @model_validator(mode="after")
    def _keys_fit_mode(self) -> Self:
        if self.mode == "merge" and not self.keys:
            raise ValueError("`merge` needs `keys` (--key), the columns that identify a row")
        if self.keys and self.mode != "merge":
            raise ValueError(f"`keys` (--key) go with `merge`, not with `{self.mode}`")
        return self


def source_from(connection: Connection, text: str) -> JsonObject:
    """From what a person types: a path or, for a database, a query or just a table's name."""
    if connection.kind not in DATABASE_KINDS:
        return {"$source": connection.name, "path": text}
    is_table = re.fullmatch(r'(\w+|"[^"]+")(\.(\w+|"[^"]+"))?', text)
    return {"$source": connection.name, "query": f"select * from {text}" if is_table else text}


def is_source(value: Any) -> bool:
    return isinstance(value, dict) and "$source" in value
