"""Rectangles on the floor."""

import math
from typing import NamedTuple

from design_bridge.catalog import Side, rules_for
from design_bridge.documents.base import Rotation, Wall
from design_bridge.documents.layout import Obstacle, Piece, Placement, Room, WallOpening

ROTATIONS: tuple[Rotation, ...] = (0, 90, 180, 270)
WALL_BEHIND: dict[Rotation, Wall] = {0: "north_wall", 90: "west_wall", 180: "south_wall", 270: "east_wall"}
BACK_TO: dict[Wall, Rotation] = {wall: rotation for rotation, wall in WALL_BEHIND.items()}
WINDOW_DEPTH = 60
"""How far into the room a window is kept free of tall pieces."""


class Rect(NamedTuple):
    west: int
    south: int
    east: int
    north: int

    @property
    def area(self) -> int:
        return max(self.east - self.west, 0) * max(self.north - self.south, 0)

    @property
    def centre(self) -> tuple[int, int]:
        return (self.west + self.east) // 2, (self.south + self.north) // 2

    def within(self, other: "Rect") -> "Rect":
        return Rect(*map(max, self[:2], other[:2]), *map(min, self[2:], other[2:]))

    def overlaps(self, other: "Rect") -> bool:
        return self.within(other).area > 0

    def grown(self, margin: int) -> "Rect":
        return Rect(self.west - margin, self.south - margin, self.east + margin, self.north + margin)

    def placed(self, rotation: int, x: int = 0, y: int = 0) -> "Rect":
        """Turned about the origin, then moved. A piece's own rectangles have its front to the south."""
        (x0, y0), (x1, y1) = turned(*self[:2], rotation), turned(*self[2:], rotation)
        return Rect(x + min(x0, x1), y + min(y0, y1), x + max(x0, x1), y + max(y0, y1))


def cm(metres: float) -> int:
    return round(metres * 100)


def turned(x: int, y: int, rotation: int) -> tuple[int, int]:
    return [(x, y), (-y, x), (-x, -y), (y, -x)][rotation // 90 % 4]


def body(piece: Piece | Obstacle) -> Rect:
    """About its centre, rounded outwards."""
    x, y = (math.ceil(round(length * 50, 6)) for length in (piece.size.width, piece.size.depth))
    return Rect(-x, -y, x, y)


def strip(rect: Rect, side: Side, depth: int) -> Rect:
    """The floor along one side of a piece's own rectangle."""
    west, south, east, north = rect
    return {
        "front": Rect(west, south - depth, east, south),
        "back": Rect(west, north, east, north + depth),
        "left": Rect(west - depth, south, west, north),
        "right": Rect(east, south, east + depth, north),
    }[side]


def on_floor(rect: Rect, piece: Placement) -> Rect:
    return rect.placed(piece.rotation, cm(piece.position.x), cm(piece.position.y))


def footprint(thing: Placement | Obstacle) -> Rect:
    rotation = thing.rotation if isinstance(thing, Placement) else 0
    return body(thing).placed(rotation, cm(thing.position.x), cm(thing.position.y))


def floor(room: Room) -> Rect:
    return Rect(0, 0, *(math.floor(round(side * 100, 6)) for side in (room.size.width, room.size.depth)))


def before(room: Room, opening: WallOpening, depth: int) -> Rect:
    """The floor in front of a door or a window."""
    low = math.floor(round((opening.offset - opening.width / 2) * 100, 6))
    high = math.ceil(round((opening.offset + opening.width / 2) * 100, 6))
    _, _, east, north = floor(room)
    return {
        "south_wall": Rect(low, 0, high, depth),
        "north_wall": Rect(low, north - depth, high, north),
        "west_wall": Rect(0, low, depth, high),
        "east_wall": Rect(east - depth, low, east, high),
    }[opening.wall]


def leaves(door: WallOpening) -> int:
    return 2 if door.width > 1.2 else 1


def swing(room: Room, door: WallOpening) -> Rect:
    return before(room, door, math.ceil(door.width * 100 / leaves(door)))


def tallest_part(piece: Piece) -> Rect:
    """All of it, but of a bed only the head."""
    own = body(piece)
    return own._replace(south=own.north - 12) if rules_for(piece.type).shape == "bed" else own


def hides(piece: Piece, window: WallOpening) -> bool:
    """Whether it is too tall to stand before that window. A sofa is not, even where the sill is low."""
    return piece.height > max(window.sill, 0.9) + 0.01
