"""What the roles hand to each other."""

from design_bridge.documents.base import Document
from design_bridge.documents.layout import LayoutProblem, SceneGraph
from design_bridge.documents.pictures import AdjustPlan, RenderResult, StyleParams, Vision
from design_bridge.documents.requirement import Requirement
from design_bridge.documents.steering import Evaluation, TaskPlan

FILE_NAMES: dict[type[Document], str] = {
    Requirement: "requirement.json",
    Vision: "vision.json",
    TaskPlan: "task_plan.json",
    LayoutProblem: "layout_problem.json",
    SceneGraph: "scene_graph.json",
    StyleParams: "style_params.json",
    AdjustPlan: "adjust_plan.json",
    RenderResult: "render_result.json",
    Evaluation: "evaluation.json",
}
