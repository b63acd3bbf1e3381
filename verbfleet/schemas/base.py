"""The base of every document, and the field types that several share."""

from collections.abc import Iterable, Sequence
from difflib import get_close_matches
from typing import Annotated, Any, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from verbfleet.errors import Refusal
from verbfleet.schemas.canonical import JsonObject

Sha256 = Annotated[str, Field(pattern=r"^[0-9a-f]{64}$")]
Pin = Annotated[str, Field(pattern=r"^sha256:[0-9a-f]{64}$")]
Name = Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9_.-]{0,63}$")]
Ref = Annotated[str, Field(min_length=1, max_length=300)]

MAX_DIAGNOSTICS = 20


class Document(BaseModel):
    """A JSON document that refuses unknown keys."""

    model_config = ConfigDict(extra="forbid", use_attribute_docstrings=True, defer_build=True)

    @classmethod
    def parse(cls, value: Any, what: str, *, code: str | None = None) -> Self:
        """Validate a value from outside, with no coercion. The refusal names each field at fault."""
        try:
            return cls.model_validate(value, strict=True)
        except ValidationError as error:
            raise invalid(what, error.errors(include_url=False), cls.model_fields, code) from None

    def to_json(self) -> JsonObject:
        return self.model_dump(mode="json", by_alias=True)


class ToolCode(Document):
    """The code that compiled and ran something, named by its digest."""

    path: Annotated[str, Field(min_length=1, max_length=200)]
    files: Annotated[int, Field(ge=1, le=10_000)]
    sha256: Sha256


def invalid(what: str, errors: Sequence[Any], keys: Iterable[str], code: str | None = None) -> Refusal:
    """Pydantic's errors as a refusal. `keys` are those that the document may have."""
    faults = [_describe(error, keys) for error in errors[:MAX_DIAGNOSTICS]]
    code = code or Refusal.code
    diagnostics = [{"code": code, "message": fault} for fault in faults]
    return Refusal(f"{what} is not valid: {'; '.join(faults)}", code=code, diagnostics=diagnostics)


def _describe(fault: Any, keys: Iterable[str]) -> str:
    path = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in fault["loc"])
    where = clip(path.lstrip("."), 200)
    if fault["type"] == "extra_forbidden":
        close = get_close_matches(where, keys, n=1) if len(fault["loc"]) == 1 else []
        return f"unknown key {where!r}" + (f" (did you mean {close[0]!r}?)" if close else "")
    if fault["type"] == "missing":
        return f"{where!r} is required"
    expects_object = fault["type"] in ("model_type", "dict_type")
    message = "should be an object" if expects_object else fault["msg"].removeprefix("Value error, ")
    return f"{where}: {message}" if where else message


def clip(text: str, limit: int) -> str:
    return text if len(text) <= limit else text[: limit - 1] + "…"
