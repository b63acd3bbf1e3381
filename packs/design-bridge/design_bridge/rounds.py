"""What one round of the loop made."""

from design_bridge.documents.base import Document
from design_bridge.documents.layout import LayoutProblem, SceneGraph
from design_bridge.documents.pictures import AdjustPlan, RenderResult, StyleParams
from design_bridge.documents.steering import Evaluation, TaskPlan


class Round(Document):
    """A role that had no turn keeps its document of the round before."""

    plan: TaskPlan
    layout: tuple[LayoutProblem, SceneGraph] | None
    style: StyleParams
    adjustment: AdjustPlan | None
    render: RenderResult
    evaluation: Evaluation

    @property
    def documents(self) -> list[Document]:
        made = [self.plan, *(self.layout or ()), self.style, self.adjustment, self.render, self.evaluation]
        return [document for document in made if document]


def best_of(rounds: list[Round]) -> Round:
    """The earliest, among equals."""
    return max(rounds, key=lambda each: each.evaluation.weighted_score)
