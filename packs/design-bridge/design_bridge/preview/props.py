"""A style's paints, and the small things that make a room look lived in."""

import math
import random

from design_bridge.colours import mixed
from design_bridge.documents.pictures import Finishes, Surfaces
from design_bridge.preview.solids import Paint, Pen, Span, turn

LEAVES = ("#4F7A48", "#3E6840", "#668D55", "#476F4B")


class Look:
    def __init__(self, surfaces: Surfaces, finishes: Finishes) -> None:
        self.surfaces, self.finishes = surfaces, finishes
        self.wood = Paint(surfaces.wood, "wood")
        self.metal = Paint(surfaces.metal)
        self.frame = self.metal if finishes.legs == "metal" else self.wood
        self.top = Paint("#EEEBE5", "marble") if finishes.table_top == "marble" else self.wood
        self.cabinet = Paint(surfaces.cabinet, "wood" if _is_timber(surfaces.cabinet) else "plain")
        self.upholstery = Paint(surfaces.upholstery, finishes.upholstery)
        self.accent = Paint(surfaces.accent, "fabric")
        self.second = Paint(surfaces.second_accent, "fabric")
        self.linen = Paint(mixed("#F6F4EF", surfaces.wall, 0.2), "fabric")
        self.pottery = Paint(mixed("#EFEBE3", surfaces.rug, 0.25))
        self.shade = Paint("#FFEFD8", glow=0.5)
        self.softness = 0.075 if finishes.rounded else 0.035
        self.spines = [
            surfaces.accent,
            surfaces.second_accent,
            "#EDE8DD",
            "#D8D0C0",
            surfaces.upholstery,
            "#4A4A4C",
        ]


def _is_timber(colour: str) -> bool:
    red, green, blue = bytes.fromhex(colour[1:])
    return red > green > blue and red - blue > 40


def legs(pen: Pen, look: Look, x: float, y: float, height: float, thickness: float = 0.022) -> None:
    """Four, under the corners of a top that reaches to `x` and `y`."""
    for right in (-1, 1):
        for back in (-1, 1):
            if look.finishes.legs == "wood":
                inset = 0.02 + 0.05 * height
                top = (right * (x - thickness - inset), back * (y - thickness - inset), height)
                foot = (right * (x - thickness - 0.01), back * (y - thickness - 0.01), 0.0)
                pen.rod(foot, top, (0.6 * thickness, thickness * 1.1), look.wood)
            else:
                side = thickness * (1.1 if look.finishes.legs == "metal" else 2.2)
                across, deep = right * (x - 0.02), back * (y - 0.02)
                pen.box((across, across - right * side), (deep, deep - back * side), (0, height), look.frame)


def books(pen: Pen, look: Look, span: Span, depth: float, tallest: float, chance: random.Random) -> None:
    x = span[0]
    while (thickness := chance.uniform(0.024, 0.05)) + x < span[1]:
        colour = mixed(chance.choice(look.spines), "#E9E4D8", chance.uniform(0, 0.35))
        front = -depth / 2 + chance.uniform(0, 0.025)
        pen.box(
            (x, x + thickness - 0.002),
            (front, depth / 2),
            (0, tallest * chance.uniform(0.72, 1)),
            Paint(colour),
        )
        x += thickness


def book_pile(pen: Pen, look: Look) -> None:
    for level, colour in enumerate((look.surfaces.accent, "#EDE8DD")):
        x, y = 0.12 - 0.015 * level, 0.085 - 0.008 * level
        pen.at(0, 0, 0.026 * level, 14 * level - 6).box((-x, x), (-y, y), (0, 0.025), Paint(colour))


def vase(pen: Pen, paint: Paint, height: float = 0.2, sprigs: int = 0) -> None:
    pen.ball((0, 0, 0.36 * height), (0.3 * height, 0.3 * height, 0.4 * height), paint)
    pen.cone(0, 0, (0.6 * height, height), (0.14 * height, 0.11 * height), paint)
    chance = random.Random(sprigs)
    for sprig in range(sprigs):
        stem, lean, length = (
            pen.at(0, 0, height, sprig * 137),
            chance.uniform(0.04, 0.12),
            chance.uniform(0.16, 0.28),
        )
        stem.rod((0, 0, -0.02), (lean, 0, length), (0.003, 0.002), Paint("#5B6142"))
        for along in (0.5, 0.75, 1):
            leaf = stem.at(lean * along, 0, length * along, chance.uniform(0, 360))
            leaf.ball((0.02, 0, 0.014), (0.034, 0.017, 0.004), Paint(chance.choice(LEAVES)), turn(-40, 1))


def table_lamp(pen: Pen, look: Look) -> None:
    vase(pen, look.pottery, 0.22)
    pen.cone(0, 0, (0.22, 0.4), (0.125, 0.09), look.shade)


def potted_plant(pen: Pen, look: Look, radius: float, height: float) -> None:
    pot, chance = 0.25 * height, random.Random(3)
    pen.cone(0, 0, (0, pot), (0.52 * radius, 0.7 * radius), look.pottery)
    pen.cone(0, 0, (pot, pot + 0.002), (0.62 * radius, 0.62 * radius), Paint("#3B3028"))
    for branch, reach in enumerate((0.92, 0.76, 0.6)):
        stem, lean, top = (
            pen.at(0, 0, pot, branch * 125),
            radius * (0.1 + 0.16 * branch),
            height * reach - pot,
        )
        stem.rod((0, 0, 0), (lean, 0, top), (0.04 * radius, 0.02 * radius), Paint("#5E4C38"))
        for number in range(14):
            along, rise = 0.35 + 0.65 * number / 13, chance.uniform(15, 65)
            length = radius * chance.uniform(0.36, 0.48)
            centre = (length * math.cos(math.radians(rise)), 0, length * math.sin(math.radians(rise)))
            axes = turn(-rise, 1) @ turn(chance.uniform(-35, 35), 0)
            leaf = stem.at(lean * along, 0, top * along, number * 137.5)
            leaf.ball(centre, (length, 0.52 * length, 0.04 * length), Paint(chance.choice(LEAVES)), axes)


def picture(pen: Pen, look: Look, width: float, height: float, motif: int) -> None:
    """An abstract print in the room's colours, centred on the pen, on a wall."""
    x, z, colours = width / 2, height / 2, look.surfaces
    pen.box((-x, x), (-0.03, 0), (-z, z), look.frame)
    pen.box((0.018 - x, x - 0.018), (-0.032, 0), (0.018 - z, z - 0.018), Paint("#F5F2EA"))
    one, other = (colours.accent, colours.second_accent)[:: 1 if motif % 2 else -1]
    unit, flip = min(x, z) - 0.06, 1 if motif % 2 else -1
    blocks = [(-0.8, 0.25, -1.0, 0.35, one), (-0.2, 0.8, -1.0, -0.35, mixed(colours.wood, "#F5F2EA", 0.35))]
    for layer, (left, right, low, high, colour) in enumerate(blocks):
        across, up = (
            (flip * left * (x - 0.05), flip * right * (x - 0.05)),
            (low * (z - 0.09), high * (z - 0.09)),
        )
        pen.box(across, (-0.034 - 0.001 * layer, -0.03), up, Paint(colour, "concrete"), 0.001)
    centre = (flip * 0.28 * x, 0.36 * z)
    pen.rod(
        (centre[0], -0.03, centre[1]),
        (centre[0], -0.037, centre[1]),
        (0.48 * unit, 0.48 * unit),
        Paint(other),
    )
