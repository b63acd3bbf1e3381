"""`layout_problem.json` and `scene_graph.json`. Neither holds anything of the style."""

from typing import Literal, Self

from pydantic import model_validator

from design_bridge.documents.base import Document, Footprint, Length, Point, Rotation, Volume, Wall
from design_bridge.documents.requirement import FunctionalZone

Origin = Literal["kept", "requested", "suggested"]
RelationType = Literal["at", "beside", "in_front_of", "around", "faces"]


class WallOpening(Document):
    id: str
    wall: Wall
    offset: Length
    width: Length
    height: Length
    sill: float = 0


class Obstacle(Document):
    id: str
    type: str
    position: Point
    size: Volume


class Room(Document):
    type: str
    size: Volume
    doors: list[WallOpening]
    windows: list[WallOpening]
    obstacles: list[Obstacle] = []


class Pose(Document):
    position: Point
    rotation: Rotation


class Piece(Document):
    id: str
    type: str
    size: Footprint
    height: Length
    origin: Origin


class Placement(Pose, Piece):
    """`position` is the centre, and `size` is before rotation."""


class Relation(Document):
    """`obj1` is at, beside, in front of or around `obj2`, or faces it."""

    type: RelationType
    obj1: str
    obj2: str


class LayoutProblem(Document):
    room: Room
    pieces: list[Piece]
    relations: list[Relation]
    existing: dict[str, Pose] = {}
    may_move: bool = True
    zones: list[FunctionalZone] = []
    decor: list[str] = []
    emphasis: list[str] = []
    differ_from: dict[str, Pose] = {}
    seed: int = 0

    @model_validator(mode="after")
    def _ids_agree(self) -> Self:
        _check_ids([piece.id for piece in self.pieces], self.relations)
        return self


class SceneGraph(Document):
    room: Room
    furniture_placements: list[Placement]
    spatial_relations: list[Relation] = []
    decor: list[str] = []
    layout_prompt: str
    layout_constraints_met: dict[str, bool]

    @model_validator(mode="after")
    def _ids_agree(self) -> Self:
        _check_ids([piece.id for piece in self.furniture_placements], self.spatial_relations)
        return self


def _check_ids(ids: list[str], relations: list[Relation]) -> None:
    if len(set(ids)) < len(ids):
        raise ValueError("two pieces have the same id")
    if unknown := {end for each in relations for end in (each.obj1, each.obj2)} - set(ids):
        raise ValueError(f"a relation names {min(unknown)!r}, which is not among the pieces")
