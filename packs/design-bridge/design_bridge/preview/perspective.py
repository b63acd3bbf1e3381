"""Shades what a camera sees."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from PIL import Image

from design_bridge.colours import Array, linear, rgb
from design_bridge.labels import paint_depth, paint_labels
from design_bridge.preview.light import SoftLight, Sunbeam
from design_bridge.preview.rays import Hits, cast
from design_bridge.preview.scene import Scene
from design_bridge.preview.solids import Solid
from design_bridge.preview.textures import albedo
from design_bridge.preview.viewpoint import choose_camera, in_view

OVERSAMPLING = 2
BATCH = 1 << 15
"""Pixels are lit this many at a time, which fits a processor's cache."""
DAYLIGHT = 0.36 * np.array([0.97, 1.0, 1.05], np.float32)[:, None]
ROOM_LIGHT = np.array([1.02, 1.0, 0.96], np.float32)[:, None]
SUN = 1.7 * np.array([1.0, 0.9, 0.72], np.float32)[:, None]
LAMP = np.array([1.0, 0.72, 0.42], np.float32)[:, None]


@dataclass
class Maps:
    depth: Image.Image
    segmentation: Image.Image
    labels: dict[str, str]


class Studio:
    """One scene, set up for pictures of a given width."""

    def __init__(self, scene: Scene, width: int) -> None:
        self.scene, self.width = scene, width
        self.camera = choose_camera(scene, width)
        self._solids = in_view(scene.room, self.camera, scene.solids)

    @cached_property
    def light(self) -> SoftLight:
        return SoftLight(self.scene.room, self.scene.solids, min(self.width**2 // 4, 280_000))

    def maps(self, size: tuple[int, int] | None = None) -> Maps:
        width, height = size or (self.camera.width, self.camera.height)
        hits = cast(replace(self.camera, width=width, height=height), self._solids)
        segmentation, labels = paint_labels(hits.solid, [solid.label for solid in self._solids])
        return Maps(paint_depth(1 / hits.depth), segmentation, labels)

    def perspective(self) -> Image.Image:
        size = self.camera.width, self.camera.height
        camera = replace(
            self.camera, width=round(size[0] * OVERSAMPLING), height=round(size[1] * OVERSAMPLING)
        )
        hits = cast(camera, self._solids)
        points, normals = camera.points(hits.depth).reshape(3, -1), hits.normal.reshape(3, -1)
        exposure = 0.76 / float(np.median(self._soft(points[:, ::53], normals[:, ::53])[1]))
        creases, light = _creases(hits.depth).ravel(), np.empty_like(points)
        for start in range(0, len(creases), BATCH):
            batch = slice(start, start + BATCH)
            here = points[:, batch], normals[:, batch]
            direct = SUN * sum(beam.at(*here) for beam in self._sunbeams) + LAMP * self._lamps(*here)
            light[:, batch] = self._soft(*here) * (creases[batch] * exposure) + direct
        return develop(lit(self._solids, hits, points, light), hits).reduce(OVERSAMPLING)

    def _soft(self, points: Array, normals: Array) -> Array:
        daylight, room_light = self.light.at(points, normals)
        from_floor = 1 + self._floor_tint * (0.05 - 0.05 * normals[2])
        light: Array = daylight * DAYLIGHT + room_light * ROOM_LIGHT * from_floor
        return light

    @cached_property
    def _floor_tint(self) -> Array:
        colour = linear(rgb(next(solid.paint.colour for solid in self._solids if solid.label == "floor")))
        tint: Array = colour[:, None] / max(colour.mean(), 1e-3) - 1
        return tint

    @cached_property
    def _sunbeams(self) -> list[Sunbeam]:
        """The sun is on the side of the largest window."""
        windows = self.scene.room.windows
        panes = [solid for solid in self.scene.solids if solid.paint.texture == "sky"]
        return [
            Sunbeam(window, pane, self.scene.solids, min(self.width // 3, 400))
            for window, pane in zip(windows, panes, strict=True)
            if window.wall == max(windows, key=lambda each: each.width * each.height).wall
        ]

    def _lamps(self, points: Array, normals: Array) -> Array:
        total = np.zeros(points.shape[1], np.float32)
        for lamp in self._solids:
            if lamp.paint.glow and lamp.paint.texture != "sky" and lamp.owner != "ceiling":
                (near,) = np.nonzero(
                    (abs(points[0] - lamp.centre[0]) < 1) & (abs(points[1] - lamp.centre[1]) < 1)
                )
                towards = lamp.centre[:, None] - points[:, near]
                squared = (towards * towards).sum(axis=0)
                facing = np.maximum((towards * normals[:, near]).sum(axis=0), 0) / np.sqrt(squared + 1e-6)
                total[near] += 0.075 * facing * np.maximum(1 - squared, 0) ** 2 / (squared + 0.08)
        return total


def lit(solids: Sequence[Solid], hits: Hits, points: Array, light: Array) -> Array:
    """Each pixel's colour under that light. One that shows nothing is white."""
    owners = hits.solid.ravel()
    order = np.argsort(owners, kind="stable")
    ends = np.cumsum(np.bincount(owners + 1, minlength=len(solids) + 1))
    colours = np.ones_like(light)
    for solid, start, end in zip(solids, ends, ends[1:], strict=False):
        if len(pixels := order[start:end]):
            falling = light.take(pixels, axis=1)
            if solid.paint.glow:
                falling = solid.paint.glow + (0 if solid.paint.texture == "sky" else 0.9) * falling
            colours[:, pixels] = albedo(solid, points.take(pixels, axis=1)) * falling
    return colours


def develop(colours: Array, hits: Hits) -> Image.Image:
    """To sRGB, with highlights rolled off as film does."""
    light = np.linspace(0, 4, 8192)
    shown = np.where(light < 0.62, light, 1 - 0.38 * np.exp((0.62 - light) / 0.38))
    curve = np.rint(255 * np.where(shown < 0.0031308, 12.92 * shown, 1.055 * shown ** (1 / 2.4) - 0.055))
    channels = curve.astype(np.uint8)[(colours * 2048).clip(0, 8191).astype(np.int16)]
    return Image.merge("RGB", [Image.fromarray(each.reshape(hits.depth.shape)) for each in channels])


def _creases(fine: Array) -> Array:
    """Darkens folds too fine for the grid of light: pixels that lie behind the line of two neighbours."""
    depth = fine[::OVERSAMPLING, ::OVERSAMPLING]
    reach = max(round(depth.shape[1] / 130), 1)
    nearness = 1 / depth
    padded, (height, width) = np.pad(nearness, reach, mode="reflect", reflect_type="odd"), depth.shape
    squared, shade = depth * depth, np.zeros_like(depth)
    for pair in range(8):
        angle, radius = pair * 2.4, reach * (pair + 1) / 8
        x, y = round(radius * np.cos(angle)), round(radius * np.sin(angle))
        one = padded[reach + y : reach + y + height, reach + x : reach + x + width]
        other = padded[reach - y : reach - y + height, reach - x : reach - x + width]
        hollow = ((one + other) * 0.5 - nearness) * squared
        shade += np.minimum(hollow * 45, 1.3 - hollow * 9).clip(0, 1)
    return (1 - shade * 0.04).repeat(OVERSAMPLING, axis=0).repeat(OVERSAMPLING, axis=1)
