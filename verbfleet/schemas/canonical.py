"""Canonical JSON, its digests, and strict parsing of JSON from outside."""

import hashlib
import json
import math
import re
from collections.abc import Iterable, Iterator
from decimal import Decimal
from typing import Any

from verbfleet.errors import Refusal, TooLarge

JsonObject = dict[str, Any]

MAX_DEPTH = 64
PIN = re.compile(r"sha256:[0-9a-f]{64}")

_encode = json.JSONEncoder(sort_keys=True, separators=(",", ":"), ensure_ascii=False, allow_nan=False).encode
_encode_in_order = json.JSONEncoder(separators=(",", ":"), ensure_ascii=False, allow_nan=False).encode


def canonical(value: Any) -> bytes:
    return _encode(value).encode()


def compact(value: Any) -> bytes:
    """Like `canonical`, but keys keep their order, which for records is the order of their columns."""
    return _encode_in_order(value).encode()


def joined_parts(parts: Iterable[bytes]) -> Iterator[bytes]:
    """One value's JSON from its parts: either the whole of it, or several arrays of consecutive items."""
    closing = b""
    for part in parts:
        yield b"," + part[1:-1] if closing else part[:-1]
        closing = part[-1:]
    yield closing


def number_or_text(spelled: str) -> float | str:
    """For `json.loads`: a decimal stays text if a float would change it."""
    return float(spelled) if Decimal(repr(float(spelled))) == Decimal(spelled) else spelled


def sha256(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def digest(value: Any) -> str:
    return sha256(canonical(value))


def pin_of(data: bytes) -> str:
    return f"sha256:{sha256(data)}"


def is_pin(value: object) -> bool:
    return isinstance(value, str) and PIN.fullmatch(value) is not None


def parse_json(text: str | bytes, what: str) -> Any:
    """Parse JSON, refusing what `json.loads` would let pass or misread. `what` names it in errors."""

    def unique(pairs: list[tuple[str, Any]]) -> JsonObject:
        found = dict(pairs)
        if len(found) < len(pairs):
            seen: set[str] = set()
            for key, _ in pairs:
                if key in seen:
                    raise Refusal(f"{what} has the key {key!r} twice in one object")
                seen.add(key)
        return found

    try:
        value = json.loads(text, object_pairs_hook=unique)
    except RecursionError:
        raise _too_deep(what) from None
    except ValueError as error:
        raise Refusal(f"{what} is not valid JSON: {error}") from None
    require_json(value, what)
    return value


def require_json(value: Any, what: str) -> None:
    """Refuse a value that has no canonical form, or is nested past the limit."""
    level = [value]
    for _ in range(MAX_DEPTH + 1):
        below: list[Any] = []
        nested = False
        for item in level:
            if isinstance(item, str):
                if not item.isascii():
                    _require_unicode(item, what)
            elif isinstance(item, dict):
                if not all(isinstance(key, str) for key in item):
                    raise Refusal(f"{what} has a key that is not text; put it in quotes")
                below += item
                below += item.values()
                nested = True
            elif isinstance(item, list | tuple):
                below += item
                nested = True
            elif isinstance(item, float):
                if not math.isfinite(item):
                    raise Refusal(f"{what} holds {item}, which JSON cannot; use null for a missing number")
            elif item is not None and not isinstance(item, int):
                raise Refusal(f"{what} holds a {type(item).__name__}, which is not a JSON value")
        if not nested:
            return
        level = below
    raise _too_deep(what)


def _require_unicode(text: str, what: str) -> None:
    try:
        text.encode()
    except UnicodeEncodeError:
        raise Refusal(f"{what} holds half of a surrogate pair, which is not valid Unicode") from None


def _too_deep(what: str) -> TooLarge:
    return TooLarge(f"{what} is nested more than {MAX_DEPTH} levels deep")
