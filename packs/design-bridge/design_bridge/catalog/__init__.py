"""Furniture, styles and the other terms that a requirement may use, in English and Chinese."""

import re
import unicodedata
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any, Literal, TypeVar

import yaml
from pydantic import field_validator

from design_bridge.documents.base import Colour, Document
from design_bridge.documents.layout import RelationType
from design_bridge.documents.pictures import Finishes, Surfaces

Side = Literal["front", "back", "left", "right"]

NUMBERS = {
    word: value
    for words in ("one two three four five six seven eight", "一 二 三 四 五 六 七 八")
    for value, word in enumerate(words.split(), 1)
} | {"a": 1, "an": 1, "兩": 2, "两": 2}
COUNT = rf"(\d{{1,3}}|{'|'.join(NUMBERS)})(?: ?[張张個个把盞盏盆] ?| x | )"


class Entry(Document):
    names: list[str] = []


class Furniture(Entry):
    """`furniture.yaml` explains the fields."""

    size: tuple[int, int, int]
    stands: Literal["wall", "near_wall", "free"] = "wall"
    clearance: int = 0
    behind: int = 0
    comfort: tuple[int, int, int] | None = None
    reach: list[Side] = ["front", "back", "left", "right"]
    hosts: dict[str, RelationType] = {}
    loose: bool = False
    alone: bool = False
    brings: list[str] = []
    accessory: bool = False
    shape: str
    label: str


class Style(Entry):
    prompt: str
    surfaces: Surfaces
    finishes: Finishes

    @field_validator("surfaces", mode="before")
    @classmethod
    def _by_position(cls, colours: list[str]) -> dict[str, str]:
        return {name: f"#{colour}" for name, colour in zip(Surfaces.model_fields, colours, strict=True)}


class RoomType(Entry):
    size: tuple[float, float, float]
    has: list[str]
    accents: list[str]


class Zone(Entry):
    pieces: list[str]


class Fixture(Entry):
    size: tuple[float, float, float] | None = None


class Material(Entry):
    finishes: dict[str, str] = {}
    surfaces: dict[str, Colour] = {}


class NamedColour(Entry):
    value: Colour


E = TypeVar("E", bound=Entry)


@cache
def _read(name: str) -> Any:
    # Scalars are read as text and typed by their models: YAML would take the colour 684130 for a number.
    return yaml.load(Path(__file__).with_name(name).read_text(encoding="utf-8"), yaml.BaseLoader)


def _entries(kind: type[E], table: dict[str, Any]) -> dict[str, E]:
    return {key: kind.model_validate(entry) for key, entry in table.items()}


FURNITURE = _entries(Furniture, _read("furniture.yaml"))
STYLES = _entries(Style, _read("styles.yaml"))
ROOMS = _entries(RoomType, _read("terms.yaml")["rooms"])
ZONES = _entries(Zone, _read("terms.yaml")["zones"])
DECOR = _entries(Entry, _read("terms.yaml")["decor"])
FIXTURES = _entries(Fixture, _read("terms.yaml")["fixtures"])
MATERIALS = _entries(Material, _read("terms.yaml")["materials"])
COLOURS = _entries(NamedColour, _read("terms.yaml")["colours"])

_CUSTOM = Furniture(size=(0, 0, 0), clearance=60, reach=["front"], shape="block", label="cabinet")


def rules_for(piece_type: str) -> Furniture:
    """A piece that the requirement itself describes stands on a wall, with room in front."""
    return FURNITURE.get(piece_type, _CUSTOM)


def fold(text: str) -> str:
    return " ".join(re.sub(r"[_-]", " ", unicodedata.normalize("NFKC", text).casefold()).split())


def spellings(table: Mapping[str, Entry]) -> dict[str, str]:
    return {fold(name): key for key, entry in table.items() for name in (key, *entry.names)}


def look_up(term: str, table: Mapping[str, Entry]) -> str | None:
    """The key that `term` spells, as a plural or with "style" after it too. Never one merely like it."""
    known, text = spellings(table), fold(term)
    forms = (text, text.removesuffix("s"), text.removesuffix("es"), re.sub(r"( style|[風风]格?)$", "", text))
    return next((known[form] for form in forms if form in known), None)


def split_count(term: str) -> tuple[int, str]:
    """Of "4 dining chairs" or "兩張椅子"."""
    if found := re.fullmatch(rf"{COUNT}(.+)", fold(term)):
        return NUMBERS.get(found[1]) or int(found[1]), found[2]
    return 1, term


def spoken(key: str) -> str:
    return re.sub(r"\btv\b", "TV", key.replace("_", " "))


def listed(words: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))
