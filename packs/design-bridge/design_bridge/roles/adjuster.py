"""The Design Adjuster: plans small changes to a picture, and what must come back untouched."""

from design_bridge.catalog import DECOR, listed, spoken
from design_bridge.documents.base import Document, Files, WithFiles
from design_bridge.documents.pictures import (
    AdjustPlan,
    InpaintRegion,
    ProtectedRegion,
    Region,
    RenderResult,
    StyleParams,
    Vision,
)
from design_bridge.documents.requirement import Requirement
from design_bridge.documents.steering import TaskPlan
from design_bridge.edits import Canvas, Edit, as_image, union
from design_bridge.images import Pictures
from design_bridge.roles.vision import COLOURS, GEOMETRY
from verbfleet import Flow, Refusal

BARE = "bare floor and wall"


class Source(Document):
    """A picture to be edited, with its maps."""

    image: str
    depth: str
    segmentation: str
    labels: dict[str, str]
    regions: list[Region]
    measured: list[str]
    """Which of the two maps are true of the picture, and no stand-ins."""

    @classmethod
    def of(cls, vision: Vision, last: RenderResult | None) -> "Source":
        """The last render, or at first the photo."""
        regions = (
            [*vision.scene_objects, *vision.geometry_constraints.immutable_regions] if vision.photo else []
        )
        stand_ins = {
            "depth": vision.depth_source == GEOMETRY,
            "segmentation": vision.segmentation_meta.source == COLOURS,
        }
        measured = [name for name, stands_in in stand_ins.items() if not (vision.photo and stands_in)]
        if last:
            image, labels, maps = (
                last.generated_image_path,
                last.segmentation_labels,
                dict(last.controlnet_inputs),
            )
        else:
            assert vision.photo
            image, labels = vision.photo, vision.segmentation_meta.labels
            maps = {"depth": vision.depth, "segmentation": vision.segmentation}
        return cls(image=image, labels=labels, regions=regions, measured=measured, **maps)

    @property
    def names(self) -> list[str]:
        return [self.image, self.depth, self.segmentation]

    def canvas(self, pictures: Pictures) -> Canvas:
        return Canvas(pictures.open(self.image), pictures.open(self.segmentation), self.labels, self.regions)


def adjust(
    flow: Flow,
    requirement: Requirement,
    plan: TaskPlan,
    style: StyleParams,
    source: Source,
    can_add: bool,
    files: Files,
) -> WithFiles[AdjustPlan]:
    """`can_add` says whether the renderer can paint a new piece."""
    pictures, wishes = Pictures(flow, files), requirement.layout_constraints
    canvas, wood = source.canvas(pictures), style.color_guidance.surfaces.wood
    protected = canvas.protected(requirement)
    barred = union(protected.values(), canvas.image)
    edits, unmet = (
        [],
        [f"{spoken(name)} was not protected" for name, mask in protected.items() if not mask.any()],
    )
    for kind in dict.fromkeys(wishes.must_remove):
        if (mask := canvas.find(kind) & ~barred).any():
            edits.append(Edit(mask, spoken(kind), "remove", wood, 1))
        elif kind not in DECOR:
            unmet.append(f"{spoken(kind)} was not removed")
    for number, kind in enumerate(wishes.must_add if can_add else []):
        if (mask := canvas.open_floor(number, len(wishes.must_add)) & ~barred).any():
            edits.append(Edit(mask, spoken(kind), "add", wood, 0.95))
    # Each time the evaluator asks for more, half of what is left is added.
    strength = 1 - (1 - style.style_strength) / 2 ** len(plan.improve.get("adjuster", []))
    taken = union([barred, *(edit.mask for edit in edits)], canvas.image)
    edits += canvas.restyling(style, requirement.edit_scope.scope_value, taken, round(strength, 3))
    if not edits:
        raise Refusal("the protected regions cover all that could be edited", code="nothing_to_edit")

    protected = {name: mask for name, mask in protected.items() if mask.any()}
    protected["the rest"] = ~union((edit.mask for edit in edits), canvas.image)
    prefix = f"round-{plan.round}"
    document = AdjustPlan(
        source_image=source.image,
        inpaint_regions=[
            InpaintRegion(
                mask=pictures.add(f"{prefix}-inpaint-{number}.png", as_image(edit.mask)),
                prompt=f"{BARE if edit.action == 'remove' else edit.label}, {style.style_prompt}",
                strength=edit.strength,
                label=edit.label,
                action=edit.action,
                color=edit.colour,
            )
            for number, edit in enumerate(edits, 1)
        ],
        protected_regions=[
            ProtectedRegion(mask=pictures.add(f"{prefix}-protected-{number}.png", as_image(mask)), label=name)
            for number, (name, mask) in enumerate(protected.items(), 1)
        ],
        consistency_guidance=f"Leave the view, the light and {listed([*map(spoken, protected)])} alone.",
        not_found=unmet,
    )
    return WithFiles[AdjustPlan](document=document, files=pictures.added)
