"""Matches what a caller gave to the entry ports of a plan."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import Any

from verbfleet.engine.compiler.diagnostics import closest
from verbfleet.engine.compiler.plan import Plan, PortRef
from verbfleet.errors import Refusal
from verbfleet.schemas.canonical import JsonObject, canonical, compact, pin_of
from verbfleet.schemas.inputs import BlobRef, FileFormat, ManyFiles

INVALID = "execution_input_invalid"
ORDERED = ("records", "dataset", "file")


@dataclass(frozen=True)
class Entry:
    port: PortRef
    encoding: FileFormat
    pin: str
    data: bytes | None = None
    """A literal's bytes. A file's stay in the blob store until a step needs them."""
    text_encoding: str = ""
    """What the step's `encoding` parameter declares for a text file."""
    files: tuple["Entry", ...] = ()
    """Set where it is made of many. Its `pin` then only identifies that list."""
    name: str = ""
    """Of one file among many."""

    @property
    def reference(self) -> JsonObject:
        """As a request names it, once it is in the blob store."""
        if self.files:
            return {"$blobs": [file.reference for file in self.files]}
        return {"$blob": self.pin, "format": self.encoding} | ({"name": self.name} if self.name else {})

    @property
    def identity(self) -> str:
        """Equal for equal bytes that are read alike, so a text hits whether it came inline or as a file."""
        as_text = self.port.port_type in ("text", "artifact") and self.encoding in ("auto", "text", "csv")
        if self.encoding == "string" and self.data is not None:
            as_text = not self.data.startswith(b"\xef\xbb\xbf") and b"\0" not in self.data
        identity = f"{self.port.port_type}:{'text' if as_text else self.encoding}:{self.pin}"
        return f"{identity}:{self.text_encoding}" if self.text_encoding else identity

    def holds_the_same_as(self, other: "Entry") -> bool:
        return self.identity == other.identity or (self.pin, self.encoding) == (other.pin, other.encoding)


def bind_entries(plan: Plan, given: Mapping[str, Any], *, spare: Collection[str] = ()) -> dict[str, Entry]:
    """Entries by `step.port`. A key that matches no entry is refused, unless it is in `spare`."""
    bound: dict[str, Entry] = {}
    faults: list[JsonObject] = []
    meant: set[str] = set()
    spare = {*spare, *unread_tables(plan, given)}
    for key, value in given.items():
        ports = ports_named(plan, key)
        names = [port.name for port in ports]
        meant.update(names)
        if len(ports) > 1 and not _share_a_table(ports):
            faults.append(_fault(f"input {key!r} is ambiguous; name it {' or '.join(names)}", options=names))
        elif not ports and key not in spare:
            faults.append(_unknown(plan, key))
            meant.update(port.name for port in ports_named(plan, faults[-1].get("suggestion", "")))
        elif twice := next((port for port in ports if port.name in bound), None):
            faults.append(_fault(f"input {twice.name} is given twice", twice))
        elif ports:
            entry = _entry(ports[0], value)
            if entry.data is None:
                entry = replace(entry, text_encoding=declared_encoding(plan, ports[0]))
            for port in ports:
                files = tuple(replace(file, port=port) for file in entry.files)
                bound[port.name] = replace(entry, port=port, files=files)
    for port in plan.entries:
        if port.required and port.name not in meant:
            message = (
                f"step {port.step_id!r} needs the input {port.name} ({port.port_type}), and none was given"
            )
            if port.port_type == "dataset":
                meant |= {other.name for other in ports_named(plan, port.port)}
                hint = (
                    f". Did you mean the step {close!r}?"
                    if (close := closest(port.port, plan.steps.keys() - {port.step_id}))
                    else ""
                )
                message = f"step {port.step_id!r} reads the table {port.port!r}, which is"
                message += f" neither a step nor a given input{hint}"
            faults.append(_fault(message, port))
    if faults:
        raise Refusal(faults[0]["message"], code=INVALID, diagnostics=faults)
    return bound


def declared_encoding(plan: Plan, port: PortRef) -> str:
    """A text port gets its file already decoded, so its step's parameter takes effect before the step."""
    step = plan.steps[port.step_id]
    is_text = port.port_type == "text" and step.contract.origin == "builtin"
    return str(step.params.get("encoding", "")) if is_text else ""


def unread_tables(plan: Plan, given: Collection[str]) -> list[str]:
    """Queries may be given more tables than they read. While one is missing, those count as misspelled."""
    fed = {port.name for key in given for port in ports_named(plan, key)}
    is_complete = all(port.name in fed for port in plan.entries if port.required)
    return [key for key in given if plan.queries and is_complete and not ports_named(plan, key)]


def ports_named(plan: Plan, key: str) -> list[PortRef]:
    """By `step.port` or port. A table's name ignores letter case, and a `file` also goes by its step."""
    found = [port for port in plan.entries if key in (port.name, port.port)]
    found = found or [
        p for p in plan.entries if p.port_type == "dataset" and key.lower() in (p.name.lower(), p.port)
    ]
    return found or [port for port in plan.entries if port.port_type == "file" and key == port.step_id]


def input_names(plan: Plan) -> dict[str, PortRef]:
    """Each input under the name that a caller would use: a table once, however many steps read it."""
    return {
        p.port if p.port_type == "dataset" else p.step_id if p.port_type == "file" else p.name: p
        for p in plan.entries
    }


def _share_a_table(ports: list[PortRef]) -> bool:
    return all(port.port_type == "dataset" for port in ports)


def unfit_entry(port: PortRef, cause: str) -> Refusal:
    fault = _fault(f"step {port.step_id!r}, input {port.port!r}: {cause}", port)
    return Refusal(fault["message"], code=INVALID, diagnostics=[fault])


def _entry(port: PortRef, value: Any) -> Entry:
    if isinstance(value, dict) and "$blob" in value:
        file = BlobRef.parse(value, f"the file for {port.name}", code=INVALID)
        return Entry(port, file.format, file.blob)
    if isinstance(value, dict) and "$blobs" in value:
        return _many_files(port, value)
    encoding: FileFormat
    if isinstance(value, str):
        encoding, data = "string", value.encode()
    else:
        # The order of keys means something only in rows, where it is the order of the columns.
        encoding, data = "value", compact(value) if port.port_type in ORDERED else canonical(value)
    return Entry(port, encoding, pin_of(data), data)


def _many_files(port: PortRef, value: JsonObject) -> Entry:
    if port.port_type not in ("dataset", "file"):
        remedy = "a SQL step or `ingest.dataset` reads many as one table, and `run-batch` runs each alone"
        raise unfit_entry(port, f"it takes one file; {remedy}")
    given = ManyFiles.parse(value, f"the files for {port.name}", code=INVALID).files
    files = [Entry(port, f.format, f.blob, name=f.name or f"file {n}") for n, f in enumerate(given, 1)]
    return Entry(port, "auto", pin_of(compact([file.reference for file in files])), files=tuple(files))


def _unknown(plan: Plan, key: str) -> JsonObject:
    names = list(input_names(plan))
    short = closest(key, [port.port for port in plan.entries])
    suggestion = closest(key, names) or (short and ports_named(plan, short)[0].name)
    message = f"the recipe has no input {key[:130]!r}; it takes {', '.join(names) or 'none'}"
    return _fault(message, options=names) | ({"suggestion": suggestion} if suggestion else {})


def _fault(message: str, port: PortRef | None = None, **more: Any) -> JsonObject:
    where = {"step_id": port.step_id, "port": port.port} if port else {}
    return {"code": INVALID, "message": message, **where, **more}
