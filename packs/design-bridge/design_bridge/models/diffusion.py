"""SDXL with ControlNet, LoRA and IP-Adapter, through Diffusers."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from PIL import Image

from design_bridge.documents.pictures import StyleParams
from design_bridge.models import library
from design_bridge.settings import DiffusionModels
from verbfleet import VerbfleetError

CONTROLS = {"depth": (1, 0.6), "segmentation": (5, 0.4)}
"""For each map, its mode in a union ControlNet, and how hard it steers."""
REFERENCE_SCALE = 0.6


@dataclass
class Diffusion:
    models: DiffusionModels
    style: StyleParams
    seed: int
    references: list[Image.Image]
    maps: dict[str, Image.Image]
    progress: Callable[[int, int], None]

    def generate(self, prompt: str) -> Image.Image:
        return self._run(
            "StableDiffusionXLControlNetUnionPipeline", prompt, self.maps["depth"].size, self.maps
        )

    def inpaint(
        self, prompt: str, image: Image.Image, mask: Image.Image, strength: float, guided: bool
    ) -> Image.Image:
        """The whole picture comes back changed a little, so the caller takes only what is under the mask."""
        strength = min(max(strength, 1.01 / self.models.steps), 1)  # Less would leave no step to run.
        kind, maps = "StableDiffusionXLControlNetUnionInpaintPipeline", self.maps if guided else {}
        return self._run(kind, prompt, image.size, maps, image=image, mask_image=mask, strength=strength)

    def _run(
        self, kind: str, prompt: str, size: tuple[int, int], maps: dict[str, Image.Image], **more: Any
    ) -> Image.Image:
        scale = self.models.resolution / math.sqrt(size[0] * size[1])
        width, height = (max(round(side * scale / 8), 1) * 8 for side in size)
        pipeline = self._pipeline(kind)
        if self.references:
            more["ip_adapter_image"] = [self.references]
        steering = maps or {"depth": Image.new("RGB", size)}

        def report(_: Any, step: int, __: Any, state: dict[str, Any]) -> dict[str, Any]:
            self.progress(step + 1, self.models.steps)
            return state

        (picture,) = pipeline(
            prompt=f"photo, {prompt}",
            negative_prompt=self.style.negative_prompt,
            control_image=[
                each.convert("RGB").resize((width, height), Image.Resampling.NEAREST)
                for each in steering.values()
            ],
            control_mode=[CONTROLS[name][0] for name in steering],
            controlnet_conditioning_scale=[CONTROLS[name][1] if maps else 0.0 for name in steering],
            width=width,
            height=height,
            num_inference_steps=self.models.steps,
            guidance_scale=self.models.guidance_scale,
            generator=library("torch", "diffusers").Generator().manual_seed(self.seed),
            callback_on_step_end=report,
            **more,
        ).images
        result: Image.Image = picture.resize(size, Image.Resampling.LANCZOS)
        return result

    def _pipeline(self, kind: str) -> Any:
        """The weights stay loaded between jobs, so the last job's adapters are taken off first."""
        models, diffusers = self.models, library("diffusers", "diffusers")
        try:
            pipeline = getattr(diffusers, kind)(**_components(models.base, models.controlnet))
            pipeline.set_progress_bar_config(disable=True)
            pipeline.unload_lora_weights()
            pipeline.unload_ip_adapter()
            names = [f"style_{number}" for number in range(len(self.style.lora_weights))]
            for name, source in zip(names, self.style.lora_weights, strict=True):
                pipeline.load_lora_weights(source, adapter_name=name)
            if names:
                pipeline.set_adapters(names, [*self.style.lora_weights.values()])
            if self.references:
                folder, _, file = models.ip_adapter_weights.rpartition("/")
                pipeline.load_ip_adapter(models.ip_adapter, subfolder=folder, weight_name=file)
                pipeline.set_ip_adapter_scale(REFERENCE_SCALE * self.style.style_strength)
        except OSError as error:
            message = f"a diffusion model did not load (DESIGN_BRIDGE_DIFFUSION__* chooses them): {error}"
            raise VerbfleetError(message, code="model_unavailable") from None
        return pipeline


@lru_cache(maxsize=1)
def _components(base: str, controlnet: str) -> dict[str, Any]:
    torch, diffusers = library("torch", "diffusers"), library("diffusers", "diffusers")
    device = torch.accelerator.current_accelerator(check_available=True)
    dtype = torch.float16 if device else torch.float32
    steering = diffusers.ControlNetUnionModel.from_pretrained(controlnet, dtype=dtype)
    kind = diffusers.StableDiffusionXLControlNetUnionPipeline
    return dict(kind.from_pretrained(base, controlnet=steering, dtype=dtype).to(device or "cpu").components)
