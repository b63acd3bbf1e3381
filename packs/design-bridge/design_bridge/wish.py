"""Spots the catalog's terms in a wish. The result is only offered to whoever is asked to read the wish."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from design_bridge import catalog
from design_bridge.catalog import COUNT, NUMBERS, Entry, fold, spellings

TABLES: dict[str, Mapping[str, Entry]] = {
    "room": catalog.ROOMS,
    "style": catalog.STYLES,
    "zone": catalog.ZONES,
    "colour": catalog.COLOURS,
    "material": catalog.MATERIALS,
    "piece": catalog.FURNITURE | catalog.DECOR,
}
CUES = {
    "must_keep": r"\bkeep(?:ing)?\b|保留",
    "must_remove": r"\b(?:remove|without|no|get rid of)\b|不要|移除|拿掉",
    "must_add": r"\b(?:add|with|plus|want|need)\b|[.;。]|加|(?<!不)要",
}
SIZE = r"(\d+(?:\.\d+)?) ?(?:m|米|公尺)? ?(?:x|\u00d7|by|乘) ?(\d+(?:\.\d+)?) ?(?:m\b|met(?:re|er)s?|米|公尺)"
RENOVATION = r"\b(?:renovat|refresh|redo)\w*|翻新|改造"
FILLER = re.compile(
    r"\b(?:a|an|and|but|design|for|i|in|it|like|make|me|my|of|or|our|please|room|style|the|to|would)\b"
    r"|[我想幫帮的和與与跟有一間间個个上風风格設设計计請请]"
)


def spot_terms(wish: str, has_photo: bool) -> tuple[dict[str, Any], list[str]]:
    """A draft requirement, and the words that went into none of it."""
    text = rest = fold(wish)
    found: dict[str, list[str]] = {kind: [] for kind in (*TABLES, *CUES)}
    cues = sorted((m.start(), name) for name, cue in CUES.items() for m in re.finditer(cue, text))
    for match, kind, key in _mentions(text):
        rest = rest[: match.start()] + " " * len(match[0]) + rest[match.end() :]
        cue = next((name for at, name in reversed(cues) if at < match.start()), "must_add")
        if kind == "piece":
            found[cue] += [key] * min((NUMBERS.get(match[1]) or int(match[1])) if match[1] else 1, 12)
        elif key not in found[kind] and (cue != "must_remove" or kind == "room"):
            found[kind].append(key)
    exists = has_photo or found["must_keep"] or re.search(RENOVATION, text)
    draft: dict[str, dict[str, Any]] = {
        "meta": {
            "room_type": next(iter(found["room"]), None),
            "design_goal": "renovation" if exists else "new_design",
        },
        "space_info": {},
        "style_preferences": dict(zip(("primary_style", "secondary_style"), found["style"], strict=False))
        | {"color_palette": found["colour"][:8], "material_preferences": found["material"][:8]},
        "layout_constraints": {name: found[name] for name in CUES}
        | {"functional_zones": [{"zone": zone} for zone in found["zone"]]},
    }
    if size := re.search(SIZE, text):
        draft["space_info"]["estimated_size"] = {"width": float(size[1]), "depth": float(size[2])}
    rest = FILLER.sub(" ", re.sub("|".join([SIZE, RENOVATION, *CUES.values()]), " ", rest))
    filled = {name: {key: value for key, value in part.items() if value} for name, part in draft.items()}
    return {name: part for name, part in filled.items() if part}, re.findall(r"\w+", rest)


def _mentions(text: str) -> Iterator[tuple[re.Match[str], str, str]]:
    """Left to right, and the longest name at each place, so that a bedroom is no bed."""
    meanings = {name: (kind, key) for kind, table in TABLES.items() for name, key in spellings(table).items()}
    names = "|".join(re.escape(name) for name in sorted(meanings, key=len, reverse=True))
    for match in re.finditer(rf"(?<![a-z])(?:{COUNT})?({names})(?:e?s)?(?![a-z])", text):
        yield match, *meanings[match[2]]
