"""A scene graph in a style, as solids: the room's shell, its furniture and its decor."""

from dataclasses import replace

import numpy as np

from design_bridge.catalog import rules_for
from design_bridge.colours import mixed
from design_bridge.documents.base import Wall
from design_bridge.documents.layout import Obstacle, Placement, SceneGraph, WallOpening
from design_bridge.layout.geometry import (
    BACK_TO,
    WALL_BEHIND,
    Rect,
    before,
    body,
    floor,
    footprint,
    leaves,
    on_floor,
    swing,
)
from design_bridge.layout.room import wall_length
from design_bridge.preview.furniture import BUILDERS
from design_bridge.preview.props import Look, picture
from design_bridge.preview.solids import Paint, Pen, Solid

CENTREPIECES = {
    "bedroom": ("bed", "sofa", "desk"),
    "dining_room": ("dining_table", "sofa"),
    "study": ("desk", "sofa", "bed"),
    "living_room": ("sofa", "dining_table", "bed", "desk"),
}
SKIRTING = 0.09


class Scene:
    def __init__(self, graph: SceneGraph, look: Look) -> None:
        self.room, self.pieces, self._look = graph.room, graph.furniture_placements, look
        self.solids: list[Solid] = []
        self._pen = Pen(self.solids)
        self._trim = Paint(mixed("#F7F6F2", look.surfaces.wall, 0.25))
        shapes = CENTREPIECES.get(self.room.type, ())
        by_size = sorted(self.pieces, key=lambda piece: -body(piece).area)
        self.centrepiece = next((p for s in shapes for p in by_size if rules_for(p.type).shape == s), None)
        self._backed = [piece for piece in by_size if self._has_wall_behind(piece)]
        self.feature_wall = self._feature_wall()

        for piece in self.pieces:
            rules = rules_for(piece.type)
            pen = replace(self._at(piece), label=rules.label, owner=piece.id)
            BUILDERS[rules.shape](pen, look, piece.size.width / 2, piece.size.depth / 2, piece.height)
        for obstacle in self.room.obstacles:
            self._fixture(obstacle)
        for door in self.room.doors:
            self._door(door)
        for window in self.room.windows:
            self._window(window, "curtains" in graph.decor)
        if "rug" in graph.decor and self.centrepiece:
            self._rug(self.centrepiece)
        if "wall_art" in graph.decor:
            self._art()
        if "ceiling_light" in graph.decor and self.pieces:
            self._pendant()
        self._shell()

    def _at(self, piece: Placement) -> Pen:
        return self._pen.at(piece.position.x, piece.position.y, 0, piece.rotation)

    def _on(self, wall: Wall, offset: float, label: str) -> Pen:
        """On the floor, with the wall at y = 0 and the room in front."""
        width, depth = self.room.size.width, self.room.size.depth
        x, y = {
            "north_wall": (offset, depth),
            "south_wall": (offset, 0),
            "west_wall": (0, offset),
            "east_wall": (width, offset),
        }[wall]
        return replace(self._pen.at(x, y, 0, BACK_TO[wall]), wall=wall, label=label)

    def _has_wall_behind(self, piece: Placement) -> bool:
        own = body(piece)
        behind = on_floor(own._replace(north=own.north + 15), piece)
        return behind.within(floor(self.room)) != behind

    def _feature_wall(self) -> Wall:
        """Behind the centrepiece, or else the largest piece; better one with no window."""
        glazed = {window.wall for window in self.room.windows}
        first = [self.centrepiece] if self.centrepiece in self._backed else []
        walls = [WALL_BEHIND[piece.rotation] for piece in [*first, *self._backed] if piece]
        return next((wall for wall in walls if wall not in glazed), walls[0] if walls else "west_wall")

    def _shell(self) -> None:
        size, colours, finishes = self.room.size, self._look.surfaces, self._look.finishes
        for wall in BACK_TO:
            half = wall_length(size, wall) / 2
            pen, paint = replace(self._on(wall, half, "wall"), owner="shell"), Paint(colours.wall)
            if wall == self.feature_wall and finishes.feature_wall == "panels":
                paint = Paint(colours.feature_wall)
                self._mouldings(wall, Paint(mixed(colours.feature_wall, "#FFFFFF", 0.1)))
            elif wall == self.feature_wall:
                paint = Paint(colours.feature_wall, finishes.feature_wall, "#BDB4A8")
            pen.box((-half, half), (-0.014, 0), (0, SKIRTING), self._trim)
            pen.box((-half - 0.02, half + 0.02), (0, 0.02), (-0.02, size.height + 0.02), paint)
        x, y = (-0.02, size.width + 0.02), (-0.02, size.depth + 0.02)
        shell = replace(self._pen, owner="shell")
        shell.named("floor").box(x, y, (-0.02, 0), Paint(colours.floor, finishes.floor))
        shell.named("ceiling").box(
            x, y, (size.height, size.height + 0.02), Paint(mixed("#FBFAF7", colours.wall, 0.2))
        )
        if finishes.beams and size.height > 2.4:
            beams = replace(self._pen, owner="ceiling", label="ceiling")
            for east in np.linspace(0, size.width, round(size.width / 1.1) + 2)[1:-1]:
                beams.box((east - 0.05, east + 0.05), y, (size.height - 0.11, size.height), self._look.wood)

    def _mouldings(self, wall: Wall, paint: Paint) -> None:
        length, top = wall_length(self.room.size, wall), self.room.size.height - 0.2
        count = max(round(length / 1.0), 1)
        half = length / count / 2 - 0.08
        openings = [each for each in (*self.room.doors, *self.room.windows) if each.wall == wall]
        for centre in ((number + 0.5) * length / count for number in range(count)):
            if all(abs(centre - each.offset) > half + each.width / 2 + 0.06 for each in openings):
                for low, high in ((0.22, 0.8), (0.94, top)):
                    _frame(
                        replace(self._on(wall, centre, "wall"), owner="shell"),
                        half,
                        low,
                        high,
                        0.026,
                        0.014,
                        paint,
                    )

    def _door(self, door: WallOpening) -> None:
        pen, half = self._on(door.wall, door.offset, "door"), door.width / 2
        _frame(pen, half + 0.06, -0.1, door.height + 0.06, 0.06, 0.03, self._trim)
        leaf = Paint(mixed(self._trim.colour, "#B9B4AA", 0.12))
        pen.box((-half, half), (-0.018, 0), (0.005, door.height), leaf)
        width = half / leaves(door)
        for centre in (-width, width) if leaves(door) == 2 else (0,):
            for low, high in ((0.16, 0.85), (1.0, door.height - 0.14)):
                _frame(pen.at(centre, -0.018), width - 0.12, low, high, 0.018, 0.008, self._trim)
        handle = 0.16 if leaves(door) == 2 else half - 0.05
        pen.box((handle - 0.12, handle), (-0.06, -0.02), (0.99, 1.01), self._look.metal)

    def _window(self, window: WallOpening, curtains: bool) -> None:
        pen, half = self._on(window.wall, window.offset, "windowpane"), window.width / 2
        low, high = window.sill, window.sill + window.height
        paint = self._look.metal if self._look.finishes.legs == "metal" else self._trim
        pen.box((-half, half), (-0.004, 0), (low, high), Paint("#FFFFFF", "sky", glow=1.12), 0.001)
        _frame(pen, half + 0.02, low - 0.02, high + 0.02, 0.055, 0.035, paint)
        for bar in np.linspace(-half, half, max(round(window.width / 0.7), 1) + 1)[1:-1]:
            pen.box((bar - 0.02, bar + 0.02), (-0.028, 0), (low, high), paint)
        bar = low + 0.7 * window.height
        pen.box((-half, half), (-0.024, 0), (bar - 0.012, bar + 0.012), paint)
        pen.box((-half - 0.05, half + 0.05), (-0.06, 0), (low - 0.045, low - 0.015), self._trim)
        if curtains:
            self._curtains(window)

    def _curtains(self, window: WallOpening) -> None:
        """Each fold hangs only where no door, corner or tall piece is, and ends above a low one."""
        rail = min(window.sill + window.height + 0.14, self.room.size.height - 0.04)
        cloth, hung = Paint(self._look.surfaces.curtain, "fabric"), [-window.width / 2, window.width / 2]
        things = [(footprint(piece), piece.height) for piece in self.pieces]
        things += [(footprint(each), each.size.height) for each in self.room.obstacles]
        things += [(swing(self.room, door).grown(6), door.height) for door in self.room.doors]
        for side in (-1, 1):
            folds = [side * (window.width / 2 - 0.02 + 0.052 * fold) for fold in range(6)]
            below = {}
            for along in folds:
                spot = before(
                    self.room, window.model_copy(update={"offset": window.offset + along, "width": 0.06}), 9
                )
                height = max((height for rect, height in things if rect.overlaps(spot)), default=0)
                if spot.within(floor(self.room)) == spot and height < 1.4:
                    below[along] = height
            for number, along in enumerate(below):
                pen = self._on(window.wall, window.offset + along, "curtain")
                hem = min(max(below.values()) + 0.02, window.sill)
                pen.cone(0, -0.058 - 0.012 * (number % 2), (hem, rail - 0.01), (0.034, 0.028), cloth)
                hung.append(along)
        half = (max(hung) - min(hung)) / 2 + 0.04
        pen = self._on(window.wall, window.offset + (max(hung) + min(hung)) / 2, "curtain")
        pen.rod((-half, -0.065, rail), (half, -0.065, rail), (0.011, 0.011), self._look.metal)

    def _rug(self, piece: Placement) -> None:
        west, south, east, north = body(piece)
        own = {
            "sofa": Rect(west - 20, south - 145, east + 20, south + 25),
            "bed": Rect(west - 55, south - 60, east + 55, north - 75),
            "desk": Rect(west - 35, south - 140, east + 35, south - 2),
        }.get(rules_for(piece.type).shape, body(piece).grown(68))
        rug = on_floor(own, piece).within(floor(self.room).grown(-12))
        colours, pattern = self._look.surfaces, self._look.finishes.rug
        second = mixed(colours.rug, colours.accent if pattern == "stripes" else _contrast(colours.rug), 0.55)
        paint = Paint(colours.rug, "fabric" if pattern == "plain" else pattern, second)
        self._pen.named("rug").box(
            (rug.west / 100, rug.east / 100), (rug.south / 100, rug.north / 100), (0, 0.012), paint
        )

    def _art(self) -> None:
        """Over the widest low pieces that have bare wall above them."""
        taken = [before(self.room, each, 20).grown(30) for each in (*self.room.windows, *self.room.doors)]
        taken += [footprint(each) for each in self.pieces if each.height > 1.6]
        taken += [footprint(each) for each in self.room.obstacles]
        low = [p for p in self._backed if p.height < 1.2 and p.size.width >= 0.75]
        for number, piece in enumerate(low[:3]):
            wall, own = WALL_BEHIND[piece.rotation], body(piece)
            offset = piece.position.x if piece.rotation in (0, 180) else piece.position.y
            shifts, width, height = (
                ((-0.34, 0.34), 0.58, 0.76) if piece.size.width > 1.4 else ((0,), 0.46, 0.6)
            )
            reach = round(100 * (shifts[-1] + width / 2))
            level = max(piece.height + 0.3, 1.2) + height / 2
            span = on_floor(Rect(-reach, own.north - 15, reach, own.north), piece)
            if level + height / 2 < self.room.size.height - 0.1 and not any(map(span.overlaps, taken)):
                for index, shift in enumerate(shifts):
                    pen = self._on(wall, offset + shift, "painting").at(0, -0.012, level)
                    picture(pen, self._look, width, height, number + index)

    def _pendant(self) -> None:
        size = self.room.size
        table = next((p for p in self.pieces if rules_for(p.type).shape == "dining_table"), None)
        spot = self._at(table) if table else self._pen.at(size.width / 2, size.depth / 2)
        pen, low = (
            replace(spot, owner="ceiling", label="lamp"),
            1.68 if table else max(size.height - 0.52, 1.85),
        )
        pen.cone(0, 0, (size.height - 0.025, size.height), (0.05, 0.055), self._look.metal)
        pen.cone(0, 0, (low + 0.1, size.height), (0.004, 0.004), self._look.metal)
        if self._look.finishes.legs == "metal":
            pen.cone(0, 0, (low, low + 0.17), (0.22, 0.04), self._look.metal)
            pen.cone(0, 0, (low - 0.003, low), (0.205, 0.205), self._look.shade)
        else:
            pen.ball((0, 0, low + 0.13), (0.2, 0.2, 0.15), self._look.shade)

    def _fixture(self, obstacle: Obstacle) -> None:
        size, room = obstacle.size, self.room.size
        pen = replace(self._pen.at(obstacle.position.x, obstacle.position.y), owner=obstacle.id)
        x, y = size.width / 2, size.depth / 2
        if y > x:
            pen, x, y = pen.at(0, 0, 0, 90 if obstacle.position.x < room.width / 2 else 270), y, x
        elif obstacle.position.y < room.depth / 2:
            pen = pen.at(0, 0, 0, 180)
        pen = pen.named(obstacle.type if obstacle.type in ("fireplace", "radiator") else "column")
        if obstacle.type == "radiator":
            for fin in np.arange(-x, x - 0.04, 0.06):
                pen.box((fin, fin + 0.048), (-y, y), (0.1, size.height), self._trim, 0.02)
            return
        pen.box((-x, x), (-y, y), (0, size.height), Paint(self._look.surfaces.wall))
        if obstacle.type == "fireplace":
            pen.box((-0.6 * x, 0.6 * x), (-y - 0.002, 0), (0.06, 0.68 * size.height), Paint("#26221F"))
            pen.box(
                (-x - 0.02, x + 0.02),
                (-y - 0.02, y),
                (size.height - 0.05, size.height + 0.01),
                self._look.wood,
            )


def _frame(pen: Pen, half: float, low: float, high: float, bar: float, depth: float, paint: Paint) -> None:
    for side in (-1, 1):
        pen.box((side * half, side * (half - bar)), (-depth, 0), (low, high), paint, 0.006)
    for level in ((low, low + bar), (high - bar, high)):
        pen.box((-half, half), (-depth, 0), level, paint, 0.006)


def _contrast(colour: str) -> str:
    return "#5A554E" if sum(bytes.fromhex(colour[1:])) > 480 else "#E6DCC6"
