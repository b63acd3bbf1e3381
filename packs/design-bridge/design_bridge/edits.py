"""Chooses which pixels of a picture change and which are protected, and changes them with no model."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from PIL import Image, ImageChops, ImageFilter

from design_bridge.catalog import DECOR, rules_for, spoken
from design_bridge.colours import hex_of, lightness, rgb
from design_bridge.documents.pictures import Region, StyleParams
from design_bridge.documents.requirement import Requirement
from design_bridge.labels import mask_of

SURFACES = {
    **dict.fromkeys(("sofa", "chair", "swivel chair", "bench", "ottoman"), "upholstery"),
    **dict.fromkeys(("armchair", "cushion", "pillow", "bed"), "accent"),
    "curtain": "curtain",
    "rug": "rug",
    "wall": "wall",
    **dict.fromkeys(("cabinet", "wardrobe", "chest of drawers", "buffet"), "cabinet"),
    **dict.fromkeys(("table", "coffee table", "desk"), "wood"),
    "floor": "floor",
}
"""What each class is painted as. A small scope goes to the first that fit it."""
LABELS = {"window": "windowpane", "pillar": "column", "curtains": "curtain", "wall_art": "painting"}
ALWAYS_KEPT = ("window", "door")


@dataclass
class Edit:
    mask: np.ndarray
    label: str
    action: Literal["restyle", "remove", "add"]
    colour: str
    strength: float


class Canvas:
    """A picture, and what is known of its parts."""

    def __init__(
        self, image: Image.Image, segmentation: Image.Image, labels: dict[str, str], regions: Sequence[Region]
    ) -> None:
        self.image, self._segmentation, self._labels, self._regions = image, segmentation, labels, regions

    def find(self, kind: str) -> np.ndarray:
        """The pixels of a piece or a fixture: those of its class, or else its boxes."""
        label = LABELS.get(kind) or (kind if kind in self._labels or kind in DECOR else rules_for(kind).label)
        if label in self._labels and (label == kind or kind in LABELS or rules_for(kind).shape != "block"):
            return mask_of(self._segmentation, self._labels[label])
        return self._boxes(region.bbox for region in self._regions if region.type == kind)

    def protected(self, requirement: Requirement) -> dict[str, np.ndarray]:
        """By name. One that could not be found has an empty mask."""
        wishes = requirement.layout_constraints
        found = {kind: mask for kind in ALWAYS_KEPT if (mask := self.find(kind)).any()}
        found |= {kind: self.find(kind) for kind in wishes.must_keep}
        for region in wishes.immutable_regions:
            name, mask = (
                region.id or region.type,
                self._boxes([region.bbox]) if region.bbox else self.find(region.type),
            )
            found[name] = found.get(name, mask) | mask
        return found

    def restyling(self, style: StyleParams, scope: float, barred: np.ndarray, strength: float) -> list[Edit]:
        """Whole surfaces that together cover at most `scope` of the picture, or else the smallest alone."""
        surfaces, palette = dict(style.color_guidance.surfaces), style.color_guidance.palette
        named = [label for label in SURFACES if label in self._labels]
        options = []
        for label in named or self._labels:
            if (mask := mask_of(self._segmentation, self._labels[label]) & ~barred).any():
                if named:
                    colour = surfaces[SURFACES[label]]
                else:
                    own = lightness(
                        hex_of(np.asarray(self.image)[mask][::7].mean(axis=0, dtype=np.float32) / 255)
                    )
                    colour = min(palette, key=lambda each: abs(lightness(each) - own))
                options.append(Edit(mask, spoken(label), "restyle", colour, strength))
        chosen: list[Edit] = []
        for edit in options:
            if sum(each.mask.mean() for each in (*chosen, edit)) <= scope + 1e-9:
                chosen.append(edit)
        return chosen or sorted(options, key=lambda edit: edit.mask.mean())[:1]

    def open_floor(self, number: int, count: int) -> np.ndarray:
        """A place for one of `count` new pieces: its share of the lower half of the picture."""
        width, height = self.image.size
        left, right = (round(width * (0.15 + 0.7 * share / count)) for share in (number, number + 1))
        return self._boxes([(left, round(0.45 * height), right, round(0.92 * height))])

    def _boxes(self, boxes: Iterable[tuple[int, int, int, int]]) -> np.ndarray:
        mask = np.zeros(self.image.size[::-1], bool)
        for left, top, right, bottom in boxes:
            mask[top:bottom, left:right] = True
        return mask


def union(masks: Iterable[np.ndarray], image: Image.Image) -> np.ndarray:
    total = np.zeros(image.size[::-1], bool)
    for mask in masks:
        total |= mask
    return total


def as_image(mask: np.ndarray) -> Image.Image:
    return Image.fromarray(mask.astype(np.uint8) * 255)


def blend(image: Image.Image, painted: Image.Image, mask: np.ndarray, opacity: float = 1) -> Image.Image:
    """The edge fades inwards only, so that no pixel outside the mask changes."""
    hard = as_image(mask)
    soft = ImageChops.darker(hard, hard.filter(ImageFilter.GaussianBlur(max(image.size) / 1200)))
    return Image.composite(painted, image, soft.point(lambda value: round(value * opacity)))


def retouch(image: Image.Image, edit: Edit) -> Image.Image:
    """Repaints a surface under its own light and shade, or fills a removed piece from its surroundings."""
    if edit.action == "remove":
        return blend(image, _filled(image, edit.mask), edit.mask)
    grey = image.convert("L")
    shading = (np.arange(256) / max(float(np.percentile(np.asarray(grey)[edit.mask][::5], 65)), 1)) ** 0.7
    curves = np.rint(255 * rgb(edit.colour)[:, None] * shading).clip(0, 255).astype(int)
    return blend(
        image, Image.merge("RGB", [grey.point(curve) for curve in curves.tolist()]), edit.mask, edit.strength
    )


def _filled(image: Image.Image, hole: np.ndarray) -> Image.Image:
    """From coarse to fine, each level keeping what it knows of the pixels around the hole."""
    known = image.copy()
    known.putalpha(
        ImageChops.invert(as_image(hole).filter(ImageFilter.BoxBlur(3)).point(lambda v: 255 * (v > 0)))
    )
    filled = known.resize((1, 1), Image.Resampling.BOX).convert("RGB")
    for level in range(1, 9):
        layer = known.resize((2**level, 2**level), Image.Resampling.BOX)
        filled = filled.resize(layer.size, Image.Resampling.BICUBIC)
        filled.paste(layer, mask=layer)
    return filled.resize(image.size, Image.Resampling.BICUBIC)
