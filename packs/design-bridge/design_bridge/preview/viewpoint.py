"""Chooses where a photographer would stand."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from design_bridge.catalog import rules_for
from design_bridge.documents.base import Wall
from design_bridge.documents.layout import Room
from design_bridge.layout.geometry import ROTATIONS
from design_bridge.preview.rays import Camera, cast
from design_bridge.preview.scene import Scene
from design_bridge.preview.solids import Paint, Pen, Solid, turn

ASPECT = 3 / 2
EYE_HEIGHT = 1.5
VIEWS = ((0.45, 14), (0.75, 24), (0.75, 34), (0.95, 44))
"""How far to one side the camera stands, and how far it turns back towards the room."""
HORIZON = 0.39
"""From the top of the picture. The lens is shifted, not tilted, so that upright lines stay upright."""


def choose_camera(scene: Scene, width: int) -> Camera:
    """The one that shows most of the furniture from the front, and a window, with nothing in its way."""
    boxes: list[Solid] = []
    for piece in scene.pieces:
        x, y = piece.size.width / 2, piece.size.depth / 2
        pen = Pen(boxes, owner=piece.id).at(piece.position.x, piece.position.y, 0, piece.rotation)
        pen.box(
            (-x, x), (-y, y), (0, 0.6 if rules_for(piece.type).shape == "bed" else piece.height), Paint("")
        )
    boxes += [each for each in scene.solids if each.paint.texture == "sky" or each.label == "column"]
    best = max(_candidates(scene.room), key=lambda camera: _merit(scene, camera, boxes))
    return replace(best, width=width, height=round(width / ASPECT))


def in_view(room: Room, camera: Camera, solids: Sequence[Solid]) -> list[Solid]:
    """A wall that the camera stands behind is taken away, as on a film set."""
    x, y, _ = camera.position
    behind: dict[Wall | None, bool] = {
        "west_wall": x < 0.1,
        "east_wall": x > room.size.width - 0.1,
        "south_wall": y < 0.1,
        "north_wall": y > room.size.depth - 0.1,
    }
    return [solid for solid in solids if not behind.get(solid.wall)]


def _candidates(room: Room) -> Iterator[Camera]:
    size = np.array([room.size.width, room.size.depth, room.size.height])
    for rotation in ROTATIONS:
        across, deep = size[:2] / 2 if rotation in (0, 180) else size[1::-1] / 2
        for aside, yaw in ((0, 0), *((s * a, s * y) for s in (-1, 1) for a, y in VIEWS)):
            for back, half_angle in ((-0.15, 42), (0.6, 39), (1.2, 36), (1.8, 32)):
                spot = turn(rotation, 2) @ [aside * across, -deep - back, 0] + size * [0.5, 0.5, 0]
                spot[2] = EYE_HEIGHT
                right, forward, up = turn(rotation + yaw, 2).T
                half = math.tan(math.radians(half_angle))
                down = (2 * half / ASPECT * HORIZON, -2 * half / ASPECT * (1 - HORIZON))
                yield Camera(
                    spot.astype(np.float32), np.stack([right, up, forward]), (-half, half), down, 48, 32
                )


def _misses_the_room(room: Room, camera: Camera) -> bool:
    """Whether a corner of the picture would look past the room."""
    size = np.array([room.size.width, room.size.depth, room.size.height])
    rays = np.array([[u, v, 1] for u in camera.across for v in camera.down]) @ camera.axes + 1e-9
    low, high = -camera.position / rays, (size - camera.position) / rays
    return bool((np.minimum(low, high).max(axis=1) > np.maximum(low, high).min(axis=1)).any())


def _merit(scene: Scene, camera: Camera, boxes: list[Solid]) -> float:
    if _misses_the_room(scene.room, camera):
        return -math.inf
    visible = in_view(scene.room, camera, boxes)
    hits = cast(camera, visible)
    shares = np.bincount(hits.solid.ravel() + 1, minlength=len(visible) + 1)[1:] / hits.solid.size
    merit = -12 * float(np.clip((2.0 - hits.depth) / 1.2, 0, 1).mean())
    for index, (solid, share) in enumerate(zip(visible, shares, strict=True)):
        columns, rows, _ = camera.project(solid.corners.T)
        whole = float(((columns >= 0) & (columns <= camera.width) & (rows <= camera.height)).mean())
        if solid.paint.texture == "sky":
            merit += 2 * math.sqrt(min(share, 0.04)) * whole / len(scene.room.windows)
        elif index < len(scene.pieces):
            piece, towards = scene.pieces[index], camera.position - solid.centre
            front = float(-solid.axes[:, 1] @ towards / np.linalg.norm(towards))
            if (
                rules_for(piece.type).stands == "free"
                or rules_for(piece.type).behind
                or piece.type == "plant"
            ):
                front = 0.6
            weight = 4.5 if piece is scene.centrepiece else 1.4 if piece.origin != "suggested" else 0.8
            merit += weight * math.sqrt(min(share, 0.1)) * (0.15 + whole**2) * min(0.5 + front, 1)
            merit -= 8 * share * piece.height * (front < 0.1)
    return merit
