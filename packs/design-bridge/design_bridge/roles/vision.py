"""The Vision Preprocessor: a depth map, a segmentation, and what stands where."""

import numpy as np
from PIL import Image, ImageFilter

from design_bridge.catalog import FURNITURE, STYLES, look_up
from design_bridge.documents.base import Files, WithFiles
from design_bridge.documents.layout import Room, SceneGraph
from design_bridge.documents.pictures import GeometryConstraints, Region, SegmentationMeta, Vision
from design_bridge.images import Pictures, reduced
from design_bridge.labels import mask_of, paint_depth, paint_labels
from design_bridge.models import perception
from design_bridge.preview.perspective import Maps, Studio
from design_bridge.preview.props import Look
from design_bridge.preview.scene import Scene
from design_bridge.settings import VisionModels
from verbfleet import Flow

FIXED = {
    "windowpane": "window",
    "door": "door",
    "column": "pillar",
    "fireplace": "fireplace",
    "radiator": "radiator",
}
"""The classes that are part of the building."""
GEOMETRY, COLOURS = "geometry", "colours"
WORKING_SIDE = 1024
COLOUR_REGIONS = 6


def from_geometry(flow: Flow, room: Room, width: int) -> WithFiles[Vision]:
    maps = _empty_room(room, width).maps()
    return _document(Pictures(flow), maps, GEOMETRY, GEOMETRY, None, [], None)


def from_photo(flow: Flow, files: Files, room: Room, models: VisionModels) -> WithFiles[Vision]:
    """Without their models, the photo is split by colour, and the depth is the empty room's."""
    pictures, (name,) = Pictures(flow, files), files
    photo = pictures.open(name)
    small = reduced(photo, WORKING_SIDE)
    classes = perception.segment(small, models.segmentation) if models.segmentation else _by_colour(small)
    segmentation, labels = paint_labels(*classes)
    if models.depth:
        depth = paint_depth(perception.nearness(small, models.depth))
    else:
        depth = _empty_room(room, 480).maps().depth
    maps = Maps(depth.resize(photo.size), segmentation.resize(photo.size, Image.Resampling.NEAREST), labels)
    found = perception.detect(photo, models.detection) if models.detection else []
    objects = [each.model_copy(update={"type": look_up(each.type, FURNITURE) or each.type}) for each in found]
    sources = models.segmentation or COLOURS, models.depth or GEOMETRY
    return _document(pictures, maps, *sources, name, objects, models.detection or None)


def _empty_room(room: Room, width: int) -> Studio:
    graph = SceneGraph(room=room, furniture_placements=[], layout_prompt="", layout_constraints_met={})
    return Studio(Scene(graph, Look(STYLES["minimalist"].surfaces, STYLES["minimalist"].finishes)), width)


def _by_colour(photo: Image.Image) -> tuple[np.ndarray, list[str]]:
    regions = photo.filter(ImageFilter.MedianFilter(5)).quantize(COLOUR_REGIONS, kmeans=3)
    indices = np.asarray(regions.filter(ImageFilter.ModeFilter(7)))
    return indices, [f"region {number + 1}" for number in range(COLOUR_REGIONS)]


def _document(
    pictures: Pictures,
    maps: Maps,
    source: str,
    depth_source: str,
    photo: str | None,
    objects: list[Region],
    detector: str | None,
) -> WithFiles[Vision]:
    width, height = maps.segmentation.size
    fixed = [
        Region(type=kind, bbox=box)
        for label, kind in FIXED.items()
        if label in maps.labels
        for box in _boxes(mask_of(maps.segmentation, maps.labels[label]))
    ]
    vision = Vision(
        photo=photo,
        segmentation=pictures.add("vision-segmentation.png", maps.segmentation),
        segmentation_meta=SegmentationMeta(source=source, width=width, height=height, labels=maps.labels),
        depth=pictures.add("vision-depth.png", maps.depth),
        depth_source=depth_source,
        geometry_constraints=GeometryConstraints(immutable_regions=fixed),
        scene_objects=objects,
        objects_source=detector,
    )
    return WithFiles[Vision](document=vision, files=pictures.added)


def _boxes(mask: np.ndarray) -> list[tuple[int, int, int, int]]:
    """Around each stretch of columns that the mask touches, since windows and doors stand side by side."""
    edges = np.flatnonzero(np.diff(mask.any(axis=0), prepend=False, append=False))
    boxes = []
    for left, right in edges.reshape(-1, 2).tolist():
        if mask[:, left:right].sum() > mask.size / 1000:
            rows = np.flatnonzero(mask[:, left:right].any(axis=1))
            boxes.append((left, int(rows[0]), right, int(rows[-1]) + 1))
    return boxes
