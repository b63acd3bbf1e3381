"""Each kind of furniture, built from solids. A builder gets half the width and depth, and the height."""

import random
from collections.abc import Callable
from itertools import pairwise

import numpy as np

from design_bridge.colours import mixed
from design_bridge.preview.props import Look, book_pile, books, legs, potted_plant, table_lamp, vase
from design_bridge.preview.solids import Paint, Pen, Span

SCREEN = Paint("#1D2126")


def _parts(low: float, high: float, count: int, gap: float = 0.003) -> list[Span]:
    return [(a + gap, b - gap) for a, b in pairwise(np.linspace(low, high, max(count, 1) + 1).tolist())]


def sofa(pen: Pen, look: Look, x: float, y: float, height: float) -> None:
    is_chair = x < 0.55
    cover = Paint(look.surfaces.accent, look.finishes.upholstery) if is_chair else look.upholstery
    arm, soft = 0.11 if is_chair else 0.16, look.softness
    lift = 0.04 if look.finishes.legs == "block" else 0.15
    legs(pen, look, x - 0.03, y - 0.03, lift + 0.02)
    pen.box((0.02 - x, x - 0.02), (0.03 - y, y), (lift, 0.3), cover, 0.025)
    pen.box((0.02 - x, x - 0.02), (y - 0.15, y), (lift, height - 0.1), cover, soft)
    for side in (-1, 1):
        pen.box((side * x, side * (x - arm)), (0.01 - y, y), (lift, 0.6), cover, soft)
    for seat in _parts(arm - x, x - arm, round((x - arm) / 0.32)):
        pen.box(seat, (-y, y - 0.2), (0.29, 0.45), cover, 0.055)
        pen.box(seat, (y - 0.32, y - 0.13), (0.43, height), cover, 0.08, tilt=12)
    cushions = (
        [(0.0, 0, look.linen)]
        if is_chair
        else [(arm + 0.23 - x, 20, look.accent), (x - arm - 0.23, -20, look.second)]
    )
    if x > 0.9:
        cushions.append((arm + 0.52 - x, 6, look.linen))
    for along, angle, paint in cushions:
        top = 0.72 if paint is look.linen else 0.81
        cushion = pen.at(along, y - (0.45 if paint is look.linen and not is_chair else 0.41), 0, angle)
        cushion.box((-0.19, 0.19), (-0.06, 0.06), (0.43, top), paint, 0.06, tilt=22)


def low_table(pen: Pen, look: Look, x: float, y: float, height: float) -> None:
    if look.finishes.rounded:
        pen.cone(0, 0, (height - 0.03, height), (y - 0.012, y), look.top, stretch=x / y)
        legs(pen, look, 0.72 * x, 0.72 * y, height - 0.03)
    else:
        pen.box((-x, x), (-y, y), (height - 0.035, height), look.top)
        pen.box((0.03 - x, x - 0.03), (0.03 - y, y - 0.03), (0.12, 0.14), look.frame)
        legs(pen, look, x, y, height - 0.03)
    book_pile(pen.at(-0.35 * x, -0.02, height), look)
    vase(pen.at(0.3 * x, 0.03, height), look.pottery, 0.15, sprigs=3)


def side_table(pen: Pen, look: Look, x: float, y: float, height: float) -> None:
    pen.cone(0, 0, (height - 0.025, height), (y, y), look.top, stretch=x / y)
    pen.cone(0, 0, (0, height - 0.02), (0.018, 0.018), look.frame)
    pen.cone(0, 0, (0, 0.02), (0.65 * y, 0.6 * y), look.frame)
    vase(pen.at(0, 0, height), Paint(look.surfaces.second_accent), 0.19)


def _carcass(pen: Pen, look: Look, x: float, y: float, height: float, columns: int, rows: int) -> None:
    """With doors if it has one row, and drawers if more."""
    lift = 0.05 if height > 1.5 or look.finishes.legs == "block" else 0.15
    legs(pen, look, x, y, lift + 0.01, 0.02)
    pen.box((-x, x), (0.025 - y, y), (lift, height), look.wood)
    pen.box((0.018 - x, x - 0.018), (0.022 - y, 0), (lift + 0.018, height - 0.018), Paint("#3A332C"))
    for column, across in enumerate(_parts(0.018 - x, x - 0.018, columns)):
        for up in _parts(lift + 0.018, height - 0.018, rows):
            pen.box(across, (0.012 - y, 0.03 - y), up, look.cabinet)
            if rows > 1:
                middle, level = sum(across) / 2, up[1] - 0.06
                pen.box((middle - 0.05, middle + 0.05), (-y, 0.02 - y), (level, level + 0.012), look.metal)
            else:
                edge = across[0] + 0.035 if column % 2 else across[1] - 0.047
                top = min(height - 0.1, 1.22)
                pen.box((edge, edge + 0.012), (-y, 0.02 - y), (top - 0.13 * height, top), look.metal)


def _ornaments(pen: Pen, look: Look, x: float) -> None:
    if x > 0.35:
        vase(pen.at(-0.55 * x, 0), Paint(look.surfaces.accent), 0.24, sprigs=4)
        vase(pen.at(0.16 - 0.55 * x, -0.04), look.pottery, 0.15)
    if x > 0.7:
        table_lamp(pen.at(0.68 * x, 0), look)
    book_pile(pen.at(0.1 if x > 0.7 else 0.4 * x * (x > 0.35), 0), look)


def cabinet(pen: Pen, look: Look, x: float, y: float, height: float) -> None:
    _carcass(pen, look, x, y, height, round(x / 0.21), 1)
    if height < 1.5:
        _ornaments(pen.at(0, 0, height), look, x)


def drawers(pen: Pen, look: Look, x: float, y: float, height: float) -> None:
    _carcass(pen, look, x, y, height, round(x / 0.26), 3)
    _ornaments(pen.at(0, 0, height), look, x)


def nightstand(pen: Pen, look: Look, x: float, y: float, height: float) -> None:
    _carcass(pen, look, x, y, height, 1, 2)
    table_lamp(pen.at(0, 0.03, height), look)


def tv_stand(pen: Pen, look: Look, x: float, y: float, height: float) -> None:
    _carcass(pen, look, x, y, 0.48, round(x / 0.25), 1)
    half = min(0.6, 0.85 * x)
    pen.box((-0.2, 0.2), (-0.06, 0.12), (0.48, 0.492), SCREEN)
    pen.box((-0.03, 0.03), (0.04, 0.06), (0.48, 0.6), SCREEN)
    pen.box((-half, half), (0.01, 0.04), (0.55, height), SCREEN)
    pen.box((0.012 - half, half - 0.012), (0.008, 0.02), (0.565, height - 0.012), Paint("#2F363E"), 0.001)


def bookshelf(pen: Pen, look: Look, x: float, y: float, height: float) -> None:
    chance, levels = random.Random(repr(pen.origin)), _parts(0.06, height - 0.024, round(height / 0.37), 0)
    pen.box((-x, x), (y - 0.015, y), (0, height), look.cabinet)
    pen.box((-x, x), (-y, y), (height - 0.024, height), look.wood)
    for side in (-1, 1):
        pen.box((side * x, side * (x - 0.022)), (-y, y), (0, height), look.wood)
    for number, (low, high) in enumerate(levels):
        pen.box((0.01 - x, x - 0.01), (0.005 - y, y), (low if number else 0, low + 0.022), look.wood)
        shelf, end = pen.at(0, 0, low + 0.022), x * chance.uniform(0, 0.4)
        span, spare = ((0.03 - x, end), 0.66 * x) if number % 2 else ((-end, x - 0.03), -0.66 * x)
        books(shelf, look, span, 1.4 * y, 0.76 * (high - low), chance)
        if number % 3 != 1:
            vase(shelf.at(spare, -0.02), (look.pottery, Paint(look.surfaces.accent))[number % 2], 0.19)


def _table(pen: Pen, look: Look, x: float, y: float, height: float, top: Paint) -> None:
    pen.box((-x, x), (-y, y), (height - 0.032, height), top, 0.01)
    pen.box((0.07 - x, x - 0.07), (0.07 - y, y - 0.07), (height - 0.09, height - 0.03), look.frame)
    legs(pen, look, x, y, height - 0.03, 0.027)


def console(pen: Pen, look: Look, x: float, y: float, height: float) -> None:
    _table(pen, look, x, y, height, look.top)
    _ornaments(pen.at(0, 0, height), look, x)


def dining_table(pen: Pen, look: Look, x: float, y: float, height: float) -> None:
    _table(pen, look, x, y, height, look.top)
    top, seats = pen.at(0, 0, height), max(int(x / 0.33), 1)
    if seats > 1:
        top.box((-x, x), (-0.14, 0.14), (0, 0.003), look.linen)
    vase(top, Paint(look.surfaces.accent), 0.2, sprigs=5)
    for seat in range(seats):
        for side in (-1, 1):
            top.cone(
                (2 * seat + 1 - seats) * 0.33, side * (y - 0.16), (0, 0.018), (0.09, 0.125), Paint("#F4F2EC")
            )


def desk(pen: Pen, look: Look, x: float, y: float, height: float) -> None:
    _table(pen, look, x, y, height, look.wood)
    top, silver = pen.at(0, 0, height), Paint("#C4C6C9")
    top.box((-0.16, 0.16), (-0.16, 0.06), (0, 0.012), silver)
    top.box((-0.14, 0.14), (-0.07, 0.04), (0, 0.013), Paint("#55585C"), 0.001)
    top.box((-0.16, 0.16), (0.085, 0.093), (0.005, 0.215), silver, tilt=15)
    top.box((-0.15, 0.15), (0.082, 0.086), (0.018, 0.208), Paint("#44586B"), 0.001, tilt=15)
    book_pile(top.at(0.68 * x, 0, 0, 80), look)
    lamp = top.at(-0.74 * x, 0.45 * y, 0, -35)
    lamp.cone(0, 0, (0, 0.018), (0.07, 0.065), look.metal)
    lamp.rod((0, 0, 0), (-0.04, 0, 0.26), (0.007, 0.007), look.metal)
    lamp.rod((-0.04, 0, 0.26), (0.12, 0, 0.42), (0.007, 0.007), look.metal)
    lamp.rod((0.17, 0, 0.32), (0.11, 0, 0.44), (0.07, 0.025), look.metal)


def chair(pen: Pen, look: Look, x: float, y: float, height: float) -> None:
    legs(pen, look, x, y, 0.43, 0.017)
    pen.box((0.015 - x, x - 0.015), (0.015 - y, y - 0.04), (0.4, 0.43), look.frame)
    pen.box((0.005 - x, x - 0.005), (-y, y - 0.06), (0.42, 0.475), look.upholstery, 0.027)
    for side in (-1, 1):
        post = side * (x - 0.045)
        pen.rod((post, y - 0.07, 0.41), (post, y - 0.015, height - 0.04), (0.016, 0.012), look.frame)
    back = look.wood if look.finishes.legs != "metal" else look.upholstery
    pen.box((-x, x), (y - 0.06, y - 0.03), (height - 0.17, height), back, 0.015, tilt=9)


def office_chair(pen: Pen, look: Look, x: float, y: float, height: float) -> None:
    for spoke in range(5):
        foot = pen.at(0, 0, 0, 72 * spoke + 18)
        foot.rod((0, 0, 0.12), (x - 0.03, 0, 0.06), (0.018, 0.012), look.metal)
        foot.ball((x - 0.03, 0, 0.026), (0.026, 0.02, 0.026), SCREEN)
    pen.cone(0, 0, (0.1, 0.42), (0.024, 0.018), look.metal)
    pen.box((0.04 - x, x - 0.04), (0.02 - y, y - 0.07), (0.41, 0.49), look.upholstery, 0.04)
    pen.rod((0, y - 0.1, 0.41), (0, y - 0.035, 0.66), (0.016, 0.016), look.metal)
    pen.box((0.06 - x, x - 0.06), (y - 0.1, y - 0.035), (0.55, height), look.upholstery, 0.032, tilt=9)


def bed(pen: Pen, look: Look, x: float, y: float, height: float) -> None:
    legs(pen, look, x - 0.02, y - 0.02, 0.16, 0.028)
    pen.box((0.01 - x, x - 0.01), (-y, y - 0.02), (0.14, 0.3), look.wood, 0.01)
    padded = look.finishes.rounded or look.finishes.legs == "metal"
    for panel in _parts(-x, x, round(x / 0.2) if padded else 1, 0):
        pen.box(
            panel,
            (y - 0.09, y),
            (0.14, height),
            look.upholstery if padded else look.wood,
            0.04 if padded else 0.01,
        )
    pen.box((0.04 - x, x - 0.04), (0.04 - y, y - 0.09), (0.28, 0.5), look.linen, 0.06)
    duvet = Paint(mixed(look.linen.colour, look.surfaces.upholstery, 0.3), "fabric")
    pen.box((0.01 - x, x - 0.01), (0.015 - y, y - 0.7), (0.24, 0.55), duvet, 0.085)
    pen.box((0.004 - x, x - 0.004), (y - 0.92, y - 0.64), (0.27, 0.575), look.linen, 0.085)
    pen.box((-x, x), (0.16 - y, 0.72 - y), (0.17, 0.566), look.accent, 0.075)
    for number, place in enumerate(_parts(0.08 - x, x - 0.08, 2 if x > 0.6 else 1, 0.03)):
        pen.box(place, (y - 0.3, y - 0.14), (0.44, 0.86), look.linen, 0.08, tilt=32)
        cushion = pen.at(sum(place) / 2 * 0.8, y - 0.43, 0, 8 - 16 * number)
        cushion.box(
            (-0.2, 0.2), (-0.06, 0.06), (0.48, 0.79), (look.second, look.accent)[number], 0.06, tilt=28
        )


def bench(pen: Pen, look: Look, x: float, y: float, height: float) -> None:
    legs(pen, look, x, y, height - 0.1)
    pen.box((-x, x), (-y, y), (height - 0.12, height), look.upholstery, 0.045)


def floor_lamp(pen: Pen, look: Look, x: float, y: float, height: float) -> None:
    if look.finishes.legs == "wood":
        for leg in range(3):
            pen.at(0, 0, 0, 120 * leg).rod(
                (x - 0.02, 0, 0), (0.01, 0, height - 0.26), (0.009, 0.012), look.wood
            )
    else:
        pen.cone(0, 0, (0, 0.025), (0.8 * x, 0.75 * x), look.metal)
        pen.cone(0, 0, (0, height - 0.2), (0.011, 0.011), look.metal)
    pen.cone(0, 0, (height - 0.28, height), (x, 0.78 * x), look.shade)


def plant(pen: Pen, look: Look, x: float, y: float, height: float) -> None:
    potted_plant(pen, look, min(x, y), height)


def block(pen: Pen, look: Look, x: float, y: float, height: float) -> None:
    pen.box((-x, x), (-y, y), (0, height), look.wood, 0.01)


BUILDERS: dict[str, Callable[[Pen, Look, float, float, float], None]] = {
    builder.__name__: builder
    for builder in (
        *(sofa, low_table, side_table, cabinet, drawers, nightstand, tv_stand, bookshelf, console),
        *(dining_table, desk, chair, office_chair, bed, bench, floor_lamp, plant, block),
    )
}
"""By a catalog entry's `shape`."""
