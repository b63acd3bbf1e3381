"""Matches what a caller gave to the entry ports of a plan."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

from verbfleet.engine.compiler.diagnostics import closest
from verbfleet.engine.compiler.plan import Plan, PortRef
from verbfleet.errors import Refusal
from verbfleet.schemas.canonical import JsonObject, canonical, compact, pin_of
from verbfleet.schemas.inputs import BlobRef, FileFormat

INVALID = "execution_input_invalid"


@dataclass(frozen=True)
class Entry:
    port: PortRef
    encoding: FileFormat
    pin: str
    data: bytes | None = None
    """A literal's bytes. A file's stay in the blob store until a step needs them."""

    @property
    def identity(self) -> str:
        """Equal for equal bytes that are read alike, so a text hits whether it came inline or as a file."""
        as_text = self.port.port_type in ("text", "artifact") and self.encoding in ("auto", "text", "csv")
        if self.encoding == "string" and self.data is not None:
            as_text = not self.data.startswith(b"\xef\xbb\xbf") and b"\0" not in self.data
        return f"{self.port.port_type}:{'text' if as_text else self.encoding}:{self.pin}"


def bind_entries(plan: Plan, given: Mapping[str, Any], *, spare: Collection[str] = ()) -> dict[str, Entry]:
    """Entries by `step.port`. A key that matches no entry is refused, unless it is in `spare`."""
    bound: dict[str, Entry] = {}
    faults: list[JsonObject] = []
    meant: set[str] = set()
    for key, value in given.items():
        ports = ports_named(plan, key)
        names = [port.name for port in ports]
        meant.update(names)
        if len(ports) > 1:
            faults.append(_fault(f"input {key!r} is ambiguous; name it {' or '.join(names)}", options=names))
        elif not ports and key not in spare:
            faults.append(_unknown(plan, key))
            meant.add(faults[-1].get("suggestion", ""))
        elif ports and names[0] in bound:
            faults.append(_fault(f"input {names[0]} is given twice", ports[0]))
        elif ports:
            bound[names[0]] = _entry(ports[0], value)
    for port in plan.entries:
        if port.required and port.name not in meant:
            message = (
                f"step {port.step_id!r} needs the input {port.name} ({port.port_type}), and none was given"
            )
            faults.append(_fault(message, port))
    if faults:
        raise Refusal(faults[0]["message"], code=INVALID, diagnostics=faults)
    return bound


def ports_named(plan: Plan, key: str) -> list[PortRef]:
    return [port for port in plan.entries if key in (port.name, port.port)]


def unfit_entry(port: PortRef, cause: str) -> Refusal:
    fault = _fault(f"step {port.step_id!r}, input {port.port!r}: {cause}", port)
    return Refusal(fault["message"], code=INVALID, diagnostics=[fault])


def _entry(port: PortRef, value: Any) -> Entry:
    if isinstance(value, dict) and "$blob" in value:
        file = BlobRef.parse(value, f"the file for {port.name}", code=INVALID)
        return Entry(port, file.format, file.blob)
    encoding: FileFormat
    if isinstance(value, str):
        encoding, data = "string", value.encode()
    else:
        # The order of keys means something only in records, where it is the order of the columns.
        encoding, data = "value", compact(value) if port.port_type == "records" else canonical(value)
    return Entry(port, encoding, pin_of(data), data)


def _unknown(plan: Plan, key: str) -> JsonObject:
    names = [port.name for port in plan.entries]
    short = closest(key, [port.port for port in plan.entries])
    suggestion = closest(key, names) or (short and ports_named(plan, short)[0].name)
    message = f"the recipe has no input {key[:130]!r}; it takes {', '.join(names) or 'none'}"
    return _fault(message, options=names) | ({"suggestion": suggestion} if suggestion else {})


def _fault(message: str, port: PortRef | None = None, **more: Any) -> JsonObject:
    where = {"step_id": port.step_id, "port": port.port} if port else {}
    return {"code": INVALID, "message": message, **where, **more}
