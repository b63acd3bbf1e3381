"""`task_plan.json` and `evaluation.json`: the two documents that steer the loop."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from design_bridge.documents.base import Document, Share

Agent = Literal["layout", "style", "adjuster"]
Mode = Literal["layout_and_style", "layout_only", "style_only", "inpaint"]

AGENTS: dict[Mode, list[Agent]] = {
    "layout_and_style": ["layout", "style"],
    "layout_only": ["layout"],
    "style_only": ["style"],
    "inpaint": ["adjuster"],
}


class TaskPlan(Document):
    round: Annotated[int, Field(ge=1)]
    assigned_agents: Annotated[list[Agent], Field(min_length=1)]
    generation_mode: Mode
    constraints_summary: dict[str, list[str]]
    priority_order: list[str] = []
    routing_decision: str
    improve: Annotated[
        dict[Agent, list[str]], Field(description="By role, the measures that it was asked to raise so far.")
    ] = {}

    @model_validator(mode="after")
    def _agents_fit_the_mode(self) -> Self:
        if not set(self.assigned_agents) <= set(AGENTS[self.generation_mode]):
            raise ValueError(f"{self.generation_mode} is the work of {AGENTS[self.generation_mode]} alone")
        return self


class Scores(Document):
    layout_rationality: Share
    style_consistency: Share
    novelty: Share


class Evaluation(Document):
    scores: Scores
    measures: Annotated[dict[str, dict[str, Share]], Field(description="By score, what it was made of.")]
    weighted_score: Share
    decision: Literal["continue", "stop"]
    feedback: str
    issues_found: list[str] = []
    suggestions: list[str] = []
