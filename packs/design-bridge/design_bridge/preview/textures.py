"""The colour of a surface at each point, in linear light."""

from collections.abc import Callable

import numpy as np

from design_bridge.colours import Array, linear, rgb
from design_bridge.preview.solids import Solid

_RANDOM = np.random.RandomState(7).random_sample(1 << 16).astype(np.float32) - 0.5


def albedo(solid: Solid, points: Array) -> Array:
    paint = solid.paint
    colour = linear(rgb(paint.colour))[:, None]
    if paint.texture == "plain":
        return colour
    local = solid.axes.T @ (points - solid.centre[:, None])
    # `u` runs along the solid's longest side, as grain does. A wall's always runs along the floor.
    long, wide, thin = (0, 2, 1) if solid.wall else np.argsort(-solid.half, kind="stable")
    u, v = local[long], local[wide] + local[thin]
    if paint.texture == "wood" and solid.half[2] > 0.2:
        on_top = local[2] > solid.half[2] - 0.002
        u, v = np.where(on_top, local[0], local[2]), np.where(on_top, 0, local[0]) + local[1]
    if paint.texture == "sky":
        return _sky(points[0] + points[1], points[2])
    if paint.texture in SHADES:
        shaded: Array = colour * SHADES[paint.texture](u + float(solid.centre.sum()) % 1, v)
        return shaded
    share = PATTERNS[paint.texture](u, local[wide], float(solid.half[long]), float(solid.half[wide]))
    weave = _brick_tone(u, v) if paint.texture == "brick" else _fabric(u, v)
    patterned: Array = (colour + (linear(rgb(paint.second))[:, None] - colour) * share) * weave
    return patterned


def _cell(u: Array, v: Array) -> Array:
    """A value from -0.5 to 0.5 for each unit square."""
    places = (np.floor(u).astype(np.int32) * 257 + np.floor(v).astype(np.int32) * 7919) & 0xFFFF
    values: Array = _RANDOM[places]
    return values


def _noise(u: Array, v: Array) -> Array:
    column, row = np.floor(u), np.floor(v)
    s, t = u - column, v - row
    s, t = s * s * (3 - 2 * s), t * t * (3 - 2 * t)
    index = column.astype(np.int32) * 257 + row.astype(np.int32) * 7919
    a, b, c, d = (_RANDOM[(index + step) & 0xFFFF] for step in (0, 257, 7919, 8176))
    near = a + (b - a) * s
    value: Array = near + (c + (d - c) * s - near) * t
    return value


def _seam(u: Array, pitch: float, width: float) -> Array:
    """1 on a line at each multiple of `pitch`, fading to 0 over `width`."""
    return np.clip(1 - np.abs(u - np.rint(u / pitch) * pitch) / width, 0, 1)


def _wood(u: Array, v: Array) -> Array:
    return 1 + 0.16 * _noise(u * 2, v * 38) + 0.12 * _noise(u * 5, v * 130)


def _fabric(u: Array, v: Array) -> Array:
    return 1 + 0.1 * _noise(u * 190, v * 190) + 0.04 * _noise(u * 14, v * 14)


def _planks(u: Array, v: Array, length: float = 1.5, width: float = 0.16) -> Array:
    u = u + _cell(v / width, v * 0) * 3 * length
    tone = _cell(u / length, v / width)
    seams = np.maximum(_seam(v, width, 0.004), _seam(u, length, 0.004))
    return (1 + 0.2 * tone) * _wood(u + 9 * tone, v) * (1 - 0.4 * seams)


def _parquet(u: Array, v: Array) -> Array:
    """Chevrons."""
    v = v + 0.8 * np.abs(u % 0.7 - 0.35)
    tone = _cell(u / 0.35, v / 0.12)
    seams = np.maximum(_seam(v, 0.12, 0.005), _seam(u, 0.35, 0.004))
    return (1 + 0.34 * tone) * _wood(u + 9 * tone, v) * (1 - 0.4 * seams)


def _concrete(u: Array, v: Array) -> Array:
    return 1 + 0.12 * _noise(u * 1.7, v * 1.7) + 0.07 * _noise(u * 7, v * 7) + 0.05 * _noise(u * 45, v * 45)


def _tiles(u: Array, v: Array) -> Array:
    seams = np.maximum(_seam(u, 0.45, 0.008), _seam(v, 0.45, 0.008))
    return _concrete(u, v) * (1 + 0.16 * _cell(u / 0.45, v / 0.45)) * (1 - 0.4 * seams)


def _marble(u: Array, v: Array) -> Array:
    swirl = u + 0.7 * v + 0.7 * _noise(u * 2, v * 2) + 0.16 * _noise(u * 9, v * 9)
    return 1 - (0.2 * _seam(swirl, 0.61, 0.018) + 0.12 * _seam(swirl, 0.61, 0.16)) * (
        0.6 + _noise(v * 3, u * 3)
    )


def _courses(u: Array, v: Array) -> Array:
    return u + 0.115 * np.floor(v / 0.078)


def _brick_tone(u: Array, v: Array) -> Array:
    return 1 + 0.42 * _cell(_courses(u, v) / 0.23, v / 0.078) + 0.22 * _noise(u * 40, v * 40)


def _mortar(u: Array, v: Array, *_: float) -> Array:
    return np.minimum(1.6 * np.maximum(_seam(v, 0.078, 0.007), _seam(_courses(u, v), 0.23, 0.007)), 1)


def _border(u: Array, v: Array, length: float, width: float) -> Array:
    inset = np.minimum(length - np.abs(u), width - np.abs(v))
    return ((np.abs(inset - 0.1) < 0.035) | (np.abs(inset - 0.19) < 0.008)).astype(np.float32)


def _sky(along: Array, height: Array) -> Array:
    """A pale sky over distant trees."""
    low, high, leaves = (linear(rgb(colour))[:, None] for colour in ("#FBFBF6", "#BBD9F3", "#9DB88C"))
    sky = low + (high - low) * np.clip((height - 1.3) / 1.1, 0, 1)
    crown = 1.32 + 0.4 * _noise(along * 2.6, along * 0) + 0.2 * _noise(along * 11, height * 11)
    foliage = leaves * (1.1 + 0.7 * _noise(along * 8, height * 9) + 0.3 * _noise(along * 26, height * 26))
    view: Array = sky + (foliage - sky) * 0.8 * np.clip((crown - height) / 0.1, 0, 1)
    return view


SHADES: dict[str, Callable[[Array, Array], Array]] = {
    "wood": _wood,
    "fabric": _fabric,
    "leather": lambda u, v: 1 + 0.22 * _noise(u * 9, v * 9) + 0.06 * _noise(u * 70, v * 70),
    "planks": _planks,
    "parquet": _parquet,
    "tiles": _tiles,
    "concrete": _concrete,
    "marble": _marble,
    "boards": lambda u, v: 1 - 0.4 * _seam(v, 0.17, 0.008) + 0.05 * _cell(u * 0, v / 0.17),
    "slats": lambda u, v: _wood(v, u) * (1 - 0.72 * np.minimum(2.5 * _seam(u, 0.075, 0.014), 1)),
}
PATTERNS: dict[str, Callable[[Array, Array, float, float], Array]] = {
    "brick": _mortar,
    "border": _border,
    "stripes": lambda u, v, *_: np.minimum(4 * (_seam(u, 0.32, 0.035) + _seam(u + 0.08, 0.32, 0.01)), 1),
    "diamonds": lambda u, v, *_: np.minimum(
        2 * (_seam(u + 1.4 * v, 0.56, 0.018) + _seam(u - 1.4 * v, 0.56, 0.018)), 1
    ),
}
"""Where the second colour shows, given also the surface's half length and half width."""
