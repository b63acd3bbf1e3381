"""The three solids that everything is built from, and a pen that puts them in a room."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from typing import Literal

import numpy as np

from design_bridge.colours import Array
from design_bridge.documents.base import Wall

Span = tuple[float, float]
Triple = tuple[float, float, float]
Shape = Literal["box", "cone", "ball"]

_CORNERS = np.array(list(product((-1, 1), repeat=3)), np.float32)


@dataclass(frozen=True)
class Paint:
    colour: str
    texture: str = "plain"
    second: str = "#FFFFFF"
    """Of a pattern."""
    glow: float = 0


@dataclass(frozen=True, eq=False)
class Solid:
    shape: Shape
    centre: Array
    half: Array
    axes: Array
    """Its own x, y and z, as columns."""
    form: float
    """A box's corner radius. A cone's top radius over its bottom one."""
    paint: Paint
    label: str
    owner: str
    """The piece that it is part of; or `shell`, `ceiling` or `decor`."""
    wall: Wall | None
    """The wall that it goes with, when the camera stands behind that wall."""

    @cached_property
    def corners(self) -> Array:
        return self.centre + (_CORNERS * self.half) @ self.axes.T


def turn(degrees: float, axis: int) -> Array:
    one, other = (axis + 1) % 3, (axis + 2) % 3
    matrix = np.eye(3, dtype=np.float32)
    matrix[one, one] = matrix[other, other] = math.cos(math.radians(degrees))
    matrix[other, one] = math.sin(math.radians(degrees))
    matrix[one, other] = -matrix[other, one]
    return matrix


@dataclass(frozen=True)
class Pen:
    """Draws in a piece's own frame: x to the right, y to the back, z up, in metres."""

    solids: list[Solid]
    label: str = ""
    owner: str = "decor"
    wall: Wall | None = None
    origin: Triple = (0, 0, 0)
    rotation: float = 0

    def at(self, x: float, y: float, z: float = 0, rotation: float = 0) -> "Pen":
        east, north, up = map(float, self._place((x, y, z)))
        return replace(self, origin=(east, north, up), rotation=self.rotation + rotation)

    def named(self, label: str) -> "Pen":
        return replace(self, label=label)

    def box(self, x: Span, y: Span, z: Span, paint: Paint, radius: float = 0.004, tilt: float = 0) -> None:
        """`tilt` leans its top backwards, in degrees."""
        spans = np.array([x, y, z], np.float32)
        half = np.maximum(np.abs(spans[:, 1] - spans[:, 0]) / 2, 0.001)
        self._add("box", spans.mean(axis=1), half, turn(-tilt, 0), min(radius, float(half.min())), paint)

    def cone(self, x: float, y: float, z: Span, radii: Span, paint: Paint, stretch: float = 1) -> None:
        """Upright. `radii` are at the bottom and the top, and `stretch` widens it along x."""
        half = (max(radii) * stretch, max(radii), (z[1] - z[0]) / 2)
        self._add("cone", (x, y, sum(z) / 2), half, turn(0, 0), radii[1] / radii[0], paint)

    def rod(self, start: Triple, end: Triple, radii: Span, paint: Paint) -> None:
        x, y, z = np.subtract(end, start)
        axes = turn(math.degrees(math.atan2(y, x)), 2) @ turn(
            math.degrees(math.atan2(math.hypot(x, y), z)), 1
        )
        half = (max(radii), max(radii), math.hypot(x, y, z) / 2)
        self._add("cone", np.add(start, end) / 2, half, axes, radii[1] / radii[0], paint)

    def ball(self, centre: Triple, half: Triple, paint: Paint, axes: Array | None = None) -> None:
        self._add("ball", centre, half, turn(0, 0) if axes is None else axes, 0, paint)

    def _place(self, point: Triple | Array) -> Array:
        return np.asarray(self.origin + turn(self.rotation, 2) @ point, np.float32)

    def _add(
        self,
        shape: Shape,
        centre: Triple | Array,
        half: Triple | Array,
        axes: Array,
        form: float,
        paint: Paint,
    ) -> None:
        placed = self._place(centre), np.array(half, np.float32), turn(self.rotation, 2) @ axes
        self.solids.append(Solid(shape, *placed, form, paint, self.label, self.owner, self.wall))
