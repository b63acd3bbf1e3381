"""The Requirement Analyzer's questions: how to read the wish, and whatever that leaves open or unknown."""

from collections.abc import Mapping
from difflib import get_close_matches
from typing import Any

from design_bridge import catalog, colours
from design_bridge.catalog import Entry, fold, look_up, spellings, split_count
from design_bridge.documents.base import Document, Footprint, Point, Volume
from design_bridge.documents.requirement import MAX_PIECES, RequirementDraft
from design_bridge.documents.verb import DesignRequest
from design_bridge.wish import spot_terms
from verbfleet import Flow, Refusal

LEAVE_OUT, OWN_SIZE = "leave_out", "give_its_size"
OPEN_FIELDS = {
    "room_type": ("Which room is this?", "meta.room_type is required. Which is it?"),
    "design_goal": (
        "Are you starting afresh (new_design), or changing a room that has furniture (renovation)?",
        "meta.design_goal is required. Which is it?",
    ),
    "primary_style": (
        "Which look do you like best?",
        "style_preferences.primary_style is required. Which is it?",
    ),
}
"""As a general user is asked, and as a professional is."""


class Place(Document):
    position: Point
    size: Footprint


def read_wish(flow: Flow, request: DesignRequest) -> RequirementDraft:
    assert request.text_prompt is not None
    suggested, unread = spot_terms(request.text_prompt, request.initial_image is not None)
    return flow.ask(
        "wish",
        RequirementDraft,
        prompt=(
            "Write this wish as a requirement. Leave out what it does not say, and keep its own words "
            "for furniture or a style that the catalog lacks. `suggested` comes from matching words alone."
        ),
        context={
            "wish": request.text_prompt,
            "suggested": suggested,
            "not_in_suggested": unread,
            "catalog": {
                "rooms": [*catalog.ROOMS],
                "styles": [*catalog.STYLES],
                "furniture": [*catalog.FURNITURE],
            },
        },
        draft=True,
    )


class Clarifier:
    """Puts a draft into the catalog's terms. Nothing is guessed, so no model may answer these questions."""

    def __init__(self, flow: Flow, draft: RequirementDraft) -> None:
        self._flow, self._draft = flow, draft.model_dump(mode="json")
        self._professional = draft.meta.user_experience_level == "professional"
        self._answers: dict[tuple[str, str], str] = {}
        sizes = self._draft["layout_constraints"]["custom_furniture"]
        self._sizes = {look_up(name, catalog.FURNITURE) or _key(name): size for name, size in sizes.items()}

    def clarified(self) -> RequirementDraft:
        meta, style, wishes = (
            self._draft[part] for part in ("meta", "style_preferences", "layout_constraints")
        )
        meta["room_type"] = self._required("room_type", meta["room_type"], catalog.ROOMS)
        meta["design_goal"] = meta["design_goal"] or self._open("design_goal", ["new_design", "renovation"])
        style["primary_style"] = self._required("primary_style", style["primary_style"], catalog.STYLES)
        if style["secondary_style"]:
            style["secondary_style"] = self._known("style", style["secondary_style"], catalog.STYLES)
        palette = [colours.named(term) or self._colour(term) for term in style["color_palette"]]
        style["color_palette"] = [*dict.fromkeys(filter(None, palette))]
        materials = [
            self._known("material", term, catalog.MATERIALS) for term in style["material_preferences"]
        ]
        style["material_preferences"] = [*filter(None, materials)]

        for field in ("must_keep", "must_add", "must_remove"):
            counted = [self._counted(term) for term in wishes[field]]
            wishes[field] = [kind for count, kind in counted if kind for _ in range(count)]
        space = self._draft["space_info"]
        pieces = [piece | {"type": self._piece(piece["type"])} for piece in space["existing_furniture"]]
        space["existing_furniture"] = [p for p in pieces if p["type"] and p["type"] not in catalog.DECOR]
        zones = [
            z | {"zone": self._known("zone", z["zone"], catalog.ZONES)} for z in wishes["functional_zones"]
        ]
        wishes["functional_zones"] = [zone for zone in zones if zone["zone"]]
        wishes["immutable_regions"] = [self._region(region) for region in wishes["immutable_regions"]]
        wishes["custom_furniture"] = self._sizes
        count = max(len(wishes["must_keep"]), len(space["existing_furniture"])) + len(wishes["must_add"])
        if (most := max(count, len(wishes["must_remove"]), len(self._sizes))) > MAX_PIECES:
            raise Refusal(
                f"the requirement names {most} pieces, and the limit is {MAX_PIECES}", code="too_large"
            )
        return RequirementDraft.model_validate(self._draft)

    def _open(self, field: str, choices: list[str]) -> str:
        return self._choose(field, OPEN_FIELDS[field][self._professional], choices, {})

    def _required(self, field: str, term: str | None, table: Mapping[str, Entry]) -> str:
        if term is None:
            return self._open(field, [*table])
        return look_up(term, table) or self._unknown(field, term, table, [])

    def _known(self, kind: str, term: str, table: Mapping[str, Entry]) -> str | None:
        found = look_up(term, table) or self._unknown(kind, term, table, [LEAVE_OUT])
        return None if found == LEAVE_OUT else found

    def _colour(self, term: str) -> str | None:
        return (name := self._known("colour", term, catalog.COLOURS)) and catalog.COLOURS[name].value

    def _counted(self, term: str) -> tuple[int, str | None]:
        count, name = (1, term) if look_up(term, catalog.FURNITURE) else split_count(term)
        return count, self._piece(name)

    def _piece(self, term: str) -> str | None:
        if _key(term) in self._sizes:
            return _key(term)
        table = catalog.FURNITURE | catalog.DECOR
        found = look_up(term, table) or self._unknown("furniture", term, table, [OWN_SIZE, LEAVE_OUT])
        if found == OWN_SIZE:
            prompt = f"How wide, deep and high is the {term}, in metres?"
            size = self._flow.ask("furniture_size", Volume, prompt=prompt, context={"term": term})
            self._sizes[found := _key(term)] = size.model_dump()
        return None if found == LEAVE_OUT else found

    def _region(self, region: dict[str, Any]) -> dict[str, Any]:
        """One that takes up floor needs a place."""
        kind = look_up(region["type"], catalog.FIXTURES)
        if kind and catalog.FIXTURES[kind].size is None:
            return region | {"type": kind, "position": None}
        region = region | {"type": kind or _key(region["type"])}
        if not (region["position"] and (kind or region["size"])) and not region["bbox"]:
            prompt = (
                f"Where is the {region['id'] or region['type']}, and how large is it? "
                "Give its centre in metres from the room's south-west corner."
            )
            region |= self._flow.ask("fixture", Place, prompt=prompt, context={"region": region}).model_dump()
        return region

    def _unknown(self, kind: str, term: str, table: Mapping[str, Entry], others: list[str]) -> str:
        if (kind, fold(term)) not in self._answers:
            known = spellings(table)
            similar = [*dict.fromkeys(known[name] for name in get_close_matches(fold(term), known))]
            what = catalog.spoken(kind.removeprefix("primary_"))
            prompt = f"The catalog has no {what} called “{term}”. What should take its place?"
            context = {"term": term, "similar": similar}
            self._answers[kind, fold(term)] = self._choose(kind, prompt, [*table, *others], context)
        return self._answers[kind, fold(term)]

    def _choose(self, name: str, prompt: str, choices: list[str], context: dict[str, Any]) -> str:
        return str(self._flow.ask(name, {"type": "string", "enum": choices}, prompt=prompt, context=context))


def _key(name: str) -> str:
    return fold(name).replace(" ", "_")[:60] or "piece"
