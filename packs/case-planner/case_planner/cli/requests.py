"""From the command line's files to a request."""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from verbfleet import Refusal, read_document

from case_planner.base import Json, clip
from case_planner.loading import MAX_FILE_BYTES, decode, load_file, load_paste
from case_planner.tools.declared import ToolsFile
from case_planner.tools.toolbox import parse_spec


def sources_of(
    files: Sequence[Path], case_ids: Sequence[str], plan_ids: Sequence[str], encoding: str | None
) -> list[Json]:
    sources: list[Json] = []
    for path in files:
        if str(path) == "-":
            text = _text(sys.stdin.buffer.read(MAX_FILE_BYTES + 1), "the pasted text", encoding)
            sources.append({"sourceType": "paste", "text": text})
        else:
            sources.append({"sourceType": "local-file", "file": path, "encoding": encoding})
    sources += [{"sourceType": "remote-case", "id": each} for each in case_ids]
    return sources + [{"sourceType": "planId", "id": each} for each in plan_ids]


def request_of(
    sources: list[Json],
    tools: Path,
    requirements: Path | None,
    context: Path | None,
    encoding: str | None = None,
) -> tuple[str, Json]:
    """The verb, and its request. Two or more cases go to the dispatcher."""
    request: Json = {"tools": _read_tools(tools)}
    if requirements:
        request["requirements"] = _text(_read(requirements), str(requirements), encoding)
        if not request["requirements"].strip():
            raise Refusal(f"{requirements} is empty; leave out --requirements if there are none")
    if context:
        request["context"] = read_document(context, MAX_FILE_BYTES)
    if len(sources) == 1 and _is_one_case(sources[0]):
        return "cases.plan", request | {"source": sources[0]}
    return "cases.dispatch", request | {"sources": sources}


def read_answer(path: Path) -> Any:
    return read_document(path, MAX_FILE_BYTES)


def _is_one_case(source: Json) -> bool:
    if source["sourceType"] == "local-file":
        return len(load_file(source["file"].name, _read(source["file"]), source["encoding"])) == 1
    if source["sourceType"] == "paste":
        return len(load_paste(source["text"], None)) == 1
    return bool(source["sourceType"] == "remote-case")


def _read_tools(path: Path) -> Any:
    """With each OpenAPI description in place of its file's name, since a worker cannot see that file."""
    document = read_document(path, MAX_FILE_BYTES)
    if not (isinstance(document, dict) and isinstance(document.get("tools"), list)):
        raise Refusal(f"{path} needs a list called `tools`")
    for entry in document["tools"]:
        api = entry.get("openapi") if isinstance(entry, dict) else None
        if isinstance(api, dict) and isinstance(name := api.get("spec"), str):
            if "://" in name:
                raise Refusal(
                    f"`spec` is a file, not {clip(name, 80)}; give its path on the service as `specPath`"
                )
            api["spec"] = parse_spec(_read(path.parent / name), name)
    try:
        ToolsFile.model_validate(document)
    except ValidationError as error:
        faults = [
            f"{_place(each['loc'])}: {each['msg'].removeprefix('Value error, ')}" for each in error.errors()
        ]
        raise Refusal("\n  ".join([f"{path} is not valid:", *faults[:20]])) from None
    return document


def _place(location: tuple[int | str, ...]) -> str:
    if location[:1] == ("tools",) and len(location) > 2:  # The third part is the kind of entry.
        return ", ".join(filter(None, [f"tool {int(location[1]) + 1}", _place(location[3:])]))
    return ".".join(map(str, location))


def _read(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise Refusal(f"cannot read {path}: {error.strerror}", code="file_unreadable") from None
    if len(data) > MAX_FILE_BYTES:
        raise Refusal(f"{path} is larger than {MAX_FILE_BYTES >> 20} MiB", code="too_large")
    return data


def _text(data: bytes, name: str, encoding: str | None) -> str:
    try:
        return decode(data, encoding)
    except Refusal as refusal:
        raise Refusal(f"{name}: {refusal.message}") from None
