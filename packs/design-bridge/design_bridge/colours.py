"""Colours as text, as light, and as people tell them apart."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import ImageColor

from design_bridge.catalog import COLOURS, look_up

Array = NDArray[Any]
"""Of float32, which NumPy's annotations do not carry through arithmetic."""

_TO_XYZ = np.array([[0.4339, 0.3762, 0.1899], [0.2126, 0.7152, 0.0722], [0.0178, 0.1095, 0.8727]], np.float32)
"""From linear sRGB, already divided by the white point."""


def named(term: str) -> str | None:
    """As #RRGGBB, if the catalog or CSS knows the term."""
    if key := look_up(term, COLOURS):
        return COLOURS[key].value
    try:
        return hex_of(np.array(ImageColor.getrgb(term.replace(" ", ""))[:3], np.float32) / 255)
    except ValueError:
        return None


def nearest_name(colour: str) -> str:
    return min(COLOURS, key=lambda key: difference(COLOURS[key].value, colour)).replace("_", " ")


def rgb(colour: str) -> Array:
    return np.array(list(bytes.fromhex(colour[1:])), np.float32) / 255


def hex_of(values: Array) -> str:
    return "#" + bytes(round(float(value) * 255) for value in values.clip(0, 1)).hex().upper()


def mixed(one: str, other: str, share: float) -> str:
    """`share` is the other's."""
    return hex_of(rgb(one) * (1 - share) + rgb(other) * share)


def linear(values: Array) -> Array:
    return np.where(values < 0.04045, values / 12.92, ((values + 0.055) / 1.055) ** 2.4).astype(np.float32)


def lab(values: Array) -> Array:
    """CIELAB, of sRGB from 0 to 1 along the last axis."""
    xyz = linear(values) @ _TO_XYZ.T
    x, y, z = np.moveaxis(np.where(xyz > 0.008856, np.cbrt(xyz), 7.787 * xyz + 16 / 116), -1, 0)
    return np.stack([116 * y - 16, 500 * (x - y), 200 * (y - z)], axis=-1).astype(np.float32)


def lightness(colour: str) -> float:
    return float(lab(rgb(colour))[0])


def chroma(colour: str) -> float:
    return float(np.hypot(*lab(rgb(colour))[1:]))


def difference(one: str, other: str) -> float:
    return float(np.linalg.norm(lab(rgb(one)) - lab(rgb(other))))
