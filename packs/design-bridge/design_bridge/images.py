"""Reads the pictures that people send, and stores those that the roles make."""

import io
import warnings

from PIL import Image, ImageOps, UnidentifiedImageError

from design_bridge.documents.base import Files
from verbfleet import BlobRef, Flow, Refusal

FORMATS = ("JPEG", "PNG", "WEBP")
MAX_PIXELS = 25_000_000
MIN_SIDE = 32


def decode(data: bytes, what: str = "the picture") -> Image.Image:
    """Upright, and in RGB. Its size is checked before any pixel is decoded."""
    limit = f"the limit is {MAX_PIXELS // 10**6} megapixels; scale it down"
    try:
        with warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning):
            image = Image.open(io.BytesIO(data), formats=FORMATS)
        size = f"{what} is {image.width:,} by {image.height:,} pixels"
        if image.width * image.height > MAX_PIXELS:
            raise Refusal(f"{size}, and {limit}", code="image_too_large")
        if min(image.size) < MIN_SIDE:
            raise Refusal(f"{size}, too small to show a room", code="image_invalid")
        upright = ImageOps.exif_transpose(image)
        return (upright.point(lambda value: value / 257) if upright.mode == "I;16" else upright).convert(
            "RGB"
        )
    except Image.DecompressionBombError:
        raise Refusal(f"{what} has too many pixels: {limit}", code="image_too_large") from None
    except UnidentifiedImageError:
        raise Refusal(f"{what} is not a JPEG, PNG or WebP image", code="image_invalid") from None
    except (OSError, SyntaxError, ValueError) as error:
        raise Refusal(f"{what} is corrupt or cut short: {error}", code="image_invalid") from None


def encode(image: Image.Image, file_format: str = "PNG") -> bytes:
    buffer = io.BytesIO()
    image.save(buffer, file_format, compress_level=3, quality=88)
    return buffer.getvalue()


def reduced(image: Image.Image, side: int) -> Image.Image:
    return ImageOps.contain(image, (side, side)) if max(image.size) > side else image


class Pictures:
    """A step's view of the job's pictures, by file name."""

    def __init__(self, flow: Flow, files: Files | None = None) -> None:
        self._flow, self._files = flow, files or {}
        self.added: dict[str, BlobRef] = {}

    def open(self, name: str) -> Image.Image:
        return decode(self._flow.read(self._files[name]), name)

    def add(self, name: str, image: Image.Image) -> str:
        self.added[name] = self._flow.save(encode(image), name)
        return name
