"""Detection, segmentation and depth, through Transformers."""

from functools import lru_cache
from typing import Any

import numpy as np
from PIL import Image

from design_bridge.documents.pictures import Region
from design_bridge.models import library
from verbfleet import VerbfleetError

LEAST_CONFIDENCE = 0.8


def detect(photo: Image.Image, model: str) -> list[Region]:
    regions = []
    for found in _pipeline("object-detection", model)(photo, threshold=LEAST_CONFIDENCE):
        box = found["box"]
        left, top = max(box["xmin"], 0), max(box["ymin"], 0)
        right, bottom = min(box["xmax"], photo.width), min(box["ymax"], photo.height)
        if left < right and top < bottom:
            bbox = left, top, right, bottom
            regions.append(Region(type=found["label"], bbox=bbox, confidence=round(found["score"], 3)))
    return regions


def segment(photo: Image.Image, model: str) -> tuple[np.ndarray, list[str]]:
    """Each pixel's class, and the classes' names."""
    segments = _pipeline("image-segmentation", model)(photo, subtask="semantic")
    classes = np.zeros(photo.size[::-1], np.int16)
    for index, found in enumerate(segments, 1):
        classes[np.asarray(found["mask"]) > 0] = index
    return classes, ["unknown", *(found["label"].partition(",")[0].strip() for found in segments)]


def nearness(photo: Image.Image, model: str) -> np.ndarray:
    """The model gives relative inverse depth, as Depth Anything and DPT do."""
    return np.asarray(_pipeline("depth-estimation", model)(photo)["predicted_depth"].float().cpu()).squeeze()


@lru_cache(maxsize=3)
def _pipeline(task: str, model: str) -> Any:
    try:
        return library("transformers", "vision").pipeline(task, model=model)
    except OSError as error:
        message = f"the {task} model {model!r} did not load (DESIGN_BRIDGE_VISION__* chooses it): {error}"
        raise VerbfleetError(message, code="model_unavailable") from None
