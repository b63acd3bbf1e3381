"""The request and the product of `design.run`."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from design_bridge.documents.base import Document, Share
from design_bridge.documents.requirement import RequirementDraft
from design_bridge.documents.steering import Agent, Mode, Scores
from verbfleet import BlobRef

Backend = Literal["preview", "diffusers"]


class DesignRequest(Document):
    text_prompt: Annotated[
        str | None, Field(max_length=4000, pattern=r"\S", description="The wish, in English or Chinese.")
    ] = None
    initial_image: Annotated[BlobRef | None, Field(description="A photo of the room.")] = None
    edit_scope: Annotated[
        Share | None, Field(description="How much may change, from 0 (a touch) to 1 (everything).")
    ] = None
    requirement: Annotated[RequirementDraft | None, Field(description="In place of a wish.")] = None
    reference_images: Annotated[
        list[BlobRef], Field(max_length=4, description="Pictures whose look to follow.")
    ] = []
    renderer: Annotated[Backend, Field(description="`diffusers` needs a worker with a GPU.")] = "preview"
    width: Annotated[int, Field(ge=96, le=2400, description="Of the perspective, in pixels.")] = 1200
    seed: Annotated[int, Field(ge=0, lt=2**30, description="Another seed gives another layout.")] = 0
    max_rounds: Annotated[int, Field(ge=1, le=8, description="The most rounds to run.")] = 3
    target_score: Annotated[Share, Field(description="A round that scores this ends the loop.")] = 0.9
    contains_personal_data: Annotated[bool, Field(description="Keeps every step out of the cache.")] = False

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if (self.text_prompt is None) == (self.requirement is None):
            raise ValueError("give either text_prompt or requirement")
        return self


class RoundSummary(Document):
    round: int
    assigned_agents: list[Agent]
    scores: Scores
    weighted_score: Share
    feedback: str


class Design(Document):
    perspective: BlobRef
    floor_plan: BlobRef | None
    page: BlobRef
    generation_mode: Mode
    best_round: int
    weighted_score: Share
    rounds: list[RoundSummary]
    files: Annotated[
        list[BlobRef], Field(description="Every round's pictures, and the best one's documents.")
    ]
