"""SDXL, its ControlNet, a LoRA and an IP-Adapter: the real classes with tiny random weights."""

import io
import json
import string

import diffusers as df
import numpy as np
import peft
import pytest
import safetensors.torch
import torch
import transformers as tf
from PIL import Image

from ..samples import Files, design, photo, sample

WIDTH = 32
BLOCKS = {
    "block_out_channels": (32, 32),
    "layers_per_block": 1,
    "down_block_types": ("DownBlock2D", "CrossAttnDownBlock2D"),
    "cross_attention_dim": 2 * WIDTH,
    "addition_embed_type": "text_time",
    "addition_time_embed_dim": 8,
    "projection_class_embeddings_input_dim": 6 * 8 + WIDTH,
}
LAYERS = {"hidden_size": WIDTH, "intermediate_size": 32, "num_attention_heads": 4, "num_hidden_layers": 2}


def save_base(folder):
    letters = [letter + end for letter in string.ascii_lowercase for end in ("", "</w>")]
    vocabulary = {
        token: number for number, token in enumerate(["<|startoftext|>", "<|endoftext|>", *letters])
    }
    tokenizer = tf.CLIPTokenizer(vocab=vocabulary, merges=[], model_max_length=77)
    text = tf.CLIPTextConfig(**LAYERS, vocab_size=64, projection_dim=WIDTH, bos_token_id=0, eos_token_id=1)
    unet = df.UNet2DConditionModel(**BLOCKS, up_block_types=("CrossAttnUpBlock2D", "UpBlock2D"))
    vae = df.AutoencoderKL(
        block_out_channels=(32, 32),
        down_block_types=("DownEncoderBlock2D",) * 2,
        up_block_types=("UpDecoderBlock2D",) * 2,
    )
    encoders = tf.CLIPTextModel(text), tf.CLIPTextModelWithProjection(text)
    pipeline = df.StableDiffusionXLPipeline(
        vae, *encoders, tokenizer, tokenizer, unet, df.EulerDiscreteScheduler()
    )
    pipeline.save_pretrained(folder)
    return unet


def save_ip_adapter(folder, unet):
    encoder = tf.CLIPVisionConfig(**LAYERS, image_size=32, patch_size=16, projection_dim=WIDTH)
    tf.CLIPVisionModelWithProjection(encoder).save_pretrained(folder / "image_encoder")
    shapes = {
        "proj.weight": (8 * WIDTH, WIDTH),
        "proj.bias": (8 * WIDTH,),
        "norm.weight": (64,),
        "norm.bias": (64,),
    }
    weights = {f"image_proj.{name}": torch.randn(shape) for name, shape in shapes.items()}
    for number in range(1, len(unet.attn_processors), 2):
        weights |= {f"ip_adapter.{number}.to_{part}_ip.weight": torch.randn(32, 2 * WIDTH) for part in "kv"}
    safetensors.torch.save_file(weights, folder / "ip-adapter_sdxl.safetensors")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    torch.manual_seed(0)
    folder = tmp_path_factory.mktemp("diffusion")
    unet = save_base(folder / "base")
    controlnet = df.ControlNetUnionModel(
        **BLOCKS, conditioning_embedding_out_channels=(8, 8), num_trans_channel=32, num_proj_channel=32
    )
    for weights in controlnet.parameters():  # A new ControlNet's outputs are zero, and would steer nothing.
        if not weights.any():
            torch.nn.init.normal_(weights, std=0.1)
    controlnet.save_pretrained(folder / "controlnet")
    save_ip_adapter(folder / "ip_adapter/sdxl_models", unet)
    unet.add_adapter(peft.LoraConfig(r=2, target_modules=["to_q", "to_v"], init_lora_weights=False))
    df.StableDiffusionXLPipeline.save_lora_weights(folder / "lora", peft.get_peft_model_state_dict(unet))
    return folder


@pytest.fixture(autouse=True)
def tiny_models(folder, monkeypatch):
    chosen = {name: str(folder / name) for name in ("base", "controlnet", "ip_adapter")}
    monkeypatch.setenv("DESIGN_BRIDGE_DIFFUSION", json.dumps(chosen | {"steps": 3, "resolution": 48}))
    monkeypatch.setenv(
        "DESIGN_BRIDGE_VISION", json.dumps(dict.fromkeys(("detection", "segmentation", "depth"), ""))
    )


def rendered(fleet, wanted=None, **request):
    """With no cache, so that the models really run."""
    return Files(
        fleet, design(fleet, wanted or sample(), renderer="diffusers", contains_personal_data=True, **request)
    )


def test_the_maps_a_lora_and_a_reference_each_steer_and_none_lingers(fleet, folder, monkeypatch):
    plain = rendered(fleet)
    params = plain.json("render_result")["generation_params"]
    assert (params["model"], params["controlnet"]) == (str(folder / "base"), str(folder / "controlnet"))
    assert plain.pixels("perspective.png").shape == (80, 120, 3)

    others = [rendered(fleet, sample(space_info={"estimated_size": {"width": 5.5, "depth": 4.5}}))]
    others.append(rendered(fleet, reference_images=[fleet.upload(io.BytesIO(photo()))]))
    with monkeypatch.context() as changed:
        changed.setenv("DESIGN_BRIDGE_DIFFUSION__LORAS", json.dumps({"nordic": str(folder / "lora")}))
        others.append(rendered(fleet))
    assert others[-1].json("style_params")["lora_weights"] == {str(folder / "lora"): 0.7}
    for other in others:
        assert other.read("perspective.png") != plain.read("perspective.png")
    assert rendered(fleet).read("perspective.png") == plain.read("perspective.png")


@pytest.mark.parametrize(("scope", "mode"), [(0.2, "inpaint"), (0.5, "style_only")])
def test_protected_pixels_come_back_identical(fleet, scope, mode):
    wanted = sample(
        hint_layout=False,
        edit_scope={"scope_value": scope, "allowed_operations": None},
        layout_constraints={
            "must_add": ["desk"],
            "immutable_regions": [{"type": "window", "bbox": [100, 20, 211, 120]}],
        },
    )
    files, before = rendered(fleet, wanted, image=photo()), np.asarray(Image.open(io.BytesIO(photo())))
    changed = (files.pixels("perspective.png") != before).any(axis=2)
    assert files.json("task_plan")["generation_mode"] == mode
    assert changed.mean() > 0.1 and not changed[20:120, 100:211].any()
