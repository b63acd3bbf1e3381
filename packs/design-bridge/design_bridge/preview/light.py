"""Soft light, from sweeping 216 directions through a grid of the room; and the sun, from a shadow map."""

import math
from collections.abc import Sequence
from itertools import product

import numpy as np

from design_bridge.colours import Array
from design_bridge.documents.layout import Room, WallOpening
from design_bridge.layout.geometry import BACK_TO
from design_bridge.preview.rays import Camera, cast
from design_bridge.preview.solids import Solid, turn

SLOPES = np.linspace(-5 / 6, 5 / 6, 6, dtype=np.float32)
GLOW = {"wall": 1.0, "ceiling": 1.08, "floor": 0.8, "furniture": 0.36}
"""The light that each sends back into the room."""
SUN_DISTANCE = 40


class SoftLight:
    """For each cell and each of six facings, the light from the windows and that from all around."""

    def __init__(self, room: Room, solids: Sequence[Solid], cells: int) -> None:
        """The grid has about that many cells, and a layer more for the walls."""
        size = np.array([room.size.width, room.size.depth, room.size.height], np.float32)
        counts = np.maximum(np.rint(size * (cells / size.prod()) ** (1 / 3)), 4).astype(int)
        self._cell = (size / counts).astype(np.float32)
        self._shape = tuple(counts + 2)
        opacity, emitted = self._scene(solids)
        received = sum(_sweep(opacity, emitted, axis, sign) for axis in range(3) for sign in (1, -1))
        # Blurred over open cells only, so that the dark inside of a solid does not seep out.
        openness = (1 - opacity) ** 2 + np.float32(1e-4)
        light = _blurred(received * openness) / _blurred(openness)
        for _ in range(3):  # A window is small enough for single directions to show as streaks.
            light[0] = _blurred(light[0] * openness) / _blurred(openness)
        light[0] = (light[0] / max(float(light[0].mean()), 1e-9)) ** 0.75
        light[1] **= 1.7
        self._light = light.reshape(2, -1).astype(np.float32)

    def at(self, points: Array, normals: Array) -> Array:
        """The windows' light and the room's, on surfaces with these normals."""
        _, rows, layers = shape = self._shape
        place = points / self._cell[:, None] + 0.5 + 0.9 * normals
        place = np.clip(place, 1, np.array(shape, np.float32)[:, None] - 2.001)
        low = place.astype(np.int32)
        part = place - low.astype(np.float32)
        first = (low[0] * rows + low[1]) * layers + low[2]
        total = np.zeros((2, len(first)), np.float32)
        for axis in range(3):
            (facing,) = np.nonzero(np.abs(normals[axis]) > 0.02)
            normal, (x, y, z) = normals[axis, facing], part[:, facing]
            start = first[facing] + (2 * axis + (normal < 0)) * math.prod(shape)
            for channel, light in enumerate(self._light):
                lines = []
                for step in (0, layers, rows * layers, rows * layers + layers):
                    lines.append(_between(light[step:].take(start), light[step + 1 :].take(start), z))
                value = _between(_between(lines[0], lines[1], y), _between(lines[2], lines[3], y), x)
                total[channel, facing] += value * normal * normal
        return total

    def _scene(self, solids: Sequence[Solid]) -> tuple[Array, Array]:
        opacity, emitted = np.ones(self._shape, np.float32), np.zeros((2, *self._shape), np.float32)
        inner = (slice(1, -1),) * 3
        opacity[inner] = 0
        emitted[1], emitted[1, :, :, 0], emitted[1, :, :, -1] = GLOW["wall"], GLOW["floor"], GLOW["ceiling"]
        emitted[1][inner] = GLOW["furniture"]
        for solid in solids:
            low, high = solid.corners.min(axis=0), solid.corners.max(axis=0)
            if solid.paint.texture == "sky":
                across = self._cell * (high - low < 0.1)
                cells, cover = self._cover(low - across, high + across)
                emitted[0][cells] += cover
            elif solid.owner != "shell" and solid.label != "rug" and not solid.paint.glow:
                cells, cover = self._cover(low, high)
                fill = 8 * solid.half.prod() / (high - low).prod() * (1 if solid.shape == "box" else 0.6)
                opacity[cells] += 1.8 * fill * cover
        emitted[0][inner] = 0
        return np.minimum(opacity, 1), emitted

    def _cover(self, low: Array, high: Array) -> tuple[tuple[slice, ...], Array]:
        """The cells that a box touches, and the share of each that it fills."""
        cells, shares = [], []
        for start, end, count in zip(low / self._cell + 1, high / self._cell + 1, self._shape, strict=True):
            cells.append(slice(min(max(int(start), 0), count), min(max(int(end) + 1, 0), count)))
            edges = np.arange(cells[-1].start, cells[-1].stop, dtype=np.float32)
            shares.append(np.maximum(np.minimum(end, edges + 1) - np.maximum(start, edges), 0))
        return tuple(cells), shares[0][:, None, None] * shares[1][:, None] * shares[2]


def _between(one: Array, other: Array, share: Array) -> Array:
    mix: Array = one + (other - one) * share
    return mix


def _sweep(opacity: Array, emitted: Array, axis: int, sign: int) -> Array:
    """Carries the light of the 36 directions nearest to one axis through the grid, a layer at a time."""
    directions = np.array([np.insert(slopes, axis, sign) for slopes in product(SLOPES, SLOPES)], np.float32)
    lengths = np.linalg.norm(directions, axis=1)
    facings = np.array([np.eye(3)[k] * side for k in range(3) for side in (1, -1)], np.float32)
    weights = (np.maximum(-facings @ directions.T, 0) / 9 / np.pi / lengths**4).astype(np.float32)

    clear = np.ascontiguousarray(np.moveaxis(1 - opacity, axis, 0))
    sources = np.ascontiguousarray(np.moveaxis(emitted * opacity, axis + 1, 0))
    layers, rows, columns = clear.shape
    received = np.zeros((layers, 2, 6, rows * columns), np.float32)
    light = np.zeros((2, 6, 6, rows, columns), np.float32)
    back, on = -SLOPES[:3, None, None], SLOPES[3:, None, None]
    for layer in range(layers)[::sign]:
        light[:, :3, :, :-1] += back[..., None] * np.diff(light[:, :3], axis=3)
        light[:, 3:, :, 1:] -= on[..., None] * np.diff(light[:, 3:], axis=3)
        light[:, :, :3, :, :-1] += back * np.diff(light[:, :, :3])
        light[:, :, 3:, :, 1:] -= on * np.diff(light[:, :, 3:])
        received[layer] = weights @ light.reshape(2, 36, -1)
        light *= clear[layer]
        light += sources[layer][:, None, None]
    return np.moveaxis(received.reshape(layers, 2, 6, rows, columns), 0, axis + 2)


def _blurred(grid: Array) -> Array:
    for axis in (-3, -2, -1):
        grid = 0.5 * grid + 0.25 * (np.roll(grid, 1, axis) + np.roll(grid, -1, axis))
    return grid


class Sunbeam:
    """The sun through one window."""

    def __init__(self, window: WallOpening, pane: Solid, solids: Sequence[Solid], pixels: int) -> None:
        right, back, up = turn(BACK_TO[window.wall], 2).T
        aside, drop = 0.42, 0.78
        travel = -back + aside * right - drop * up
        x, z = window.width / 2 / SUN_DISTANCE, window.height / 2 / SUN_DISTANCE
        view = (aside - x, aside + x), (z - drop, -z - drop), pixels, pixels
        self._sun = Camera(pane.centre - SUN_DISTANCE * travel, np.stack([right, up, -back]), *view)
        casters = [s for s in solids if s.owner != "shell" and s is not pane and s.label != "rug"]
        self._shadow = np.pad(cast(self._sun, casters).depth, 1)
        self._towards, self._pixels_a_metre = -travel / np.linalg.norm(travel), pixels / window.width

    def at(self, points: Array, normals: Array) -> Array:
        """How squarely it strikes each point, from 0 in shadow to 1. Shadows soften with distance."""
        facing, half = self._towards @ normals, self._sun.width / 2
        column, row, depth = self._sun.project(points + 0.012 * normals)
        blur = (0.004 + 0.007 * (depth - SUN_DISTANCE)) * self._pixels_a_metre
        (near,) = np.nonzero((facing > 0) & (np.maximum(abs(column - half), abs(row - half)) < half + blur))
        column, row, depth, blur = column[near] + 1, row[near] + 1, depth[near] - 0.012, blur[near]
        strength, taps = np.zeros(len(facing), np.float32), 12
        for tap in range(taps):
            reach, angle = blur * math.sqrt((tap + 0.5) / taps), tap * 2.4
            spots = (row + reach * math.sin(angle), column + reach * math.cos(angle))
            lit = self._shadow[tuple(spot.clip(0, 2 * half + 1).astype(np.int32) for spot in spots)] > depth
            strength[near] += lit * facing[near] / taps
        return strength
