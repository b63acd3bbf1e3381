"""Where a piece stands relative to the one that it belongs to."""

from typing import NamedTuple

from design_bridge.documents.layout import Piece, Placement, RelationType
from design_bridge.layout.geometry import body, cm, turned

SEAT_WIDTH = 66
LEG_ROOM = 40
VIEWING_DISTANCE = (120, 420)
"""From the front of a seat to the front of a screen."""
OFF_AXIS = 30


class Slot(NamedTuple):
    """A centre and a rotation, in the host's own frame."""

    x: int
    y: int
    rotation: int


def slots(relation: RelationType, piece: Piece, host: Piece) -> list[Slot]:
    """The best first. `faces` has none, since its distance is free."""
    _, _, width, depth = body(piece)
    _, _, host_width, host_depth = body(host)
    front = -host_depth - depth
    match relation:
        case "at" if host.type.endswith("dining_table"):
            count = max(2 * host_width // SEAT_WIDTH, 1)
            along = [(2 * seat + 1 - count) * SEAT_WIDTH // 2 for seat in range(count)]
            ends = [Slot(-host_width - depth, 0, 90), Slot(host_width + depth, 0, 270)]
            return [slot for x in along for slot in (Slot(x, front, 180), Slot(x, -front, 0))] + ends
        case "at":
            return [Slot(0, front, 180)]
        case "beside":
            return [Slot(side * (host_width + width + 4), host_depth - depth, 0) for side in (-1, 1)]
        case "in_front_of":
            return [Slot(0, front - (4 if host.type.endswith("bed") else LEG_ROOM), 0)]
        case "around":
            x, y = host_width + depth - 5, -host_depth - LEG_ROOM - 35
            return [Slot(-x, y, 90), Slot(x, y, 270)]
    return []


def holds(relation: RelationType, piece: Placement, host: Placement, tolerance: int = 25) -> bool:
    east, north = cm(piece.position.x - host.position.x), cm(piece.position.y - host.position.y)
    x, y = turned(east, north, -host.rotation)
    rotation = (piece.rotation - host.rotation) % 360
    if relation == "faces":
        gap = -y - body(piece).north - body(host).north
        return rotation == 180 and abs(x) <= OFF_AXIS + tolerance and gap >= VIEWING_DISTANCE[0] - tolerance
    return any(
        rotation == slot.rotation and abs(x - slot.x) <= tolerance and abs(y - slot.y) <= tolerance
        for slot in slots(relation, piece, host)
    )
