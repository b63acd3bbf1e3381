"""A layout's broken rules, and its qualities from 0 to 1. The planner and the evaluator both use them."""

import math
from collections.abc import Iterable, Sequence
from itertools import combinations
from statistics import fmean

from design_bridge.catalog import ZONES, rules_for, spoken
from design_bridge.documents.layout import Placement, Relation, Room
from design_bridge.documents.requirement import FunctionalZone
from design_bridge.layout.geometry import (
    WINDOW_DEPTH,
    Rect,
    before,
    body,
    floor,
    footprint,
    hides,
    on_floor,
    swing,
    tallest_part,
)
from design_bridge.layout.paths import unreachable
from design_bridge.layout.relations import holds


def faults(room: Room, pieces: Sequence[Placement]) -> dict[str, list[str]]:
    """By rule, each breach of it."""
    rects = [(spoken(piece.id), piece, footprint(piece)) for piece in pieces]
    return {
        "inside_room": [f"{name} is outside the room" for name, _, r in rects if r.within(floor(room)) != r],
        "no_overlap": [f"{a[0]} overlaps {b[0]}" for a, b in combinations(rects, 2) if a[2].overlaps(b[2])],
        "doors_swing": [
            f"{name} blocks {spoken(door.id)}"
            for name, _, rect in rects
            for door in room.doors
            if rect.overlaps(swing(room, door))
        ],
        "windows_free": [
            f"{name} blocks {spoken(window.id)}"
            for name, piece, _ in rects
            for window in room.windows
            if hides(piece, window)
            and on_floor(tallest_part(piece), piece).overlaps(before(room, window, WINDOW_DEPTH))
        ],
        "immutable_regions_free": [
            f"{name} stands on {obstacle.id}"
            for name, _, rect in rects
            for obstacle in room.obstacles
            if rect.overlaps(footprint(obstacle))
        ],
        "all_reachable": [f"no 0.6 m path reaches {spoken(name)}" for name in unreachable(room, pieces)],
    }


def qualities(
    room: Room, pieces: Sequence[Placement], relations: Sequence[Relation], zones: Sequence[FunctionalZone]
) -> dict[str, float]:
    """Only those that apply: a room with no desk has no `daylight`."""
    by_id = {piece.id: piece for piece in pieces}
    desks = [piece for piece in pieces if rules_for(piece.type).shape == "desk"]
    sills = [before(room, window, 60) for window in room.windows]
    found: dict[str, list[float]] = {
        "windows": [
            1 - _covered(sill, (p for p in pieces if p not in desks and p.height > 0.6)) for sill in sills
        ],
        "relations": [holds(r.type, by_id[r.obj1], by_id[r.obj2]) for r in relations],
        "space": [_roominess(room, p, pieces, relations) for p in pieces if rules_for(p.type).comfort],
        "daylight": [max(_near(footprint(desk), sill, 100) for sill in sills) for desk in desks if sills],
        "zones": [closeness for zone in zones for closeness in _gathered(zone, pieces)],
        "balance": [_balance(room, pieces)] if pieces else [],
    }
    return {name: fmean(values) for name, values in found.items() if values}


def _covered(zone: Rect, pieces: Iterable[Placement]) -> float:
    return min(sum(footprint(piece).within(zone).area for piece in pieces) / zone.area, 1)


def _near(one: Rect, other: Rect, enough: int) -> float:
    """1 up to `enough` centimetres between the centres, and 0 from three metres further."""
    return min(max(1 - (math.dist(one.centre, other.centre) - enough) / 300, 0), 1)


def _roominess(
    room: Room, piece: Placement, pieces: Sequence[Placement], relations: Sequence[Relation]
) -> float:
    """The share of the floor that it would like around it which is in the room, and free of strangers."""
    front, sides, back = rules_for(piece.type).comfort or (0, 0, 0)
    west, south, east, north = own = body(piece)
    zone = on_floor(Rect(west - sides, south - front, east + sides, north + back), piece)
    kin = {end for r in relations if piece.id in (r.obj1, r.obj2) for end in (r.obj1, r.obj2)} | {piece.id}
    taken = sum(footprint(other).within(zone).area for other in pieces if other.id not in kin)
    return max(zone.within(floor(room)).area - own.area - taken, 0) / (zone.area - own.area)


def _gathered(zone: FunctionalZone, pieces: Sequence[Placement]) -> list[float]:
    members = [footprint(piece) for kind in ZONES[zone.zone].pieces for piece in pieces if piece.type == kind]
    return [_near(members[0], member, 150) for member in members[1:]]


def _balance(room: Room, pieces: Sequence[Placement]) -> float:
    """1 when the furniture's centre of area is the room's, and 0 when it is on a wall."""
    areas = [body(piece).area for piece in pieces]
    x = fmean([piece.position.x for piece in pieces], areas) / room.size.width
    y = fmean([piece.position.y for piece in pieces], areas) / room.size.depth
    return max(1 - 2 * math.hypot(x - 0.5, y - 0.5), 0)
