"""The Renderer: draws a scene graph, or edits a picture; by itself (`preview`) or with SDXL (`diffusers`)."""

from datetime import UTC, datetime
from functools import partial

import numpy as np
from PIL import Image

from design_bridge.documents.base import Document, Files, WithFiles
from design_bridge.documents.layout import SceneGraph
from design_bridge.documents.pictures import (
    AdjustPlan,
    ControlInputs,
    GenerationParams,
    RenderResult,
    StyleParams,
)
from design_bridge.documents.requirement import Requirement
from design_bridge.edits import Edit, as_image, blend, retouch, union
from design_bridge.images import Pictures
from design_bridge.models.diffusion import Diffusion
from design_bridge.preview.floor_plan import floor_plan
from design_bridge.preview.perspective import Studio
from design_bridge.preview.props import Look
from design_bridge.preview.scene import Scene
from design_bridge.roles.adjuster import Source
from design_bridge.settings import DiffusionModels
from verbfleet import Flow


class Order(Document):
    """What every picture of a round is made with."""

    prefix: str
    style: StyleParams
    width: int
    seed: int
    diffusion: DiffusionModels | None
    """None for the preview."""
    files: Files


def draw(flow: Flow, order: Order, graph: SceneGraph) -> WithFiles[RenderResult]:
    pictures, style = Pictures(flow, order.files), order.style
    studio = Studio(Scene(graph, Look(style.color_guidance.surfaces, style.finishes)), order.width)
    maps = studio.maps()
    if model := _model(flow, order, pictures, {"depth": maps.depth, "segmentation": maps.segmentation}):
        image = model.generate(f"{style.style_prompt}, {graph.layout_prompt}")
    else:
        image = studio.perspective()
    inputs = ControlInputs(
        depth=pictures.add(f"{order.prefix}-depth.png", maps.depth),
        segmentation=pictures.add(f"{order.prefix}-segmentation.png", maps.segmentation),
    )
    plan = pictures.add(f"{order.prefix}-floor-plan.png", floor_plan(studio))
    return _result(order, pictures, image, inputs, maps.labels, plan)


def inpaint(
    flow: Flow, order: Order, source: Source, plan: AdjustPlan, floor_plan_path: str | None
) -> WithFiles[RenderResult]:
    pictures = Pictures(flow, order.files)
    image = original = pictures.open(source.image)
    model = _model(
        flow, order, pictures, {name: pictures.open(getattr(source, name)) for name in source.measured}
    )

    def mask(name: str) -> np.ndarray:
        return np.asarray(pictures.open(name).getchannel(0)) > 127

    for region in plan.inpaint_regions:
        edit = Edit(mask(region.mask), region.label, region.action, region.color, region.strength)
        image = _edited(image, edit, region.prompt, model)
    # Whatever the masks and the model did, these pixels are copied back.
    protected = union((mask(region.mask) for region in plan.protected_regions), original)
    image = Image.composite(original, image, as_image(protected))
    return _result(order, pictures, image, _inputs(source), source.labels, floor_plan_path)


def restyle(flow: Flow, order: Order, source: Source, requirement: Requirement) -> WithFiles[RenderResult]:
    """A whole photo, but for what is to be kept."""
    pictures, style = Pictures(flow, order.files), order.style
    canvas = source.canvas(pictures)
    image, protected = canvas.image, union(canvas.protected(requirement).values(), canvas.image)
    model = _model(
        flow, order, pictures, {name: pictures.open(getattr(source, name)) for name in source.measured}
    )
    edits = canvas.restyling(style, 1, protected, style.style_strength)
    if model:
        edits = [Edit(~protected, "room", "restyle", style.color_guidance.palette[0], style.style_strength)]
    for edit in edits:
        image = _edited(image, edit, style.style_prompt, model)
    return _result(order, pictures, image, _inputs(source), source.labels, None)


def _edited(image: Image.Image, edit: Edit, prompt: str, model: Diffusion | None) -> Image.Image:
    if model is None:
        return retouch(image, edit)
    # The maps show the room as it was, which would bring a removed piece back and keep a new one out.
    painted = model.inpaint(
        prompt, image, as_image(edit.mask), edit.strength, guided=edit.action == "restyle"
    )
    return blend(image, painted, edit.mask)


def _model(flow: Flow, order: Order, pictures: Pictures, maps: dict[str, Image.Image]) -> Diffusion | None:
    if order.diffusion is None:
        return None
    references = [pictures.open(name) for name in order.style.ip_adapter_images]
    progress = partial(flow.progress, label="Denoising")
    return Diffusion(order.diffusion, order.style, order.seed, references, maps, progress)


def _inputs(source: Source) -> ControlInputs:
    return ControlInputs(depth=source.depth, segmentation=source.segmentation)


def _result(
    order: Order,
    pictures: Pictures,
    image: Image.Image,
    inputs: ControlInputs,
    labels: dict[str, str],
    plan: str | None,
) -> WithFiles[RenderResult]:
    model = order.diffusion
    document = RenderResult(
        generated_image_path=pictures.add(f"{order.prefix}-perspective.png", image),
        floor_plan_path=plan,
        generation_params=GenerationParams(
            model=model.base if model else "preview",
            seed=order.seed,
            steps=model.steps if model else 1,
            guidance_scale=model.guidance_scale if model else 0,
            controlnet=model.controlnet if model else None,
        ),
        controlnet_inputs=inputs,
        segmentation_labels=labels,
        timestamp=datetime.now(UTC),
    )
    return WithFiles[RenderResult](document=document, files=pictures.added)
