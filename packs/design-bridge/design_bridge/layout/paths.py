"""Where a person can walk: the places that a 60 cm square can slide to from the first door."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from design_bridge.catalog import rules_for
from design_bridge.documents.layout import Piece, Placement, Room, WallOpening
from design_bridge.layout.geometry import Rect, before, body, floor, footprint, on_floor

HALF_PATH = 30
CONTACT = 20
"""The length of a piece's side that the square must touch."""


def stops(piece: Piece) -> list[Rect]:
    """Where the square's centre is when it has reached the piece: a line along each side that counts."""
    own = body(piece)
    west, south, east, north = own.grown(HALF_PATH)
    x, y = (half + HALF_PATH - min(CONTACT, half) for half in own[2:])
    lines = {
        "front": Rect(-x, south, x, south),
        "back": Rect(-x, north, x, north),
        "left": Rect(west, -y, west, y),
        "right": Rect(east, -y, east, y),
    }
    return [lines[side] for side in rules_for(piece.type).reach]


def doorway(room: Room, door: WallOpening) -> Rect:
    x, y = before(room, door, 2 * HALF_PATH).centre
    return Rect(x, y, x, y)


def unreachable(room: Room, pieces: Sequence[Placement]) -> list[str]:
    """The ids of the pieces and further doors that no path leads to."""
    goals = {piece.id: [on_floor(line, piece) for line in stops(piece)] for piece in pieces}
    goals |= {door.id: [doorway(room, door)] for door in room.doors[1:]}
    things: list[Rect] = [*map(footprint, pieces), *map(footprint, room.obstacles)]
    solids = [each.grown(HALF_PATH) for each in things]
    start, inside = doorway(room, room.doors[0]), floor(room).grown(-HALF_PATH)

    # Nothing changes between two edges, so the edges and one point between each pair make an exact grid.
    rects = [start, inside, *solids, *(line for lines in goals.values() for line in lines)]
    x = _grid({edge for rect in rects for edge in rect[0::2]})[:, None]
    y = _grid({edge for rect in rects for edge in rect[1::2]})[None, :]

    def on(rect: Rect) -> np.ndarray:
        return (rect.west <= x) & (x <= rect.east) & (rect.south <= y) & (y <= rect.north)

    free = on(inside)
    for solid in solids:
        free &= ~((solid.west < x) & (x < solid.east) & (solid.south < y) & (y < solid.north))
    reached, count = on(start) & free, -1
    while count < (count := int(reached.sum())):
        reached[1:] |= reached[:-1] & free[1:]
        reached[:-1] |= reached[1:] & free[:-1]
        reached[:, 1:] |= reached[:, :-1] & free[:, 1:]
        reached[:, :-1] |= reached[:, 1:] & free[:, :-1]
    return [name for name, lines in goals.items() if not any((reached & on(line)).any() for line in lines)]


def _grid(edges: set[int]) -> np.ndarray:
    return np.array(sorted([*edges, *((low + high) / 2 for low, high in pairwise(sorted(edges)))]))
