"""The room from above, with its walls, doors, windows, dimensions and a key."""

import math
from itertools import pairwise

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from design_bridge.catalog import spoken
from design_bridge.documents.base import Wall
from design_bridge.documents.layout import Obstacle, Placement, WallOpening
from design_bridge.layout.geometry import BACK_TO, leaves
from design_bridge.layout.room import wall_length
from design_bridge.preview.perspective import Studio, develop, lit
from design_bridge.preview.rays import Camera, cast

PAPER, INK, FAINT, GLASS = "#FBFAF7", "#33353A", "#85878C", "#CFE4F2"
SHEET = 1200, 800
"""The drawing's own units. It is scaled to the picture's width."""
ROOM_AREA = 130, 130, 730, 670
KEY_LEFT = 880
WALL = 13
ALTITUDE = 150
OVERSAMPLING = 1.5

Spot = tuple[float, float]


def floor_plan(studio: Studio) -> Image.Image:
    return _Sheet(studio).image.resize((studio.camera.width, studio.camera.height), Image.Resampling.LANCZOS)


class _Sheet:
    def __init__(self, studio: Studio) -> None:
        self._scene, self._size = studio.scene, studio.scene.room.size
        self._zoom = OVERSAMPLING * studio.width / SHEET[0]
        self.image = Image.new("RGB", (round(SHEET[0] * self._zoom), round(SHEET[1] * self._zoom)), PAPER)
        self._draw = ImageDraw.Draw(self.image)
        left, top, right, bottom = ROOM_AREA
        self._scale = min((right - left) / self._size.width, (bottom - top) / self._size.depth)
        self._west = (left + right - self._scale * self._size.width) / 2
        self._south = (top + bottom + self._scale * self._size.depth) / 2

        self._from_above(studio)
        for wall in BACK_TO:
            self._wall(wall)
        self._key()

    def _at(self, x: float, y: float) -> Spot:
        return self._west + x * self._scale, self._south - y * self._scale

    def _by(self, wall: Wall, along: float, out: float) -> Spot:
        """`along` a wall in metres, and `out` from its inner face in the drawing's units."""
        east, north = self._at(self._size.width, self._size.depth)
        x, y = self._at(along, along)
        return {
            "north_wall": (x, north - out),
            "south_wall": (x, self._south + out),
            "west_wall": (self._west - out, y),
            "east_wall": (east + out, y),
        }[wall]

    def _pixels(self, *spots: Spot) -> list[Spot]:
        return [(x * self._zoom, y * self._zoom) for x, y in spots]

    def _line(self, *spots: Spot, colour: str = INK, width: float = 1.2) -> None:
        self._draw.line(self._pixels(*spots), colour, max(round(width * self._zoom), 1), joint="curve")

    def _band(self, wall: Wall, start: float, end: float, colour: str) -> None:
        corners = [
            self._by(wall, along, out) for along, out in ((start, 0), (end, 0), (end, WALL), (start, WALL))
        ]
        self._draw.polygon(self._pixels(*corners), colour)

    def _text(self, spot: Spot, text: str, size: float, colour: str = INK, anchor: str = "mm") -> None:
        font = ImageFont.load_default(max(size * self._zoom, 2))
        self._draw.text(self._pixels(spot)[0], text, colour, font, anchor)

    def _from_above(self, studio: Studio) -> None:
        x, y = self._size.width / 2, self._size.depth / 2
        width, height = (max(round(2 * half * self._scale * self._zoom), 2) for half in (x, y))
        position, axes = np.array([x, y, ALTITUDE], np.float32), np.diag([1, 1, -1]).astype(np.float32)
        camera = Camera(
            position, axes, (-x / ALTITUDE, x / ALTITUDE), (y / ALTITUDE, -y / ALTITUDE), width, height
        )
        solids = [
            s for s in self._scene.solids if not (s.wall or s.owner == "ceiling" or s.label == "ceiling")
        ]
        hits = cast(camera, solids)
        points, normals = camera.points(hits.depth).reshape(3, -1), hits.normal.reshape(3, -1)
        light = np.tile(0.25 + 0.75 * studio.light.at(points, normals)[1], (3, 1))
        owners = np.unique([solid.owner for solid in solids], return_inverse=True)[1][hits.solid]
        for parts, darkness in ((hits.solid, 0.72), (owners, 0.4)):
            edges = (np.diff(parts, axis=0, prepend=parts[:1]) != 0) | (
                np.diff(parts, prepend=parts[:, :1]) != 0
            )
            light[:, edges.ravel()] *= darkness
        ((left, top),) = self._pixels(self._at(0, self._size.depth))
        self.image.paste(develop(lit(solids, hits, points, light), hits), (round(left), round(top)))

    def _wall(self, wall: Wall) -> None:
        room, length = self._scene.room, wall_length(self._size, wall)
        self._band(wall, -WALL / self._scale, length + WALL / self._scale, INK)
        marks = {0.0, length}
        for opening in (each for each in (*room.doors, *room.windows) if each.wall == wall):
            start, end = opening.offset - opening.width / 2, opening.offset + opening.width / 2
            marks |= {round(start, 3), round(end, 3)}
            self._band(wall, start, end, PAPER if opening in room.doors else GLASS)
            if opening in room.doors:
                self._door(opening, length)
            else:
                for out in (0, WALL / 2, WALL):
                    self._line(self._by(wall, start, out), self._by(wall, end, out))
        if len(marks) > 2:
            self._dimensions(wall, sorted(marks), 36, 14, FAINT, "")
        if wall in ("north_wall", "west_wall"):
            self._dimensions(wall, [0, length], 76 if len(marks) > 2 else 40, 18, INK, " m")

    def _door(self, door: WallOpening, length: float) -> None:
        """Open, and hinged on the side of the nearer corner."""
        leaf, first = door.width / leaves(door), -1 if door.offset < length / 2 else 1
        for side in (first, -first)[: leaves(door)]:
            hinge = door.offset + side * door.width / 2
            arc = [
                self._by(
                    door.wall, hinge - side * leaf * math.cos(angle), -leaf * self._scale * math.sin(angle)
                )
                for angle in np.linspace(0, math.pi / 2, 24)
            ]
            self._line(*arc)
            self._line(self._by(door.wall, hinge, 0), arc[-1], width=4)

    def _dimensions(
        self, wall: Wall, marks: list[float], out: float, size: int, colour: str, unit: str
    ) -> None:
        self._line(self._by(wall, marks[0], out), self._by(wall, marks[-1], out), colour=colour)
        for mark in marks:
            x, y = self._by(wall, mark, out)
            self._line((x - 4, y + 4), (x + 4, y - 4), colour=colour, width=1.6)
            self._line(self._by(wall, mark, out - 8), self._by(wall, mark, out + 6), colour=colour, width=0.8)
        anchor = {"north_wall": "mb", "south_wall": "mt", "west_wall": "rm", "east_wall": "lm"}[wall]
        for start, end in pairwise(marks):
            if (end - start) * self._scale > 14:
                spot = self._by(wall, (start + end) / 2, out + 7)
                self._text(spot, f"{end - start:.2f}{unit}", size, colour, anchor)

    def _badge(self, spot: Spot, number: int) -> None:
        (centre,) = self._pixels(spot)
        self._draw.circle(centre, 11 * self._zoom, "#FFFFFF", INK, max(round(self._zoom), 1))
        self._text(spot, str(number), 13)

    def _key(self) -> None:
        size, room = self._size, self._scene.room
        self._text((KEY_LEFT, 110), spoken(room.type).capitalize(), 32, anchor="ls")
        facts = f"{size.width:g} x {size.depth:g} m, {size.width * size.depth:.1f} sq m. North is up."
        self._text((KEY_LEFT, 138), facts, 15, FAINT, "ls")
        kinds: dict[tuple[str, float, float], list[Spot]] = {}
        things: list[Placement | Obstacle] = [*self._scene.pieces, *room.obstacles]
        for thing in things:
            name = spoken(thing.type) if thing.type.isascii() else "custom piece"  # The font has no Chinese.
            spots = kinds.setdefault((name, thing.size.width, thing.size.depth), [])
            spots.append(self._at(thing.position.x, thing.position.y))
        pitch = min(38, 560 / max(len(kinds), 1))
        for number, ((name, width, depth), spots) in enumerate(kinds.items(), 1):
            y = 152 + number * pitch
            for spot in (*spots, (KEY_LEFT + 11, y)):
                self._badge(spot, number)
            count = f" ({len(spots)})" if spots[1:] else ""
            self._text((KEY_LEFT + 32, y), f"{name[:1].upper()}{name[1:20]}{count}", 16, anchor="lm")
            self._text((SHEET[0] - 36, y), f"{width:.2f} x {depth:.2f}", 14, FAINT, "rm")
