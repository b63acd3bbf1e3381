"""What makes one valid layout better than another. A point is worth about a centimetre out of place."""

import random
from typing import Any

from design_bridge.catalog import ZONES, rules_for
from design_bridge.layout import geometry
from design_bridge.layout.geometry import WINDOW_DEPTH, Rect, body, cm
from design_bridge.layout.model import Item, LayoutModel

ZONE_WEIGHTS = {"high": 3, "medium": 2, "low": 1}
GATHERED = 150
"""Pieces whose centres are this near, walking square to the walls, are together."""
DAYLIT = 130
CENTRED_SHAPES = ("bed", "sofa", "tv_stand")


class Preferences:
    def __init__(self, model: LayoutModel) -> None:
        self.model, self.cp, self.problem = model, model.cp, model.problem
        self.gains: list[Any] = []
        for rank, item in enumerate(model.free):
            if item.piece.origin == "suggested":
                self.gains.append(max(6000 - 300 * rank, 3000) * item.present)
            self._stay(item)
            self._position(item)
            self._openings(item)
        for item in model.items.values():
            self._comfort(item)
        self._relations()
        self._zones()
        self._balance()
        self.cp.maximize(sum(self.gains))

    def _weight(self, measure: str) -> int:
        """Each time the evaluator has asked for more of a measure, it counts for more."""
        return 1 + 3 * self.problem.emphasis.count(measure)

    def _distance(self, *differences: Any, beyond: int = 0, when: Any = ()) -> Any:
        """The sum of their sizes, less `beyond`. It is right only where less of it is better."""
        sizes = [self.cp.new_int_var(0, 4000, "") for _ in differences]
        for size, difference in zip(sizes, differences, strict=True):
            self.cp.add(size >= difference)
            self.cp.add(size >= -difference)
        total = self.cp.new_int_var(0, 8000, "")
        self.cp.add(total >= sum(sizes) - beyond).only_enforce_if(when)
        return total

    def _nearest(self, item: Item, points: list[tuple[int, int]], beyond: int = 0) -> Any:
        choices = [self.model.flag() for _ in points]
        self.cp.add_exactly_one(choices)
        x, y = (sum(p[axis] * chosen for p, chosen in zip(points, choices, strict=True)) for axis in (0, 1))
        return self._distance(item.x - x, item.y - y, beyond=beyond, when=item.present)

    def _stay(self, item: Item) -> None:
        if pose := self.problem.existing.get(item.piece.id):
            moved = self._distance(item.x - cm(pose.position.x), item.y - cm(pose.position.y))
            self.gains += [30_000 * item.stays, 4000 * item.facing[pose.rotation], -60 * moved]

    def _position(self, item: Item) -> None:
        piece, rules, room = item.piece, rules_for(item.piece.type), self.model.floor
        if rules.stands == "near_wall":
            self.gains.append(700 * item.on_wall)
        if rules.shape == "desk" and self.model.room.windows:
            sills = [geometry.before(self.model.room, w, 60).centre for w in self.model.room.windows]
            self.gains.append(-2 * self._weight("daylight") * self._nearest(item, sills, DAYLIT // 4))
        if piece.id in self.model.slots and not rules.loose:
            return
        x, y = room.centre
        if rules.shape == "dining_table":
            self.gains.append(-self._distance(item.x - x, item.y - y, when=item.present))
            self.gains.append(150 * item.facing[0 if room.east >= room.north else 90])
        elif rules.shape in CENTRED_SHAPES or piece.type == "sideboard":
            sideways = item.facing[90] + item.facing[270]
            across, along_wall = self.model.flag(), self.model.flag()
            self.cp.add(across == sideways)
            self.cp.add(along_wall == 1 - sideways)
            self.gains.append(-self._distance(item.x - x, when=(along_wall, item.present)))
            self.gains.append(-self._distance(item.y - y, when=(across, item.present)))
        elif rules.shape != "desk" and rules.stands == "wall":
            _, _, width, depth = body(piece)
            corners = [(x, y) for x in (0, room.east) for y in (0, room.north)]
            self.gains.append(-self._nearest(item, corners, width + depth + 20))
        chance = random.Random(f"{self.problem.seed} {piece.id}")
        self.gains += [chance.randrange(60) * chosen for chosen in item.facing.values()]
        if earlier := self.problem.differ_from.get(piece.id):
            self.gains.append(-120 * item.facing[earlier.rotation])

    def _openings(self, item: Item) -> None:
        """Even a low piece is better away from a window, and none should crowd the way in."""
        room, rules = self.model.room, rules_for(item.piece.type)
        if item.piece.id in self.model.slots and not rules.loose:
            return
        for window in room.windows:
            if rules.shape != "desk":
                clear = self.model.flag()
                curtained = geometry.before(room, window, WINDOW_DEPTH // 2).grown(25)
                self.model.apart(item.body, curtained, clear, item.present)
                self.gains.append(150 * self._weight("windows") * clear)
        for door in room.doors:
            clear = self.model.flag()
            self.model.apart(item.body, geometry.swing(room, door).grown(25), clear, item.present)
            self.gains.append(150 * clear)

    def _comfort(self, item: Item) -> None:
        rules = rules_for(item.piece.type)
        if rules.comfort is None and (item.piece.id in self.model.slots or item.piece.id in self.model.fixed):
            return
        front, sides, back = rules.comfort or (0, 12, 0)
        west, south, east, north = body(item.piece)
        zone = item.edges(Rect(west - sides, south - front, east + sides, north + back))
        roomy = self.model.flag()
        if rules.comfort and item.piece.id not in self.model.fixed:
            off_walls = self.model.flag()
            self.model.inside(zone, off_walls)
            self.gains.append(500 * self._weight("space") * off_walls)
        for other in self.model.strangers(item):
            self.model.apart(zone, other.body, roomy, other.present, *self.model.unless_related(item, other))
        self.gains.append((400 if rules.comfort else 100) * self._weight("space") * roomy)

    def _relations(self) -> None:
        taken: dict[tuple[str, str], int] = {}
        for relation in self.model.relations:
            name, host = relation.obj1, self.model.items[relation.obj2]
            self.gains.append(1500 * self._weight("relations") * self.model.related[name])
            turn = taken[relation.type, relation.obj2] = taken.get((relation.type, relation.obj2), -1) + 1
            if not rules_for(self.model.items[name].piece.type).loose and turn < len(self.model.slots[name]):
                self.gains.append(200 * self.model.slots[name][turn])
            if relation.type == "faces":
                screen = self.model.items[name]
                for rotation, chosen in host.facing.items():
                    offset = screen.x - host.x if rotation in (0, 180) else screen.y - host.y
                    self.gains.append(-2 * self._distance(offset, when=chosen))

    def _zones(self) -> None:
        for zone in self.problem.zones:
            order = ZONES[zone.zone].pieces
            members = [
                item for kind in order for item in self.model.items.values() if item.piece.type == kind
            ]
            for item in members[1:]:
                first = members[0]
                apart = self._distance(
                    item.x - first.x, item.y - first.y, beyond=GATHERED, when=(item.present, first.present)
                )
                self.gains.append(-2 * ZONE_WEIGHTS[zone.priority] * self._weight("zones") * apart)

    def _balance(self) -> None:
        """The furniture's centre of area is near the room's. It counts only once the evaluator has asked."""
        if "balance" not in self.problem.emphasis:
            return
        shares = [(max(body(item.piece).area // 2000, 1), item) for item in self.model.items.values()]
        total, (x, y) = sum(share for share, _ in shares), self.model.floor.centre
        for middle, moment in ((x, sum(s * i.x for s, i in shares)), (y, sum(s * i.y for s, i in shares))):
            off = self.cp.new_int_var(0, 2000, "")
            self.cp.add(total * off >= moment - total * middle)
            self.cp.add(total * off >= total * middle - moment)
            self.gains.append(-2 * self._weight("balance") * off)
