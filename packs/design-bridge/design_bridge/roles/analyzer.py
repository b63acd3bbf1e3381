"""The Requirement Analyzer: checks pictures, completes the requirement, and compares it with the photo."""

from collections import Counter
from pathlib import PurePath

import numpy as np

from design_bridge.catalog import FURNITURE, spoken
from design_bridge.colours import hex_of
from design_bridge.documents.base import Colour, Document, Files
from design_bridge.documents.layout import WallOpening
from design_bridge.documents.pictures import Vision
from design_bridge.documents.requirement import Opening, OpeningSize, Requirement, RequirementDraft
from design_bridge.documents.verb import DesignRequest
from design_bridge.images import decode, reduced
from design_bridge.layout.room import room_of
from verbfleet import BlobRef, Flow, Refusal

DEFAULT_SCOPE = {"new_design": 1.0, "renovation": 0.6}
SMALL_EDIT = 0.3


class Uploads(Document):
    photo: str | None = None
    photo_size: tuple[int, int] | None = None
    references: list[str] = []
    reference_colours: list[Colour] = []
    files: Files = {}


class Analysis(Document):
    requirement: Requirement
    assumptions: list[str]


def check_uploads(flow: Flow, photo: BlobRef | None, references: list[BlobRef]) -> Uploads:
    """Refuses a bad picture before anybody is asked anything."""
    files: Files = {}

    def named(blob: BlobRef, stem: str) -> str:
        suffix = PurePath(blob.name or "").suffix.lower()
        name = stem + (suffix if suffix in (".jpg", ".jpeg", ".png", ".webp") else "")
        files[name] = blob.model_copy(update={"name": name})
        return name

    palette: list[str] = []
    for blob in references:
        small = reduced(decode(flow.read(blob), blob.name or "a reference image"), 128).quantize(4)
        used = np.array(small.getpalette(), np.float32).reshape(-1, 3)[np.unique(np.asarray(small))]
        palette += [hex_of(colour / 255) for colour in used[: 8 // len(references)]]
    return Uploads(
        photo_size=decode(flow.read(photo), photo.name or "the photo").size if photo else None,
        photo=named(photo, "initial-image") if photo else None,
        references=[named(blob, f"reference-{number}") for number, blob in enumerate(references, 1)],
        reference_colours=palette,
        files=files,
    )


def analyze(draft: RequirementDraft, request: DesignRequest, uploads: Uploads) -> Analysis:
    document = draft.model_dump()
    wishes, scope, style = draft.layout_constraints, document["edit_scope"], document["style_preferences"]
    if len(style["reference_images"]) > len(uploads.references):
        raise Refusal(
            "a worker cannot open style_preferences.reference_images; send them as reference_images"
        )
    style["reference_images"] = uploads.references
    style["color_palette"] = style["color_palette"] or uploads.reference_colours
    scopes = (request.edit_scope, scope["scope_value"], DEFAULT_SCOPE[document["meta"]["design_goal"]])
    scope["scope_value"] = next(value for value in scopes if value is not None)
    inpaint = ["inpaint"] if uploads.photo or draft.hint_adjuster else []
    scope["allowed_operations"] = scope["allowed_operations"] or [*inpaint, "layout", "style"]

    # A wish hints by what it speaks of. A written requirement gives its own hints, or none.
    moves = wishes.must_add or wishes.must_remove or wishes.functional_zones
    derived = {
        "hint_layout": bool(moves) or draft.meta.design_goal == "new_design" or scope["scope_value"] >= 0.6,
        "hint_style": True,
        "hint_adjuster": bool(uploads.photo) and scope["scope_value"] < SMALL_EDIT,
    }
    for hint, value in derived.items():
        if document[hint] is None:
            document[hint] = value and request.text_prompt is not None

    room = room_of(requirement := Requirement.model_validate(document))
    _check_consistency(requirement, uploads)
    document["space_info"] |= {
        "estimated_size": room.size.model_dump(),
        "doors": [_written_out(door) for door in room.doors],
        "windows": [_written_out(window) for window in room.windows],
    }
    space = draft.space_info
    assumed = {
        f"a size of {room.size.width:g} by {room.size.depth:g} m": space.estimated_size is None,
        "a door on the south wall": not space.doors,
        "a window on the north wall": space.windows is None,
    }
    return Analysis(
        requirement=Requirement.model_validate(document),
        assumptions=[what for what, missing in assumed.items() if missing],
    )


def cross_check(requirement: Requirement, vision: Vision) -> list[str]:
    """Where the photo and the requirement disagree. These are warnings: a photo shows only a part."""
    notes = []
    shown = Counter(region.type for region in vision.geometry_constraints.immutable_regions)
    for kind, listed in (("window", requirement.space_info.windows), ("door", requirement.space_info.doors)):
        if shown[kind] > len(listed or ()):
            notes.append(
                f"the photo shows more {kind}s ({shown[kind]}) than the requirement ({len(listed or ())})"
            )
    if vision.objects_source:
        wishes, seen = requirement.layout_constraints, {each.type for each in vision.scene_objects}
        for kind in dict.fromkeys([*wishes.must_keep, *wishes.must_remove]):
            if kind in FURNITURE and kind not in seen:
                notes.append(f"no {spoken(kind)} was found in the photo")
    return notes


def _written_out(opening: WallOpening) -> Opening:
    size = OpeningSize(width=opening.width, height=opening.height)
    return Opening(position=opening.wall, size=size, offset=opening.offset)


def _check_consistency(requirement: Requirement, uploads: Uploads) -> None:
    wishes = requirement.layout_constraints
    standing = Counter(piece.type for piece in requirement.space_info.existing_furniture)
    for kind in wishes.must_keep:
        if kind in wishes.must_remove and standing[kind] < (wishes.must_keep + wishes.must_remove).count(
            kind
        ):
            raise Refusal(f"{kind} is in both must_keep and must_remove")
    for region in wishes.immutable_regions:
        if region.bbox and uploads.photo_size:
            width, height = uploads.photo_size
            if region.bbox[2] > width or region.bbox[3] > height:
                name = region.id or region.type
                raise Refusal(f"the bbox of {name} reaches outside the photo of {width} by {height} pixels")
