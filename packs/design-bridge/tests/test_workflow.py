import io
import json
import struct
import zlib

import jsonschema
import numpy as np
import pytest
from PIL import Image, ImageOps

from design_bridge import pack
from design_bridge.documents import FILE_NAMES
from tests.support.console import Tags
from tests.support.model_server import ModelServer, says
from verbfleet import testing

from .checker import faults, nonsense
from .samples import PACK, Files, design, photo, sample

WINDOW = {"type": "window", "id": "window_1", "bbox": [150, 20, 211, 81]}
RETOUCH = {
    "edit_scope": {"scope_value": 0.25, "allowed_operations": None},
    "layout_constraints": {"immutable_regions": [WINDOW, {"type": "heirloom", "bbox": [10, 70, 60, 140]}]},
}


@pytest.fixture(scope="module")
def first(fleet):
    return design(fleet, sample(), max_rounds=2, target_score=1)


def ran(job):
    return [entry.name for entry in job.entries if entry.kind == "step" and entry.tries]


def require_schemas(files):
    for name in {*FILE_NAMES.values()} & files.blobs.keys():
        schema = json.loads((PACK / "schemas" / name.replace(".json", ".schema.json")).read_text())
        jsonschema.validate(json.loads(files.read(name)), schema)


def test_the_sample_becomes_a_sound_room_with_every_document(fleet, first):
    files = Files(fleet, first)
    assert {*FILE_NAMES.values()} - files.blobs.keys() == {"adjust_plan.json"}
    require_schemas(files)
    graph = files.json("scene_graph")
    assert faults(graph) == nonsense(graph) == []
    assert {"sofa", "desk", "storage_cabinet", "coffee_table"} <= {
        p["type"] for p in graph["furniture_placements"]
    }
    assert files.json("style_params")["color_guidance"]["palette"] == ["#F4F3EF", "#E8DCC4", "#9A9C9E"]
    render = files.json("render_result")
    for name in (
        render["generated_image_path"],
        render["floor_plan_path"],
        *render["controlnet_inputs"].values(),
    ):
        assert files.pixels(name).shape[:2] == (80, 120)
    assert first.warnings == []


def test_feedback_changes_the_next_round_and_the_best_is_kept(fleet, first):
    files, rounds = Files(fleet, first), first.result["rounds"]
    assert [each["assigned_agents"] for each in rounds] == [["layout", "style"], ["style"]]
    assert files.read("round-1-perspective.png") != files.read("round-2-perspective.png")
    best = max(rounds, key=lambda each: each["weighted_score"])
    assert files.json("evaluation")["weighted_score"] == best["weighted_score"]
    assert files.read("perspective.png") == files.read(f"round-{best['round']}-perspective.png")
    assert len(Tags(files.read("index.html").decode()).named("img")) == 4


def test_a_new_style_does_not_solve_the_layout_again(fleet, first):
    job = design(fleet, sample(style_preferences={"primary_style": "Industrial", "color_palette": []}))
    assert "planner" in ran(first) and "planner" not in ran(job) and {"stylist", "renderer"} <= {*ran(job)}
    assert Files(fleet, job).read("scene_graph.json") == Files(fleet, first).read("scene_graph.json")


def test_a_crash_after_every_entry_of_another_fleet_gives_the_same_design(fleet, first):
    with testing.Harness(pack, crash=True) as other:
        files = Files(other, job := design(other, sample()))
        assert job.attempt > 8
        for name in ("scene_graph.json", "round-1-perspective.png"):
            assert files.read(name) == Files(fleet, first).read(name)


@pytest.mark.parametrize(
    ("hint", "mode", "agent"), [("style", "layout_only", "layout"), ("layout", "style_only", "style")]
)
def test_a_single_mode_gives_later_rounds_to_its_own_role(fleet, first, hint, mode, agent):
    job = design(fleet, sample(**{f"hint_{hint}": False}), max_rounds=2, target_score=1)
    assert job.result["generation_mode"] == mode
    assert [each["assigned_agents"] for each in job.result["rounds"]] == [[agent], [agent]]
    names = [entry.name for entry in job.entries]
    assert (names.count("planner"), names.count("stylist")) == ((2, 1) if agent == "layout" else (1, 2))


def test_inpainting_leaves_protected_pixels_identical_in_every_round(fleet):
    (turned := Image.Exif())[0x0112] = 3
    data = photo(file_format="JPEG", exif=turned)
    job = design(fleet, sample(**RETOUCH), image=data, max_rounds=2, target_score=1)
    files, before = Files(fleet, job), np.asarray(ImageOps.exif_transpose(Image.open(io.BytesIO(data))))
    require_schemas(files)
    assert job.result["generation_mode"] == "inpaint" and "scene_graph.json" not in files.blobs
    pictures = [files.pixels(f"round-{number}-perspective.png") for number in (1, 2)]
    for picture in pictures:
        changed = (picture != before).any(axis=2)
        assert 0.02 < changed.mean() <= 0.25
        assert not changed[20:81, 150:211].any() and not changed[70:140, 10:60].any()
        for region in files.json("adjust_plan")["protected_regions"]:
            assert not changed[files.pixels(region["mask"]) > 0].any()
    assert (pictures[0] != pictures[1]).any()
    warnings = {warning.code: warning.message for warning in job.warnings}
    assert warnings.keys() == {"no_vision_model", "not_found", "furniture_unchanged"}
    assert "sofa was not protected" in warnings["not_found"]


def test_with_no_photo_the_render_is_inpainted_and_the_kept_sofa_spared(fleet, first):
    job = design(fleet, sample(hint_adjuster=True, edit_scope={"allowed_operations": None}))
    files = Files(fleet, job)
    changed = (files.pixels("perspective.png") != files.pixels("first-perspective.png")).any(axis=2)
    sofa = (files.pixels("first-segmentation.png") == (0x0B, 0x66, 0xFF)).all(axis=2)
    assert changed.any() and sofa.any() and not changed[sofa].any()


def test_style_alone_repaints_the_photo_in_a_reference_pictures_colours(fleet):
    Image.new("RGB", (64, 64), "#2040C0").save(blue := io.BytesIO(), "PNG")
    wanted = sample(
        hint_layout=False,
        style_preferences={"color_palette": []},
        layout_constraints={"immutable_regions": [WINDOW]},
    )
    job = design(fleet, wanted, image=photo(), reference_images=[fleet.upload(io.BytesIO(blue.getvalue()))])
    files, before = Files(fleet, job), np.asarray(Image.open(io.BytesIO(photo())))
    after = files.pixels("perspective.png")
    assert (after[20:81, 150:211] == before[20:81, 150:211]).all() and after[:15, :, 2].mean() > after[
        :15, :, 1
    ].mean()
    assert files.json("style_params")["ip_adapter_images"] == ["reference-1"]


def huge_png(side):
    header = b"IHDR" + struct.pack(">IIBBBBB", side, side, 8, 2, 0, 0, 0)
    return photo()[:12] + header + struct.pack(">I", zlib.crc32(header)) + photo()[33:]


ZERO = dict.fromkeys(("layout_rationality", "style_consistency", "novelty"), 0)
TINY = {"estimated_size": {"width": 1.6, "depth": 1.6}, "windows": []}


@pytest.mark.parametrize(
    ("parts", "image", "code", "words"),
    [
        ({}, b"<html>Not found</html>", "image_invalid", "room.png is not a JPEG, PNG or WebP image"),
        ({}, photo()[:9000], "image_invalid", "room.png is corrupt or cut short"),
        ({}, huge_png(10_000), "image_too_large", "10,000 by 10,000 pixels, and the limit is 25 megapixels"),
        ({}, huge_png(90_000), "image_too_large", "the limit is 25 megapixels"),
        (
            RETOUCH,
            photo((120, 80)),
            "request_invalid",
            "bbox of window_1 reaches outside the photo of 120 by 80",
        ),
        ({"priority_weights": ZERO}, None, "request_invalid", "priority_weights: the weights sum to zero"),
        (
            {"space_info": {"estimated_size": {"width": -4, "depth": 3}}},
            None,
            "request_invalid",
            "estimated_size.width: Input should be greater than",
        ),
        (
            {"space_info": {"windows": [{"position": "east_wall", "size": {"width": 5}}]}},
            None,
            "room_invalid",
            "does not fit on the east wall of 3.8 m",
        ),
        ({"layout_constraints": {"must_remove": ["couch"]}}, None, "request_invalid", "sofa is in both"),
        (
            {"layout_constraints": {"must_add": ["99 chairs"]}},
            None,
            "too_large",
            "100 pieces, and the limit is 24",
        ),
        (
            {"space_info": TINY, "layout_constraints": {"must_keep": [], "must_add": ["bed", "衣櫃"]}},
            None,
            "layout_impossible",
            "no layout of the bed and wardrobe fits the room of 1.6 by 1.6 m. "
            "These demands cannot all be met: the bed (1.6 by 2.1 m) is inside the room",
        ),
    ],
    ids=lambda value: value if isinstance(value, str) and " " not in value else "",
)
def test_bad_input_is_blocked_with_its_cause(fleet, parts, image, code, words):
    job = design(fleet, sample(**parts), image=image)
    assert (job.outcome, job.error.code) == ("blocked", code) and words in job.error.message


def test_what_the_catalog_lacks_is_asked_about(fleet):
    wanted = sample(
        style_preferences={"primary_style": "Nordik"},
        layout_constraints={
            "must_add": ["Piano", "hammock", "piano"],
            "immutable_regions": [{"type": "柱子"}],
        },
    )
    question = design(fleet, wanted).question
    assert "no style called “Nordik”" in question.prompt and question.context["similar"] == ["nordic"]
    answers = {
        "primary_style": "japandi",
        "furniture": ["give_its_size", "leave_out"],
        "furniture_size": {"width": 1.1, "depth": 0.5, "height": 1.2},
        "fixture": {"position": {"x": 4.4, "y": 3.6}, "size": {"width": 0.4, "depth": 0.4}},
    }
    graph = Files(fleet, design(fleet, wanted, answers=answers)).json("scene_graph")
    asked_for = [
        (p["type"], p["size"]["width"]) for p in graph["furniture_placements"] if p["origin"] == "requested"
    ]
    assert asked_for == [("piano", 1.1)] * 2 and graph["room"]["obstacles"] and faults(graph) == []


@pytest.mark.parametrize(
    ("level", "words"), [("general", "Which room is this?"), ("professional", "meta.room_type")]
)
def test_an_open_field_is_asked_for_in_the_users_words(fleet, level, words):
    job = design(fleet, sample(meta={"room_type": None, "user_experience_level": level}))
    assert words in job.question.prompt and "bedroom" in job.question.answer_schema["enum"]


def test_the_fleets_model_reads_the_wish_and_a_person_is_asked_the_rest():
    wish = "Somewhere to write <script>alert(1)</script>"
    with ModelServer() as model, testing.Harness(pack, model_url=model.url, model_name="m") as fleet:
        model.script(says({"meta": {"room_type": "study", "design_goal": "new_design"}}))
        job = design(fleet, text_prompt=wish, answers={"primary_style": "classic"})
        files = Files(fleet, job)
        assert wish in model.requests[0]["messages"][1]["content"] and len(model.requests) == 1
        written = files.json("requirement")
        assert (written["hint_layout"], written["hint_style"], written["hint_adjuster"]) == (
            True,
            True,
            False,
        )
        assert [warning.code for warning in job.warnings] == ["room_assumed"]
        assert not Tags(files.read("index.html").decode()).named("script")
