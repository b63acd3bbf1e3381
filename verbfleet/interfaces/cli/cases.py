"""Turns files into the cases of a batch, and its manifest into files."""

import json
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from verbfleet.engine.compiler.entries import input_names, ports_named
from verbfleet.engine.compiler.plan import Plan
from verbfleet.errors import Refusal, TooLarge
from verbfleet.interfaces.cli.requests import plan_of
from verbfleet.interfaces.cli.session import Session
from verbfleet.interfaces.cli.terminal import err, plain, say
from verbfleet.interfaces.client.outputs import RecordsFormat
from verbfleet.schemas.batch import MAX_CASES, MAX_NAME_LENGTH
from verbfleet.schemas.canonical import JsonObject
from verbfleet.schemas.inputs import RunInputs

MANIFEST = "manifest.json"


def cases_field(
    session: Session, recipe: Any, paths: Sequence[Path], port: str | None, shared: RunInputs
) -> dict[str, JsonObject]:
    plan = plan_of(session, recipe)
    port = _port(plan, port, shared)
    files = list(dict.fromkeys(file for path in paths for file in _files_at(path)))
    if len(files) > MAX_CASES:
        raise TooLarge(
            f"there are {len(files):,} files, and a batch takes {MAX_CASES:,}; send several batches"
        )
    flags = shared.model_dump(exclude={"inputs"}, exclude_defaults=True)
    cases = {}
    for number, file in enumerate(files, 1):
        name = os.fsencode(file).decode(errors="backslashreplace")
        if len(name) > MAX_NAME_LENGTH:
            name = f"{number}: …{name[10 - MAX_NAME_LENGTH :]}"
        try:
            cases[name] = {
                **flags,
                "inputs": {**shared.inputs, port: session.upload(file, dataset=plan.uses_files)},
            }
        except TooLarge as refusal:
            raise TooLarge(f"{name}: {refusal.message}") from None
    return cases


def save_batch(
    session: Session, manifest: JsonObject, folder: Path, records_format: RecordsFormat | None
) -> None:
    names = _folder_names([case["name"] for case in manifest["cases"]])
    cases = [
        {**case, "folder": None if case["error"] else name}
        for case, name in zip(manifest["cases"], names, strict=True)
    ]
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for case in cases:
            if case["folder"]:
                session.save_outputs(case["job_id"], folder / case["folder"], records_format=records_format)
        (folder / MANIFEST).write_text(json.dumps({**manifest, "cases": cases}, indent=2) + "\n")
    except OSError as error:
        message = f"cannot write to {folder}: {error.strerror}. The runs are kept, and are quick to repeat"
        raise Refusal(message, code="file_unwritable") from None
    say(plain(f"Wrote {MANIFEST} and {manifest['succeeded']:,} folders to {folder}", "dim"), console=err)


def _port(plan: Plan, named: str | None, shared: RunInputs) -> str:
    given = {entry.name for key in shared.inputs for entry in ports_named(plan, key)}
    free = {name: entry for name, entry in input_names(plan).items() if entry.name not in given}
    fitting = [name for name, e in free.items() if (named in (name, e.name, e.port) if named else e.required)]
    if len(fitting) != 1:
        ports = ", ".join(free) or "none"
        message = f"--port must name the one input that the files feed, and -i any others; free are: {ports}"
        raise Refusal(message, code="usage")
    return fitting[0]


def _files_at(path: Path) -> Iterator[Path]:
    if not path.is_dir():
        yield path
        return
    files = sorted(file for file in path.glob("[!.]*") if file.is_file())
    if not files:
        raise Refusal(f"the folder {path} holds no files that can be read", code="usage")
    yield from files


def _folder_names(names: list[str]) -> list[str]:
    """Each file's own name; with its number in front, if any two would otherwise be the same."""
    own = [re.sub(r"[^\w.-]+", "_", Path(name).name)[-60:].lstrip(".") or "_" for name in names]
    if len({name.casefold() for name in [*own, MANIFEST]}) > len(own):
        return own
    return [f"{number}-{name}" for number, name in enumerate(own, 1)]
