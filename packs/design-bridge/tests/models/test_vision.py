"""DETR with its real weights. Segmentation and depth with the real classes, and tiny random weights."""

import io

import numpy as np
import pytest
import skimage.data
import torch
import transformers as tf
from PIL import Image

from ..samples import Files, design, sample


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    torch.manual_seed(0)
    folder, stages = tmp_path_factory.mktemp("vision"), [f"stage{number}" for number in range(1, 5)]
    labels = dict(enumerate(["wall", "floor", "windowpane", "sofa"]))
    convnext = tf.ConvNextConfig(hidden_sizes=[8, 8, 16, 16], depths=[1] * 4, out_features=stages)
    config = tf.UperNetConfig(
        backbone_config=convnext,
        hidden_size=8,
        use_auxiliary_head=False,
        id2label=labels,
        initializer_range=1.0,
    )
    tf.UperNetForSemanticSegmentation(config).save_pretrained(folder / "segmentation")
    tf.SegformerImageProcessor(size={"height": 64, "width": 64}).save_pretrained(folder / "segmentation")
    dino = tf.Dinov2Config(
        hidden_size=16,
        num_hidden_layers=4,
        num_attention_heads=2,
        out_features=stages,
        reshape_hidden_states=False,
    )
    config = tf.DepthAnythingConfig(
        backbone_config=dino,
        reassemble_hidden_size=16,
        neck_hidden_sizes=[8] * 4,
        fusion_hidden_size=8,
        initializer_range=0.5,
    )
    tf.DepthAnythingForDepthEstimation(config).save_pretrained(folder / "depth")
    tf.DPTImageProcessor(size={"height": 56, "width": 56}).save_pretrained(folder / "depth")
    return folder


@pytest.fixture(autouse=True)
def tiny_models(folders, monkeypatch):
    for name in ("segmentation", "depth"):
        monkeypatch.setenv(f"DESIGN_BRIDGE_VISION__{name.upper()}", str(folders / name))


def png(pixels):
    Image.fromarray(pixels).save(buffer := io.BytesIO(), "PNG")
    return buffer.getvalue()


def test_a_real_photo_is_detected_cross_checked_and_mapped(fleet, folders):
    """A cup of coffee on a table."""
    before = skimage.data.coffee()
    wanted = sample(
        edit_scope={"scope_value": 0.2, "allowed_operations": None},
        layout_constraints={"must_keep": ["餐桌", "bed"], "must_add": [], "immutable_regions": []},
    )
    seen = design(fleet, wanted | {"edit_scope": {"scope_value": 0.7}}, image=png(before))
    files = Files(fleet, seen)
    vision = files.json("vision")
    found = {each["type"]: each["bbox"] for each in vision["scene_objects"]}
    assert {"cup", "spoon", "dining_table"} <= found.keys()
    assert np.abs(np.subtract(found["cup"], (170, 17, 410, 305))).max() < 25
    assert "no bed was found in the photo" in [warning.message for warning in seen.warnings]
    assert not any("dining table" in warning.message for warning in seen.warnings)

    assert vision["segmentation_meta"]["source"] == str(folders / "segmentation")
    colours = {
        "#" + bytes(each).hex().upper() for each in files.pixels(vision["segmentation"]).reshape(-1, 3)[::11]
    }
    assert len(colours) > 1 and colours <= {*vision["segmentation_meta"]["labels"].values()}
    depth = files.pixels(vision["depth"])
    assert depth.shape == before.shape[:2] and depth.std() > 5

    wanted["layout_constraints"] |= {"must_keep": [], "immutable_regions": [{"type": "floor"}]}
    files = Files(fleet, design(fleet, wanted, image=png(before)))
    changed = (files.pixels("perspective.png") != before).any(axis=2)
    floor = (files.pixels(vision["segmentation"]) == (0x50, 0x32, 0x32)).all(axis=2)
    assert changed.any() and floor.any() and not changed[floor].any()


def test_a_model_that_is_not_there_fails_the_job_by_name(fleet, monkeypatch, tmp_path):
    monkeypatch.setenv("DESIGN_BRIDGE_VISION__SEGMENTATION", str(tmp_path / "absent"))
    job = design(fleet, sample(), image=png(skimage.data.chelsea()))
    assert (job.state, job.error.code) == ("failed", "model_unavailable") and "absent" in job.error.message
