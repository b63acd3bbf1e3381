import io
import json
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from design_bridge.documents.requirement import RequirementDraft
from design_bridge.documents.verb import DesignRequest
from design_bridge.roles import analyzer, director, planner

PACK = Path(__file__).parents[1]
SAMPLE = PACK / "examples/requirement.json"
SMALL = {"width": 120, "max_rounds": 1}


def sample(**parts):
    """The sample requirement. A dict is merged into the part of its name, and anything else replaces it."""
    document = json.loads(SAMPLE.read_text(encoding="utf-8"))
    return document | {k: document[k] | v if isinstance(v, dict) else v for k, v in parts.items()}


def requirement(room="living_room", size=(4.6, 3.8), goal="new_design", space=(), top=(), **wishes):
    """As the analyzer completes it. Terms must be the catalog's own."""
    draft = RequirementDraft.model_validate(
        {
            "meta": {"room_type": room, "design_goal": goal},
            "space_info": {"estimated_size": {"width": size[0], "depth": size[1]}, **dict(space)},
            "style_preferences": {"primary_style": "nordic"},
            "layout_constraints": wishes,
            **dict(top),
        }
    )
    return analyzer.analyze(draft, DesignRequest(requirement=draft), analyzer.Uploads()).requirement


class Seen:
    """Of a `Vision`, what the director and the planner read."""

    def __init__(self, photo=None, scene_objects=()):
        self.photo, self.scene_objects = photo, scene_objects


def problem(wanted, seed=0):
    return planner.state_problem(wanted, Seen(), director.direct(wanted, Seen(), None), None, seed)


def photo(size=(240, 160), file_format="PNG", **options):
    """A wall, a floor, a window and a sofa, with grain so that no two neighbours are alike."""
    image = Image.new("RGB", (240, 160), "#B7C98F")
    draw = ImageDraw.Draw(image)
    for box, colour in (
        ((0, 110, 240, 160), "#6B4A30"),
        ((150, 20, 210, 80), "#DDEEFF"),
        ((20, 80, 130, 130), "#A03030"),
    ):
        draw.rectangle(box, colour)
    grain = np.random.default_rng(1).integers(-6, 7, (size[1], size[0], 3))
    image = Image.fromarray((np.asarray(image.resize(size)) + grain).clip(0, 255).astype(np.uint8))
    image.save(buffer := io.BytesIO(), file_format, **options)
    return buffer.getvalue()


def design(fleet, requirement=None, *, image=None, answers=None, **request):
    if image is not None:
        request["initial_image"] = fleet.upload(io.BytesIO(image)) | {"name": "room.png"}
    return fleet.perform("design.run", {"requirement": requirement} | SMALL | request, answers=answers)


class Files:
    """A finished job's, by name."""

    def __init__(self, fleet, job):
        assert job.succeeded, job.error or job.question
        named = [job.result[field] for field in ("perspective", "floor_plan", "page")] + job.result["files"]
        self._fleet, self.blobs = fleet, {blob["name"]: blob for blob in named if blob}

    def read(self, name):
        return self._fleet.download(self.blobs[name])

    def json(self, name):
        return json.loads(self.read(f"{name}.json"))

    def pixels(self, name):
        return np.asarray(Image.open(io.BytesIO(self.read(name))))
