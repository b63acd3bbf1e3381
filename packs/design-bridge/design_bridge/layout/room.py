"""The room that a requirement describes, with a place for each door, window and fixture."""

from collections.abc import Sequence
from itertools import combinations

from design_bridge.catalog import FIXTURES, ROOMS, spoken
from design_bridge.documents.base import Point, Volume, Wall
from design_bridge.documents.layout import Obstacle, Room, WallOpening
from design_bridge.documents.requirement import ImmutableRegion, Opening, Requirement
from design_bridge.layout.geometry import before, floor, footprint
from verbfleet import Refusal

DOOR_WIDTH, DOOR_HEIGHT, DOOR_FROM_CORNER = 0.85, 2.05, 0.12
WINDOW_WIDTH, WINDOW_HEIGHT, SILL = 1.5, 1.4, 0.9


def room_of(requirement: Requirement) -> Room:
    """What is not given is typical: the size, a south door near a corner, and a north window."""
    space, room_type = requirement.space_info, requirement.meta.room_type
    given = space.estimated_size
    width, depth, height = (given.width, given.depth, given.height) if given else ROOMS[room_type].size
    size = Volume(width=width, depth=depth, height=height)
    doors = _doors(space.doors or [Opening(position="south_wall")], size)
    wanted = [Opening(position="north_wall")] if space.windows is None else space.windows
    regions = requirement.layout_constraints.immutable_regions
    room = Room(
        type=room_type,
        size=size,
        doors=doors,
        windows=_windows(wanted, doors, size),
        obstacles=[_obstacle(each, n, size) for n, each in enumerate(regions, 1) if each.position],
    )
    for one, other in combinations([*room.doors, *room.windows], 2):
        if one.wall == other.wall and before(room, one, 10).grown(-1).overlaps(before(room, other, 10)):
            raise _misfit(f"{one.id} and {other.id} overlap on the {spoken(one.wall)}")
    for obstacle in room.obstacles:
        if (covered := footprint(obstacle)).within(floor(room).grown(2)) != covered:
            raise _misfit(f"{obstacle.id} is not inside the room of {width:g} by {depth:g} m")
    return room


def wall_length(size: Volume, wall: Wall) -> float:
    return size.width if wall in ("north_wall", "south_wall") else size.depth


def _doors(doors: Sequence[Opening], size: Volume) -> list[WallOpening]:
    placed: list[WallOpening] = []
    for number, door in enumerate(doors, 1):
        width, length = door.size.width if door.size else DOOR_WIDTH, wall_length(size, door.position)
        if width < 0.6:
            raise _misfit(f"door_{number} is {width:g} m wide, and a path needs 0.6 m")
        height = (door.size and door.size.height) or min(DOOR_HEIGHT, size.height)
        near = min(DOOR_FROM_CORNER + width / 2, length / 2)
        offset = door.offset or (length - near if any(d.wall == door.position for d in placed) else near)
        placed.append(_opening(f"door_{number}", door.position, offset, width, height, 0, size))
    return placed


def _windows(windows: Sequence[Opening], doors: Sequence[WallOpening], size: Volume) -> list[WallOpening]:
    """Those of one wall are spread over its longest stretch without a door."""
    placed = []
    for index, window in enumerate(windows):
        wall = window.position
        jambs = sorted(d.offset + side * d.width / 2 for d in doors if d.wall == wall for side in (-1, 1))
        edges = [0, *jambs, wall_length(size, wall)]
        low, high = max(zip(edges[0::2], edges[1::2], strict=True), key=lambda span: span[1] - span[0])
        row = [n for n, each in enumerate(windows) if each.position == wall]
        usual = max(round(min(WINDOW_WIDTH, 0.6 * (high - low) / len(row)), 2), 0.2)
        widths = [given.width if (given := windows[n].size) else usual for n in row]
        gap, place = (high - low - sum(widths)) / (len(row) + 1), row.index(index)
        offset = window.offset or low + gap * (place + 1) + sum(widths[:place]) + widths[place] / 2
        height = (window.size and window.size.height) or min(WINDOW_HEIGHT, size.height - SILL - 0.2)
        sill = round(max(min(SILL, size.height - height - 0.2), 0), 2)
        placed.append(_opening(f"window_{index + 1}", wall, offset, widths[place], height, sill, size))
    return placed


def _opening(
    name: str, wall: Wall, offset: float, width: float, height: float, sill: float, size: Volume
) -> WallOpening:
    length = wall_length(size, wall)
    if not width / 2 - 1e-6 <= offset <= length - width / 2 + 1e-6:
        raise _misfit(
            f"{name}, {width:g} m wide and centred at {offset:.2f} m, "
            f"does not fit on the {spoken(wall)} of {length:g} m"
        )
    if height > size.height:
        raise _misfit(f"{name} is {height:g} m high, and the room only {size.height:g} m")
    return WallOpening(id=name, wall=wall, offset=round(offset, 3), width=width, height=height, sill=sill)


def _obstacle(region: ImmutableRegion, number: int, room: Volume) -> Obstacle:
    fixture = FIXTURES.get(region.type)
    width, depth, height = (fixture and fixture.size) or (0.4, 0.4, 0.02)
    if region.size:
        width, depth = region.size.width, region.size.depth
    if isinstance(region.position, Point):
        x, y = region.position.x, region.position.y
    elif region.position in ("north_wall", "south_wall"):
        x, y = room.width / 2, depth / 2 if region.position == "south_wall" else room.depth - depth / 2
    else:
        width, depth = depth, width
        x, y = width / 2 if region.position == "west_wall" else room.width - width / 2, room.depth / 2
    return Obstacle(
        id=region.id or f"{region.type}_{number}",
        type=region.type,
        position=Point(x=max(x, 0), y=max(y, 0)),
        size=Volume(width=width, depth=depth, height=height or room.height),
    )


def _misfit(message: str) -> Refusal:
    return Refusal(message, code="room_invalid")
