"""Reads a folder of recipes and schedules."""

from pathlib import Path

from verbfleet.errors import Refusal
from verbfleet.schemas.canonical import JsonObject
from verbfleet.schemas.documents import read_document
from verbfleet.schemas.published import bare_recipe

SUFFIXES = (".json", ".yaml", ".yml", ".sql")


def read_manifests(folder: Path, max_bytes: int) -> tuple[JsonObject, list[str]]:
    """The recipes and schedules by file name, and the documents that are neither.

    Either of two keys marks a kind, so that a file in which one is misspelt is refused, not passed over.
    """
    if not folder.is_dir():
        raise Refusal(f"{folder} is not a folder", code="usage")
    recipes: JsonObject = {}
    schedules: JsonObject = {}
    others = []
    for path in sorted(folder.rglob("*")):
        relative = path.relative_to(folder)
        is_hidden = any(part.startswith((".", "_")) for part in relative.parts)
        if is_hidden or path.suffix.lower() not in SUFFIXES or path.is_dir():
            continue
        document, file = read_document(path, max_bytes), relative.as_posix()
        if isinstance(document, dict) and document.keys() & {"cron", "request"}:
            schedules[file] = {"name": path.stem, **document}
        elif isinstance(document, dict) and bare_recipe(document).keys() & {"steps", "goal"}:
            recipes[file] = document
        else:
            others.append(file)
    if not (recipes or schedules):
        raise Refusal(f"{folder} holds no recipe and no schedule, as JSON, YAML or SQL", code="usage")
    return {"recipes": recipes, "schedules": schedules}, others
