"""`requirement.json`, and the draft of it that a request or a reader of the wish gives."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from design_bridge.documents.base import (
    Document,
    Footprint,
    Length,
    PixelBox,
    Point,
    Rotation,
    Share,
    Term,
    Volume,
    Wall,
)

MAX_PIECES = 24

Terms = Annotated[list[Term], Field(max_length=MAX_PIECES)]
Goal = Literal["new_design", "renovation"]
Operation = Literal["inpaint", "layout", "style"]
Weight = Annotated[float, Field(ge=0, le=1000)]


class DraftMeta(Document):
    room_type: Term | None = None
    design_goal: Goal | None = None
    user_experience_level: Literal["professional", "general"] | None = None


class Meta(DraftMeta):
    room_type: Term
    design_goal: Goal


class RoomSize(Document):
    width: Annotated[Length, Field(ge=1)]
    depth: Annotated[Length, Field(ge=1)]
    height: Annotated[Length, Field(ge=2, le=8)] = 2.7


class OpeningSize(Document):
    width: Annotated[Length, Field(ge=0.2)]
    height: Annotated[Length, Field(ge=0.2)] | None = None


class Opening(Document):
    position: Wall
    size: OpeningSize | None = None
    offset: Annotated[
        Length | None, Field(description="Of its centre, from the wall's west or south end.")
    ] = None


class ExistingPiece(Document):
    type: Term
    position: Point
    rotation: Rotation = 0
    size: Footprint | None = None


class SpaceInfo(Document):
    estimated_size: RoomSize | None = None
    windows: Annotated[list[Opening], Field(max_length=8)] | None = None
    doors: Annotated[list[Opening], Field(max_length=4)] | None = None
    existing_furniture: Annotated[list[ExistingPiece], Field(max_length=MAX_PIECES)] = []


class DraftStyle(Document):
    primary_style: Term | None = None
    secondary_style: Term | None = None
    color_palette: Annotated[list[Term], Field(max_length=8)] = []
    material_preferences: Annotated[list[Term], Field(max_length=8)] = []
    style_strength: Share = 0.7
    reference_images: Annotated[list[Annotated[str, Field(max_length=400)]], Field(max_length=4)] = []


class StylePreferences(DraftStyle):
    primary_style: Term


class ImmutableRegion(Document):
    """A part of the room that stays. `position` and `size` place it on the floor, and `bbox` in the photo."""

    type: Term
    id: Term | None = None
    position: Point | Wall | None = None
    size: Footprint | None = None
    bbox: PixelBox | None = None


class FunctionalZone(Document):
    zone: Term
    priority: Literal["high", "medium", "low"] = "medium"


class LayoutConstraints(Document):
    must_keep: Terms = []
    must_add: Terms = []
    must_remove: Terms = []
    immutable_regions: Annotated[list[ImmutableRegion], Field(max_length=12)] = []
    functional_zones: Annotated[list[FunctionalZone], Field(max_length=6)] = []
    custom_furniture: Annotated[
        dict[Term, Volume],
        Field(max_length=MAX_PIECES, description="Sizes of pieces that the catalog lacks."),
    ] = {}


class DraftScope(Document):
    scope_value: Share | None = None
    allowed_operations: Annotated[list[Operation], Field(min_length=1, max_length=3)] | None = None


class EditScope(DraftScope):
    scope_value: Share
    allowed_operations: Annotated[list[Operation], Field(min_length=1, max_length=3)]


class PriorityWeights(Document):
    layout_rationality: Weight
    style_consistency: Weight
    novelty: Weight

    @model_validator(mode="after")
    def _some_weight(self) -> Self:
        if not self.layout_rationality + self.style_consistency + self.novelty:
            raise ValueError("the weights sum to zero, so no score would count; make one of them positive")
        return self


class RequirementDraft(Document):
    """What is known of the wish. Leave out what it does not say: that is asked for, or has a default."""

    meta: DraftMeta = DraftMeta()
    space_info: SpaceInfo = SpaceInfo()
    style_preferences: DraftStyle = DraftStyle()
    layout_constraints: LayoutConstraints = LayoutConstraints()
    edit_scope: DraftScope = DraftScope()
    priority_weights: PriorityWeights = PriorityWeights(
        layout_rationality=0.5, style_consistency=0.3, novelty=0.2
    )
    hint_layout: bool | None = None
    hint_style: bool | None = None
    hint_adjuster: bool | None = None


class Requirement(RequirementDraft):
    """Complete, and in the catalog's own terms."""

    meta: Meta
    style_preferences: StylePreferences
    edit_scope: EditScope
