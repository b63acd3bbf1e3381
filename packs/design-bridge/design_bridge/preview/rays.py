"""Casts a camera's rays at solids, one solid at a time over the pixels that it may cover."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from design_bridge.colours import Array
from design_bridge.preview.solids import Solid, Span

NEAR, FAR = 0.05, 1000.0
SOFT = 0.012
"""A box with rounder corners than this is traced. A sharper one only has its edges shaded."""
_EDGES = np.array([(a, a | bit) for a in range(8) for bit in (1, 2, 4) if not a & bit])


@dataclass(frozen=True, eq=False)
class Camera:
    position: Array
    axes: Array
    """Right, up and forward, as rows."""
    across: Span
    """The picture's left and right edges, one metre ahead."""
    down: Span
    """Its top and bottom edges."""
    width: int
    height: int

    @cached_property
    def slopes(self) -> tuple[Array, Array]:
        """Of each column's rays, and each row's."""
        u, v = (
            (start + (end - start) * (np.arange(count) + 0.5) / count).astype(np.float32)
            for (start, end), count in ((self.across, self.width), (self.down, self.height))
        )
        return u, v

    def project(self, points: Array) -> tuple[Array, Array, Array]:
        """The column, row and depth of points whose coordinates are along the first axis."""
        x, y, depth = self.axes @ (points - self.position[:, None])
        ahead = np.maximum(depth, NEAR / 2)
        column = (x / ahead - self.across[0]) * (self.width / (self.across[1] - self.across[0]))
        return column, (y / ahead - self.down[0]) * (self.height / (self.down[1] - self.down[0])), depth

    def points(self, depth: Array) -> Array:
        u, v = self.slopes
        right, up, forward = self.axes
        rays = [right[k] * u + (up[k] * v + forward[k])[:, None] for k in range(3)]
        return np.stack([self.position[k] + depth * rays[k] for k in range(3)])


@dataclass
class Hits:
    depth: Array
    solid: NDArray[np.int16]
    """Its index, or -1."""
    normal: Array


def cast(camera: Camera, solids: Sequence[Solid]) -> Hits:
    size = camera.height, camera.width
    hits = Hits(np.full(size, FAR, np.float32), np.full(size, -1, np.int16), np.zeros((3, *size), np.float32))
    with np.errstate(divide="ignore", invalid="ignore"):
        for index, solid in enumerate(solids):
            if window := _window(camera, solid):
                _draw(camera, solid, index, window, hits)
    return hits


def _window(camera: Camera, solid: Solid) -> tuple[slice, slice] | None:
    corners = solid.corners
    ahead = (corners - camera.position) @ camera.axes[2] - NEAR
    if ahead.max() <= 0:
        return None
    if ahead.min() < 0:
        a, b = _EDGES[ahead[_EDGES].prod(axis=1) < 0].T
        cuts = corners[a] + (corners[b] - corners[a]) * (ahead[a] / (ahead[a] - ahead[b]))[:, None]
        corners = np.concatenate([corners[ahead >= 0], cuts])
    columns, rows, _ = camera.project(corners.T)
    left, right = max(int(columns.min()), 0), min(int(columns.max()) + 1, camera.width)
    top, bottom = max(int(rows.min()), 0), min(int(rows.max()) + 1, camera.height)
    return (slice(top, bottom), slice(left, right)) if left < right and top < bottom else None


def _draw(camera: Camera, solid: Solid, index: int, window: tuple[slice, slice], hits: Hits) -> None:
    origin = (camera.position - solid.centre) @ solid.axes
    right, up, forward = camera.axes @ solid.axes
    u, v = camera.slopes[0][window[1]], camera.slopes[1][window[0]]
    rays = [right[k] * u + (up[k] * v + forward[k] + np.float32(1e-9))[:, None] for k in range(3)]
    leave = hits.depth[window]
    enter = np.full_like(leave, NEAR)
    for k in range(3):
        low, high = (-solid.half[k] - origin[k]) / rays[k], (solid.half[k] - origin[k]) / rays[k]
        enter, leave = np.maximum(enter, np.minimum(low, high)), np.minimum(leave, np.maximum(low, high))
    inside = enter < leave
    if not inside.any():
        return
    ray, start = np.stack([each[inside] for each in rays]), enter[inside]
    further, normal = _SURFACES[solid.shape](solid, origin[:, None] + start * ray, ray)
    met = further <= leave[inside] - start
    if not met.all():
        inside[inside] = met
        start, further, normal = start[met], further[met], normal[:, met]
    hits.depth[window][inside] = start + further
    hits.solid[window][inside] = index
    normal = solid.axes @ (normal / np.maximum(_length(normal), 1e-12))
    for k in range(3):
        hits.normal[k][window][inside] = normal[k]


def _length(vectors: Array) -> Array:
    length: Array = np.sqrt(vectors[0] ** 2 + vectors[1] ** 2 + vectors[2] ** 2)
    return length


# Each takes the points where rays enter the solid's bounds. It gives the distance left, and the normals.


def _box(solid: Solid, point: Array, ray: Array) -> tuple[Array, Array]:
    core = (solid.half - solid.form)[:, None]
    further = np.zeros(point.shape[1], np.float32)
    if solid.form > SOFT:
        pace, going = 1 / _length(ray), np.arange(len(further))
        for _ in range(14):
            here = point[:, going] + further[going] * ray[:, going]
            gap = _length(np.maximum(np.abs(here) - core, 0)) - solid.form
            further[going] += gap * pace[going]
            going = going[(gap > 0.0008) & (gap < solid.form)]
        point = point + further * ray
    normal = point - np.clip(point, -core, core)
    if solid.form > SOFT:
        further[_length(normal) > solid.form + 0.002] = FAR
        normal = normal / solid.form + 0.3 * (point / solid.half[:, None]) ** 3  # Stuffing bulges.
    return further, normal


def _ball(solid: Solid, point: Array, ray: Array) -> tuple[Array, Array]:
    half = solid.half[:, None]
    point, ray = point / half, ray / half
    a, b = (ray * ray).sum(axis=0), (point * ray).sum(axis=0)
    further = (-b - np.sqrt(b * b - a * ((point * point).sum(axis=0) - 1))) / a
    return further, (point + further * ray) / half


def _cone(solid: Solid, point: Array, ray: Array) -> tuple[Array, Array]:
    half = solid.half[:, None]
    (x, y, z), (dx, dy, dz) = point / half, ray / half
    bottom, top = min(1, 1 / solid.form), min(1, solid.form)
    slope = (top - bottom) / 2
    radius, growth = (top + bottom) / 2 + slope * z, slope * dz
    a, b, c = dx * dx + dy * dy - growth**2, x * dx + y * dy - radius * growth, x * x + y * y - radius**2
    on_cap = c <= 0
    further = np.where(on_cap, 0, (-b - np.sqrt(b * b - a * c)) / a)
    side = np.stack([x + further * dx, y + further * dy, -slope * (radius + further * growth)]) / half
    side[:2, on_cap], side[2, on_cap] = 0, z[on_cap]
    return np.where(further < 0, FAR, further), side


_SURFACES = {"box": _box, "ball": _ball, "cone": _cone}
