"""The rules of a layout as a CP-SAT model. Each that could be given up is a named demand."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations, pairwise
from typing import Any

from ortools.sat.python import cp_model

from design_bridge.catalog import Side, rules_for, spoken
from design_bridge.documents.base import Point, Rotation
from design_bridge.documents.layout import LayoutProblem, Piece, Placement, Pose, Relation
from design_bridge.layout import geometry
from design_bridge.layout.geometry import ROTATIONS, WINDOW_DEPTH, Rect, body, cm, strip, turned
from design_bridge.layout.paths import HALF_PATH, doorway, stops
from design_bridge.layout.relations import OFF_AXIS, VIEWING_DISTANCE, slots

Edges = Sequence[Any]
"""West, south, east and north, each a number or a linear expression."""
Literal = Any
PATH_LEGS = 5
"""A path is found if it has at most this many straight stretches."""


@dataclass
class Item:
    """One piece's variables."""

    piece: Piece
    x: cp_model.IntVar
    y: cp_model.IntVar
    facing: dict[Rotation, cp_model.IntVar]
    present: Literal
    stays: Literal
    on_wall: Literal
    body: Edges = ()

    def edges(self, own: Rect) -> Edges:
        """Where a rectangle of the piece's own frame lies."""
        turns = [(own.placed(rotation), chosen) for rotation, chosen in self.facing.items()]
        return [
            centre + sum(rect[edge] * chosen for rect, chosen in turns)
            for edge, centre in enumerate((self.x, self.y, self.x, self.y))
        ]


class LayoutModel:
    def __init__(
        self, problem: LayoutProblem, pieces: Sequence[Piece], fixed: Sequence[Placement] = ()
    ) -> None:
        """Places `pieces` among the `fixed` ones."""
        self.problem, self.room, self.floor = problem, problem.room, geometry.floor(problem.room)
        self.cp = cp_model.CpModel()
        self.demands: dict[str, Literal] = {}
        self.related: dict[str, Literal] = {}
        self.slots: dict[str, list[Literal]] = {}
        self.fixed = {each.id: each for each in fixed}
        self.items = {piece.id: self._item(piece) for piece in [*fixed, *pieces]}
        self.free = [self.items[piece.id] for piece in pieces]
        self.relations = [each for each in problem.relations if {each.obj1, each.obj2} <= self.items.keys()]
        self.obstacles = [
            (geometry.footprint(each), self.demand(f"{each.id} stays free")) for each in self.room.obstacles
        ]
        self.cp.add(sum(body(i.piece).area * i.present for i in self.items.values()) <= self.floor.area)
        for one, other in combinations(self.items.values(), 2):
            if other.piece.id not in self.fixed:
                self.apart(one.body, other.body, one.present, other.present)
        for relation in self.relations:
            self._relate(relation)
        for item in self.free:
            self._stand(item)
            self._spare_the_room(item)
        for item in self.items.values():
            self._keep_clear(item)

    def demand(self, words: str) -> Literal:
        if words not in self.demands:
            self.demands[words] = self.flag()
        return self.demands[words]

    def flag(self) -> cp_model.IntVar:
        return self.cp.new_bool_var("")

    def name(self, piece_id: str) -> str:
        piece = next(each for each in self.problem.pieces if each.id == piece_id)
        alone = sum(each.type == piece.type for each in self.problem.pieces) == 1
        return f"the {spoken(piece.type)}" if alone else spoken(piece.id)

    def apart(self, one: Edges, other: Edges, *when: Literal) -> None:
        ways = [self.flag() for _ in range(4)]
        gaps = (one[2] <= other[0], other[2] <= one[0], one[3] <= other[1], other[3] <= one[1])
        for way, gap in zip(ways, gaps, strict=True):
            self.cp.add(gap).only_enforce_if(way)
        self.cp.add_bool_or(ways).only_enforce_if(when)

    def inside(self, edges: Edges, *when: Literal) -> None:
        for bound in (
            edges[0] >= 0,
            edges[1] >= 0,
            edges[2] <= self.floor.east,
            edges[3] <= self.floor.north,
        ):
            self.cp.add(bound).only_enforce_if(when)

    def strangers(self, item: Item) -> list[Item]:
        """The pieces that may yet move relative to this one, but for its host and its own companions."""
        name = item.piece.id
        kin = {end for r in self.relations if name in (r.obj1, r.obj2) for end in (r.obj1, r.obj2)}
        return [
            other
            for other_name, other in self.items.items()
            if other is not item
            and not {name, other_name} <= self.fixed.keys()
            and (other_name not in kin or self._may_stray(item, other))
        ]

    def unless_related(self, one: Item, other: Item) -> list[Literal]:
        pair = {one.piece.id, other.piece.id}
        return [~self.related[r.obj1] for r in self.relations if {r.obj1, r.obj2} == pair]

    def require_path(self, goal: str) -> None:
        """A path of straight stretches from the first door to a piece, or to another door."""
        item = self.items.get(goal)
        wanted = [self.demand(f"a 0.6 m path reaches {self.name(goal) if item else goal}")]
        wanted += [item.present] if item else []
        x, y = doorway(self.room, self.room.doors[0])[:2]
        corners: list[tuple[Any, Any]] = [(x, y)]
        inwards = self.room.doors[0].wall in ("east_wall", "west_wall")
        for leg in range(PATH_LEGS):
            x, y = corners[-1]
            corners.append(
                (self._along(0, HALF_PATH), y) if leg % 2 != inwards else (x, self._along(1, HALF_PATH))
            )
        for start, end in pairwise(corners):
            low, high = list(start), list(start)
            axis = int(start[0] is end[0])
            low[axis], high[axis] = self._along(axis), self._along(axis)
            self.cp.add_min_equality(low[axis], [start[axis], end[axis]])
            self.cp.add_max_equality(high[axis], [start[axis], end[axis]])
            swept = [*(edge - HALF_PATH for edge in low), *(edge + HALF_PATH for edge in high)]
            for other in self.items.values():
                self.apart(swept, other.body, other.present, *wanted)
            for rect, kept in self.obstacles:
                self.apart(swept, rect, kept, *wanted)
        doors = [doorway(self.room, door) for door in self.room.doors if door.id == goal]
        ends: Sequence[Edges] = [item.edges(line) for line in stops(item.piece)] if item else doors
        arrivals, (x, y) = [self.flag() for _ in ends], corners[-1]
        for arrives, line in zip(arrivals, ends, strict=True):
            for bound in (line[0] <= x, x <= line[2], line[1] <= y, y <= line[3]):
                self.cp.add(bound).only_enforce_if(arrives)
        self.cp.add_bool_or(arrivals).only_enforce_if(wanted)

    def placements(self, solver: cp_model.CpSolver) -> list[Placement]:
        return [
            Placement(
                **{field: getattr(item.piece, field) for field in Piece.model_fields},
                position=Point(x=solver.value(item.x) / 100, y=solver.value(item.y) / 100),
                rotation=next(rotation for rotation, chosen in item.facing.items() if solver.value(chosen)),
            )
            for item in self.items.values()
            if solver.value(item.present)
        ]

    def hold(self, item: Item, pose: Pose, slack: int, *when: Literal) -> None:
        for variable, metres in ((item.x, pose.position.x), (item.y, pose.position.y)):
            self.cp.add_linear_constraint(variable, cm(metres) - slack, cm(metres) + slack).only_enforce_if(
                when
            )
        self.cp.add(item.facing[pose.rotation] == 1).only_enforce_if(when)

    def _along(self, axis: int, margin: int = 0) -> cp_model.IntVar:
        return self.cp.new_int_var(margin, self.floor[2 + axis] - margin, "")

    def _item(self, piece: Piece) -> Item:
        facing = {rotation: self.flag() for rotation in ROTATIONS}
        self.cp.add_exactly_one(facing.values())
        if piece.origin == "suggested" or piece.id in self.fixed:
            present = self.flag()
        else:
            size = f"{piece.size.width:g} by {piece.size.depth:g} m"
            present = self.demand(f"{self.name(piece.id)} ({size}) is inside the room")
        item = Item(piece, self._along(0), self._along(1), facing, present, self.flag(), self.flag())
        item.body = item.edges(body(piece))
        if isinstance(piece, Placement):
            self.hold(item, piece, 0)
            self.cp.add(present == 1)
        if pose := self.problem.existing.get(piece.id):
            self.hold(item, pose, 2, item.stays)
        else:
            self.cp.add(item.stays == 0)
        return item

    def _stand(self, item: Item) -> None:
        self.inside(item.body, item.present)
        west, south, east, north = item.body
        flush = {0: north == self.floor.north, 90: west == 0, 180: south == 0, 270: east == self.floor.east}
        for rotation, chosen in item.facing.items():
            self.cp.add(flush[rotation]).only_enforce_if(chosen, item.on_wall)
        if rules_for(item.piece.type).stands == "wall":
            name = item.piece.id
            excuses = [item.stays, *([self.related[name]] if name in self.slots else [])]
            wanted = self.demand(f"{self.name(name)} has its back to a wall")
            self.cp.add_bool_or(item.on_wall, *excuses).only_enforce_if(item.present, wanted)

    def _spare_the_room(self, item: Item) -> None:
        for rect, kept in self.obstacles:
            self.apart(item.body, rect, item.present, kept)
        for door in self.room.doors:
            wanted = self.demand(f"{spoken(door.id)} can swing")
            self.apart(item.body, geometry.swing(self.room, door), item.present, wanted)
        for window in self.room.windows:
            if geometry.hides(item.piece, window):
                wanted = self.demand(f"nothing tall stands before {spoken(window.id)}")
                zone = geometry.before(self.room, window, WINDOW_DEPTH)
                self.apart(item.edges(geometry.tallest_part(item.piece)), zone, item.present, wanted)

    def _keep_clear(self, item: Item) -> None:
        rules = rules_for(item.piece.type)
        sides: list[tuple[Side, str, int]] = [
            ("front", "before", rules.clearance),
            ("back", "behind", rules.behind),
        ]
        for side, word, depth in sides:
            if not depth or (side == "back" and item.piece.id not in self.related):
                continue
            wanted = [
                item.present,
                self.demand(f"{depth / 100:g} m is free {word} {self.name(item.piece.id)}"),
            ]
            zone = item.edges(strip(body(item.piece), side, depth))
            if item.piece.id not in self.fixed:
                self.inside(zone, *wanted, ~item.stays)
                for rect, kept in self.obstacles:
                    self.apart(zone, rect, kept, *wanted, ~item.stays)
            for other in self.strangers(item):
                # Two pieces that stay as they stand may be as close as they are.
                moved = self.flag()
                self.cp.add_bool_and(item.stays, other.stays).only_enforce_if(~moved)
                self.apart(zone, other.body, other.present, moved, *wanted, *self.unless_related(item, other))

    def _may_stray(self, one: Item, other: Item) -> bool:
        pair = {one.piece.id, other.piece.id}
        guest = next(self.items[r.obj1] for r in self.relations if {r.obj1, r.obj2} == pair)
        return rules_for(guest.piece.type).loose

    def _relate(self, relation: Relation) -> None:
        item, host = self.items[relation.obj1], self.items[relation.obj2]
        related = self.related[relation.obj1] = self.flag()
        self.cp.add_bool_and(item.present, host.present).only_enforce_if(related)
        if relation.type == "faces":
            self._face(item, host, related)
        else:
            places = slots(relation.type, item.piece, host.piece)
            choices = self.slots[relation.obj1] = [self.flag() for _ in places]
            self.cp.add(sum(choices) == related)
            for chosen, slot in zip(choices, places, strict=True):
                x, y, _, _ = host.edges(Rect(slot.x, slot.y, slot.x, slot.y))
                self.cp.add(item.x == x).only_enforce_if(chosen)
                self.cp.add(item.y == y).only_enforce_if(chosen)
                for index, rotation in enumerate(ROTATIONS):
                    own = item.facing[ROTATIONS[(index + slot.rotation // 90) % 4]]
                    self.cp.add_bool_or(~chosen, ~host.facing[rotation], own)
        rules = rules_for(item.piece.type)
        if relation.obj1 in self.fixed:
            return
        if item.piece.origin == "suggested" and not rules.alone:
            self.cp.add_implication(item.present, related)
        elif not rules.loose:
            words = f"{self.name(relation.obj1)} is {spoken(relation.type)} {self.name(relation.obj2)}"
            unmoved = self.flag()
            self.cp.add_bool_and(item.stays, host.stays).only_enforce_if(unmoved)
            self.cp.add_bool_or(related, unmoved).only_enforce_if(
                item.present, host.present, self.demand(words)
            )

    def _face(self, screen: Item, seat: Item, related: Literal) -> None:
        """The screen is straight ahead of the seat, and nothing higher than a low table is between them."""
        depths = body(screen.piece).north + body(seat.piece).north
        sight = [self._along(axis) for axis in (0, 1, 0, 1)]
        for index, rotation in enumerate(ROTATIONS):
            when = (related, seat.facing[rotation])
            self.cp.add_bool_and(screen.facing[ROTATIONS[(index + 2) % 4]]).only_enforce_if(when)
            east, north = turned(0, -1, rotation)
            ahead = east * (screen.x - seat.x) + north * (screen.y - seat.y) - depths
            aside = north * (screen.x - seat.x) + east * (screen.y - seat.y)
            self.cp.add_linear_constraint(ahead, *VIEWING_DISTANCE).only_enforce_if(when)
            self.cp.add_linear_constraint(aside, -OFF_AXIS, OFF_AXIS).only_enforce_if(when)
        for axis, ends in enumerate(((seat.x, screen.x), (seat.y, screen.y))):
            for end in ends:
                self.cp.add(sight[axis] <= end - 18).only_enforce_if(related)
                self.cp.add(sight[axis + 2] >= end + 18).only_enforce_if(related)
        for other in self.items.values():
            if other is not screen and other is not seat and other.piece.height > 0.6:
                self.apart(sight, other.body, related, other.present)
        for rect, kept in self.obstacles:
            self.apart(sight, rect, related, kept)
