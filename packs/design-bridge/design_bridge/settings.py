"""What the operator chooses, with `DESIGN_BRIDGE_*` variables on the workers."""

from importlib.util import find_spec

from pydantic_settings import BaseSettings, SettingsConfigDict

from design_bridge.documents.base import Document


class VisionModels(Document):
    """Each is a name on the model hub, or a folder. An empty one is not run."""

    detection: str = "facebook/detr-resnet-50"
    segmentation: str = "openmmlab/upernet-convnext-small"
    depth: str = "depth-anything/Depth-Anything-V2-Small-hf"
    queue: str | None = None


class DiffusionModels(Document):
    base: str = "stabilityai/stable-diffusion-xl-base-1.0"
    controlnet: str = "xinsir/controlnet-union-sdxl-1.0"
    ip_adapter: str = "h94/IP-Adapter"
    ip_adapter_weights: str = "sdxl_models/ip-adapter_sdxl.safetensors"
    loras: dict[str, str] = {}
    """By style."""
    steps: int = 30
    guidance_scale: float = 6.0
    resolution: int = 1024
    """The side of a square with as many pixels as the model works on."""
    queue: str = "gpu"


class Models(Document):
    vision: VisionModels
    diffusion: DiffusionModels


class _Environment(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="DESIGN_BRIDGE_", env_nested_delimiter="__")

    vision: VisionModels = VisionModels()
    diffusion: DiffusionModels = DiffusionModels()


def chosen_models() -> Models:
    """Run as a step, so that a job keeps one choice on every worker, and the cache's keys cover it."""
    found = _Environment()
    can_see = found.vision.queue or found.vision.model_fields_set or find_spec("transformers")
    vision = found.vision if can_see else VisionModels(detection="", segmentation="", depth="")
    return Models(vision=vision, diffusion=found.diffusion)
