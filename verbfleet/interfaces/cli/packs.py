"""Packs at the command line: their listing, their reference page, their requests' fields, and a new one."""

import json
from collections.abc import Sequence
from pathlib import Path
from string import Template
from typing import Any

from verbfleet.errors import Conflict, Misconfigured, NotFound, Refusal, file_errors
from verbfleet.interfaces.cli.session import Session
from verbfleet.interfaces.cli.terminal import out, plain, say, table
from verbfleet.schemas.canonical import JsonObject, parse_json
from verbfleet.schemas.packs import VerbInfo, WorkerPacks

TEMPLATE = Path(__file__).with_name("new_pack")


def show_packs(workers: Sequence[WorkerPacks], verbs: Sequence[VerbInfo]) -> None:
    loaded = [(each.worker, pack) for each in workers for pack in each.packs if not pack.error]
    if loaded:
        rows = (
            [worker, pack.name, pack.version, (pack.sha256 or "")[:12], ", ".join(pack.nodes)]
            for worker, pack in loaded
        )
        out.print(table(["worker", "pack", "version", "digest", "nodes"], rows))
    else:
        say(
            "No worker has a pack. `verbfleet pack new NAME` starts one."
            if workers
            else "No worker is alive."
        )
    if of_packs := [verb for verb in verbs if "." in verb.name]:
        out.print()
        out.print(table(["verb", ""], ([verb.name, verb.summary] for verb in of_packs)))
    for each in workers:
        for pack in each.packs:
            if why := pack.error or (pack.nodes_error and f"its nodes: {pack.nodes_error}"):
                say(plain("not loaded", "bold red"), f"{pack.name} on {each.worker}: {why}")


def verbs_of(pack: str, verbs: Sequence[VerbInfo]) -> list[VerbInfo]:
    if found := [verb for verb in verbs if pack in (verb.name, verb.name.rpartition(".")[0])]:
        return found
    raise NotFound(f"no pack {pack!r} has a verb; `verbfleet packs` lists those that there are")


def reference_page(pack: str, verbs: Sequence[VerbInfo]) -> str:
    blocks = [f"# {pack}"]
    for verb in verbs:
        blocks += [f"## {verb.name}", verb.summary, verb.description]
        blocks.append(
            f"Task `verbfleet.{verb.name}`; `POST /v1/verbs/{verb.name}` with the role `{verb.role}`."
        )
        blocks += [
            _fields_table("Request key", verb.request_schema),
            _fields_table("Result key", verb.product_schema),
        ]
    return "\n\n".join(filter(None, blocks))


def _fields_table(heading: str, schema: JsonObject) -> str:
    rows = []
    for name, field in schema.get("properties", {}).items():
        default = f"`{json.dumps(field['default'])}`" if "default" in field else ""
        default = "required" if name in schema.get("required", ()) else default
        cells = [f"`{name}`", _type_of(field), default, field.get("description", "")]
        rows.append("| " + " | ".join(" ".join(cell.split()).replace("|", "\\|") for cell in cells) + " |")
    return (
        "\n".join([f"| {heading} | Type | Default | Meaning |", "|---|---|---|---|", *rows]) if rows else ""
    )


def _type_of(field: JsonObject) -> str:
    if options := field.get("anyOf") or field.get("oneOf"):
        return " or ".join(map(_type_of, options))
    if "enum" in field:
        return " or ".join(map(json.dumps, field["enum"]))
    if isinstance(field.get("items"), dict):
        return f"list of {_type_of(field['items'])}"
    return str(field.get("type") or field.get("$ref", "any").rpartition("/")[2])


def fields_of(session: Session, verb: str, values: Sequence[str], files: Sequence[str]) -> JsonObject:
    """What `--set` and `--file` say. A value is JSON unless its field takes text, so `zip=01234` stays so."""
    found: JsonObject = {}
    schema = (
        next((each.request_schema for each in session.transport.verbs() if each.name == verb), {})
        if values
        else {}
    )
    for name, text in map(_split, values):
        found[name] = (
            text if _takes_text(schema.get("properties", {}).get(name, {}), schema) else _json_or_text(text)
        )
    for name, path in map(_split, files):
        found[name] = session.upload(path) | {"name": Path(path).name[-200:]}
    return found


def _split(argument: str) -> tuple[str, str]:
    name, equals, text = argument.partition("=")
    if not (name and equals):
        raise Refusal(f"write FIELD=VALUE, not {argument!r}", code="usage")
    return name, text


def _takes_text(field: JsonObject, schema: JsonObject) -> bool:
    field = schema.get("$defs", {}).get(field.get("$ref", "").rpartition("/")[2], field)
    return field.get("type") == "string" or any(_takes_text(each, schema) for each in field.get("anyOf", ()))


def _json_or_text(text: str) -> Any:
    try:
        return parse_json(text, "the value")
    except Refusal:
        return text  # The verb then says what the field takes.


def write_pack(name: str, folder: Path) -> None:
    from verbfleet.workflow.pack import Pack

    try:
        Pack(name, version="1")
    except Misconfigured as error:
        raise Refusal(error.message, code="usage") from None
    words = {
        "prefix": name.replace("-", "_"),
        "name": name,
        "module": name.replace("-", "_") + "_pack",
        "distribution": name.strip("-_") + "-pack",
    }
    with file_errors("write", folder):
        if folder.exists() and any(folder.iterdir()):
            raise Conflict(f"{folder} is not empty; name another folder with --dir")
        for source in TEMPLATE.rglob("*.template"):
            target = folder / str(source.relative_to(TEMPLATE).with_suffix("")).replace(
                "MODULE", words["module"]
            )
            target.parent.mkdir(parents=True, exist_ok=True)
            target.write_text(Template(source.read_text("utf-8")).substitute(words), "utf-8")
