"""Sources and sinks on the command line: `-i PORT=CONNECTION:…`, `--write`, and what a job says of them."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from verbfleet.data.formats.folders import files_at
from verbfleet.errors import Refusal
from verbfleet.interfaces.cli.terminal import plain, say
from verbfleet.interfaces.client.client import Client
from verbfleet.interfaces.exports.wording import counted
from verbfleet.schemas.base import clip
from verbfleet.schemas.canonical import JsonObject
from verbfleet.schemas.connections import Write, source_from
from verbfleet.schemas.job import Job

_NAMED = re.compile(r"([A-Za-z0-9][\w.-]{0,63}):(.*)", re.DOTALL | re.ASCII)
VERBS = {"replace": "replaced", "append": "appended to", "merge": "merged into"}


def source_in(client: Client, argument: str) -> JsonObject | None:
    """None for a file: one that exists under the very name wins."""
    if not (named := _NAMED.fullmatch(argument)) or os.path.lexists(argument):
        return None
    connections = {each.name: each for each in client.connections()}
    if named[1] in connections:
        return source_from(connections[named[1]], named[2])
    if named[2].startswith("//"):
        why = f"a URL is read through a connection: verbfleet connection add NAME {named[1]}://…"
        raise Refusal(f"{why}, and then -i PORT=NAME:PATH", code="usage")
    if len(argument) < 250 and files_at(Path(argument)):
        return None
    hint = f"this scope has {', '.join(connections)}" if connections else "see `verbfleet connection add`"
    why = f"there is no file {clip(argument, 80)!r}, and no connection {named[1]!r}; {hint}"
    raise Refusal(why, code="connection_not_found")


def write_field(
    writes: Sequence[str], modes: Sequence[str], keys: Sequence[str], file_format: str | None
) -> JsonObject:
    """One `--mode` serves every `--write`, or else each has its own. `--key` serves those that merge."""
    if not writes:
        if modes or keys:
            raise Refusal("--mode and --key go with --write", code="usage")
        return {}
    modes = modes or ["merge"] * bool(keys)
    if len(modes) not in (1, len(writes)):
        raise Refusal("give --mode replace, append or merge: once, or once for each --write", code="usage")
    found = []
    for text, mode in zip(writes, [*modes] * len(writes), strict=False):
        output, _, rest = text.partition("=")
        if not (named := _NAMED.fullmatch(rest)):
            raise Refusal(f"--write takes OUTPUT=CONNECTION:TARGET, not {text!r}", code="usage")
        write = {"output": output, "to": named[1], "target": named[2], "mode": mode}
        own = {"keys": list(keys) if mode == "merge" or "merge" not in modes else []}
        plain_csv = {"format": file_format} if file_format == "plain-csv" and text.endswith(".csv") else {}
        parsed = Write.parse(write | own | plain_csv, f"--write {text}", code="usage")
        found.append(parsed.model_dump(exclude_defaults=True))
    return {"write": found}


def show_exchange(job: Job) -> None:
    for source in job.details.get("sources", ()):
        size = counted(source["rows"], "row") if "rows" in source else counted(source["files"], "file")
        unchanged = source.get("files", 0) - source.get("fetched", 0)
        note = f" ({unchanged:,} unchanged)" if unchanged else ""
        say(plain("read", "bold"), f"{source['input']} from {source['connection']}: {size}{note}")
    for write in job.details.get("writes", ()):
        note = ", by an earlier attempt" if write["already_written"] else ""
        where = f"{write['connection']}:{write['target']}"
        say(
            plain(VERBS[write["mode"]], "bold"),
            f"{where}: {counted(write['rows'], 'row')} of {write['output']}{note}",
        )
