"""`vision.json`, `style_params.json`, `adjust_plan.json` and `render_result.json`."""

from datetime import datetime
from typing import Annotated, Literal

from pydantic import Field

from design_bridge.documents.base import Colour, Document, FileName, PixelBox, Share

FloorFinish = Literal["planks", "parquet", "tiles", "concrete", "marble"]
WallFinish = Literal["plain", "brick", "panels", "slats", "boards"]


class Region(Document):
    type: str
    bbox: PixelBox
    confidence: Share | None = None


class SegmentationMeta(Document):
    source: Annotated[str, Field(description="A model's name, `geometry`, or `colours`.")]
    width: int
    height: int
    labels: dict[str, Colour]


class GeometryConstraints(Document):
    immutable_regions: list[Region]


class Vision(Document):
    photo: FileName | None = None
    segmentation: FileName
    segmentation_meta: SegmentationMeta
    depth: FileName
    depth_source: str
    geometry_constraints: GeometryConstraints
    scene_objects: list[Region]
    objects_source: str | None = None


class Surfaces(Document):
    wall: Colour
    feature_wall: Colour
    floor: Colour
    wood: Colour
    cabinet: Colour
    upholstery: Colour
    accent: Colour
    second_accent: Colour
    rug: Colour
    curtain: Colour
    metal: Colour


class Finishes(Document):
    floor: FloorFinish
    feature_wall: WallFinish
    rug: Literal["plain", "border", "stripes", "diamonds"]
    legs: Literal["wood", "metal", "block"]
    upholstery: Literal["fabric", "leather"] = "fabric"
    table_top: Literal["wood", "marble"] = "wood"
    rounded: bool = False
    beams: bool = False


class ColorGuidance(Document):
    palette: Annotated[list[Colour], Field(min_length=1)]
    surfaces: Surfaces


class StyleParams(Document):
    style_prompt: str
    negative_prompt: str | None = None
    style_strength: Share
    lora_weights: dict[str, Share]
    ip_adapter_images: list[FileName]
    color_guidance: ColorGuidance
    finishes: Finishes


class InpaintRegion(Document):
    mask: FileName
    prompt: str
    strength: Share
    label: str
    action: Literal["restyle", "remove", "add"]
    color: Colour


class ProtectedRegion(Document):
    mask: FileName
    label: str


class AdjustPlan(Document):
    source_image: FileName
    inpaint_regions: list[InpaintRegion]
    protected_regions: list[ProtectedRegion]
    consistency_guidance: str
    not_found: list[str] = []


class GenerationParams(Document):
    model: str
    seed: int
    steps: int
    guidance_scale: float
    controlnet: str | None


class ControlInputs(Document):
    depth: FileName
    segmentation: FileName


class RenderResult(Document):
    generated_image_path: FileName
    floor_plan_path: FileName | None = None
    generation_params: GenerationParams
    controlnet_inputs: ControlInputs
    segmentation_labels: dict[str, Colour]
    timestamp: datetime
