"""Segmentation maps. Classes have ADE20K's names and colours, which is what a ControlNet expects."""

import hashlib
from collections.abc import Sequence

import numpy as np
from PIL import Image

from design_bridge.colours import rgb

# fmt: off
ADE20K = {
    "wall": "#787878", "floor": "#503232", "ceiling": "#787850", "bed": "#CC05FF", "windowpane": "#E6E6E6",
    "cabinet": "#E005FF", "door": "#08FF33", "table": "#FF0652", "plant": "#CCFF04", "curtain": "#FF3307",
    "chair": "#CC4603", "painting": "#FF0633", "sofa": "#0B66FF", "rug": "#FF095C", "armchair": "#08FFD6",
    "desk": "#0AFF47", "wardrobe": "#07FFFF", "lamp": "#E0FF08", "column": "#FF0829", "fireplace": "#FA0A0F",
    "chest of drawers": "#0633FF", "bookcase": "#00FFF5", "coffee table": "#00FF70", "bench": "#C2FF00",
    "swivel chair": "#0A00FF", "television receiver": "#00FFC2", "ottoman": "#FF9900", "buffet": "#FF7000",
    "radiator": "#FFD600",
}
# fmt: on


def colour_of(label: str) -> str:
    return ADE20K.get(label) or "#" + hashlib.sha256(label.encode()).hexdigest()[:6].upper()


def paint_labels(indices: np.ndarray, labels: Sequence[str]) -> tuple[Image.Image, dict[str, str]]:
    """The map of pixels that each index `labels`, and the colour of each label that occurs."""
    colours = np.rint(np.array([rgb(colour_of(label)) for label in labels]) * 255).astype(np.uint8)
    present = sorted({labels[index] for index in np.unique(indices)})
    return Image.fromarray(colours[indices]), {label: colour_of(label) for label in present}


def mask_of(segmentation: Image.Image, colour: str) -> np.ndarray:
    mask: np.ndarray = (np.asarray(segmentation) == np.frombuffer(bytes.fromhex(colour[1:]), np.uint8)).all(
        axis=2
    )
    return mask


def paint_depth(nearness: np.ndarray) -> Image.Image:
    """White is nearest and black furthest."""
    low, span = nearness.min(), max(float(np.ptp(nearness)), 1e-9)
    return Image.fromarray(np.rint(255 * (nearness - low) / span).astype(np.uint8))
