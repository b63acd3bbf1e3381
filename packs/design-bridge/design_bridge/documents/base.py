"""The values that several documents share. Lengths are in metres."""

from typing import Annotated, Generic, Literal, TypeVar

from pydantic import AfterValidator, BaseModel, ConfigDict, Field

from verbfleet import BlobRef


class Document(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)


def _ordered(box: tuple[int, int, int, int]) -> tuple[int, int, int, int]:
    if not (0 <= box[0] < box[2] and 0 <= box[1] < box[3]):
        raise ValueError("a bbox is [left, top, right, bottom] in pixels, from the top left corner")
    return box


Share = Annotated[float, Field(ge=0, le=1)]
Length = Annotated[float, Field(gt=0, le=20, description="In metres.")]
Term = Annotated[str, Field(min_length=1, max_length=80, pattern=r"\S")]
Colour = Annotated[str, Field(pattern=r"^#[0-9A-F]{6}$")]
PixelBox = Annotated[tuple[int, int, int, int], AfterValidator(_ordered)]
FileName = Annotated[str, Field(pattern=r"^[a-z0-9][a-z0-9_.-]*$", description="Of a file beside this one.")]
Wall = Literal["north_wall", "east_wall", "south_wall", "west_wall"]
Rotation = Annotated[
    Literal[0, 90, 180, 270], Field(description="Anticlockwise. At 0 the front faces south, at 90 east.")
]
Files = dict[str, BlobRef]


class Point(Document):
    """From the room's south-west corner: x along its width to the east, y along its depth to the north."""

    x: Annotated[float, Field(ge=0, le=20)]
    y: Annotated[float, Field(ge=0, le=20)]


class Footprint(Document):
    width: Length
    depth: Length


class Volume(Footprint):
    height: Length


D = TypeVar("D", bound=Document)


class WithFiles(Document, Generic[D]):
    """A document, and the stored pictures that it names."""

    document: D
    files: Files
