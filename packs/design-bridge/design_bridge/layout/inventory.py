"""Which pieces a room is to have, and which belongs to which."""

from collections import Counter
from collections.abc import Sequence

from design_bridge.catalog import DECOR, FURNITURE, ROOMS, ZONES, rules_for
from design_bridge.documents.base import Footprint
from design_bridge.documents.layout import Origin, Piece, Pose, Relation, Room
from design_bridge.documents.requirement import Requirement
from design_bridge.layout.relations import slots

FULL = 0.42
"""Nothing is suggested that would cover more than this share of the floor."""
SMALLER = {"sofa": "loveseat", "bed": "single_bed", "dining_table": "small_dining_table"}


class Inventory:
    def __init__(self, requirement: Requirement, room: Room, seen: Sequence[str], may_change: bool) -> None:
        """`seen` is what the photo shows. Unless it `may_change`, the room has only what stands in it now."""
        self.pieces: list[Piece] = []
        self.existing: dict[str, Pose] = {}
        self.relations: list[Relation] = []
        self._wishes = wishes = requirement.layout_constraints
        self._floor = room.size.width * room.size.depth
        renovation = requirement.meta.design_goal == "renovation"

        unwanted = Counter(wishes.must_remove if may_change else [])
        for each in requirement.space_info.existing_furniture:
            if unwanted[each.type]:
                unwanted[each.type] -= 1
            elif renovation or not may_change or self._count(each.type) < wishes.must_keep.count(each.type):
                piece = self._add(each.type, "kept", each.size)
                self.existing[piece.id] = Pose(position=each.position, rotation=each.rotation)
        if may_change:
            shown = Counter(seen if renovation and not self.existing else []) - Counter(wishes.must_remove)
            for kind, count in (Counter(wishes.must_keep) | shown).items():
                while kind not in DECOR and self._count(kind) < count:
                    self._add(kind, "kept")
            for kind in wishes.must_add:
                if kind not in DECOR:
                    self._add(kind, "requested")
        for piece in list(self.pieces):
            self._attach(piece)
        if may_change:
            self._complete(requirement, renovation)

    def _complete(self, requirement: Requirement, renovation: bool) -> None:
        for host in [piece for piece in self.pieces if piece.id not in self.existing]:
            self._bring(host)
        for zone in self._wishes.functional_zones:
            if not self._like(first := ZONES[zone.zone].pieces[0]):
                self._suggest(first)
        room_type = ROOMS[requirement.meta.room_type]
        offered: Counter[str] = Counter()
        for kind in [] if renovation and self.pieces else room_type.has:
            offered[kind] += 1
            if self._like(kind) < offered[kind]:
                self._suggest(kind)
        for kind in [] if self.existing else room_type.accents:
            if not self._like(kind):
                self._suggest(kind)

    def _count(self, kind: str) -> int:
        return sum(piece.type == kind for piece in self.pieces)

    def _like(self, kind: str) -> int:
        """How many pieces do its job already, as a loveseat does a sofa's."""
        job = FURNITURE[kind].shape, FURNITURE[kind].label
        return sum((rules_for(p.type).shape, rules_for(p.type).label) == job for p in self.pieces)

    def _add(self, kind: str, origin: Origin, size: Footprint | None = None) -> Piece:
        if custom := self._wishes.custom_furniture.get(kind):
            width, depth, height = custom.width, custom.depth, custom.height
        else:
            width, depth, height = (length / 100 for length in FURNITURE[kind].size)
        piece = Piece(
            id=f"{kind}_{self._count(kind) + 1}",
            type=kind,
            size=size or Footprint(width=width, depth=depth),
            height=height,
            origin=origin,
        )
        self.pieces.append(piece)
        return piece

    def _suggest(self, kind: str) -> None:
        width, depth, _ = FURNITURE[kind].size
        covered = sum(piece.size.width * piece.size.depth for piece in self.pieces) + width * depth / 10_000
        if kind in self._wishes.must_remove:
            return
        if kind in SMALLER and (covered > FULL * self._floor or self._floor < 7.5):
            self._suggest(SMALLER[kind])
        elif covered <= FULL * self._floor:
            host = self._add(kind, "suggested")
            for piece in list(self.pieces):
                self._attach(piece)
            self._bring(host)

    def _bring(self, host: Piece) -> None:
        """Its usual companions, but for those whose places are taken."""
        for index, kind in enumerate(rules_for(host.type).brings):
            relation = FURNITURE[kind].hosts[host.type]
            taken = sum(r.obj2 == host.id and r.type == relation for r in self.relations)
            asked = any(p.origin != "suggested" and p.type == kind for p in self.pieces) and taken
            if taken <= index and not asked and kind not in self._wishes.must_remove:
                self.relations.append(
                    Relation(type=relation, obj1=self._add(kind, "suggested").id, obj2=host.id)
                )

    def _attach(self, piece: Piece) -> None:
        """To the first host with a place left, the nearest first if both stand in the room already."""
        if any(relation.obj1 == piece.id for relation in self.relations):
            return
        hosts = rules_for(piece.type).hosts
        candidates = [host for kind in hosts for host in self.pieces if host.type == kind]
        for host in sorted(candidates, key=lambda host: self._distance(piece, host)):
            relation = hosts[host.type]
            taken = sum(r.obj2 == host.id and r.type == relation for r in self.relations)
            if taken < max(len(slots(relation, piece, host)), 1):
                self.relations.append(Relation(type=relation, obj1=piece.id, obj2=host.id))
                return

    def _distance(self, one: Piece, other: Piece) -> float:
        if not {one.id, other.id} <= self.existing.keys():
            return 100
        here, there = self.existing[one.id].position, self.existing[other.id].position
        return abs(here.x - there.x) + abs(here.y - there.y)
