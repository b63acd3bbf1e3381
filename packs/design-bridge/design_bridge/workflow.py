"""The loop: which role runs when. Each is a journaled step, and those that take time are cached."""

from collections.abc import Iterable
from typing import TypeVar

from design_bridge.catalog import listed, spoken
from design_bridge.documents.base import Document, Files, WithFiles
from design_bridge.documents.layout import LayoutProblem, SceneGraph
from design_bridge.documents.pictures import AdjustPlan, RenderResult, StyleParams, Vision
from design_bridge.documents.steering import AGENTS, TaskPlan
from design_bridge.documents.verb import Design, DesignRequest
from design_bridge.layout.room import room_of
from design_bridge.report import report
from design_bridge.roles import adjuster, analyzer, director, evaluator, planner, renderer, stylist, vision
from design_bridge.roles.adjuster import Source
from design_bridge.roles.questions import Clarifier, read_wish
from design_bridge.rounds import Round, best_of
from design_bridge.settings import chosen_models
from verbfleet import Flow

D = TypeVar("D", bound=Document)
Layout = tuple[LayoutProblem, SceneGraph]


def design(flow: Flow, request: DesignRequest) -> Design:
    job = _Job(flow, request)
    rounds = [job.round([])]
    while rounds[-1].evaluation.decision == "continue":
        rounds.append(job.round(rounds))
    job.warn_of(best_of(rounds))
    return flow.step(
        "report", report, flow, request.text_prompt, job.requirement, job.vision, rounds, job.files
    )


class _Job:
    def __init__(self, flow: Flow, request: DesignRequest) -> None:
        """Runs the two roles that come before the loop."""
        self.flow, self.request = flow, request
        self.models = flow.step("settings", chosen_models)
        uploads = flow.step(
            "uploads", analyzer.check_uploads, flow, request.initial_image, request.reference_images
        )
        self.files: Files = dict(uploads.files)
        draft = Clarifier(flow, request.requirement or read_wish(flow, request)).clarified()
        analysis = flow.step("analyzer", analyzer.analyze, draft, request, uploads)
        self.requirement, self._assumptions = analysis.requirement, analysis.assumptions
        self.vision = self._see(uploads.photo)

    def round(self, earlier: list[Round]) -> Round:
        flow, request, requirement = self.flow, self.request, self.requirement
        last = earlier[-1] if earlier else None
        flow.progress(len(earlier), request.max_rounds, f"Round {len(earlier) + 1}")
        plan = flow.step(
            "director",
            director.direct,
            requirement,
            self.vision,
            (last.plan, last.evaluation) if last else None,
        )

        # A picture needs a style and, unless it is the photo, a layout. So each is made once in any mode.
        layout = last.layout if last else None
        if "layout" in plan.assigned_agents or not (layout or self.vision.photo):
            layout = self._lay_out(plan, layout)
        if last and "style" not in plan.assigned_agents:
            style = last.style
        else:
            asked = requirement.style_preferences, plan.improve.get("style", []), self.models.diffusion.loras
            style = flow.step("stylist", stylist.design_style, *asked, cache=True)

        adjustment, prefix = None, f"round-{plan.round}"
        if plan.generation_mode == "inpaint":
            base = last.render if last else layout and self._draw("first", style, layout)
            adjustment, render = self._inpaint(plan, style, base)
        elif layout:
            render = self._draw(prefix, style, layout)
        else:
            render = self._restyle(prefix, style)

        scores = [each.evaluation.weighted_score for each in earlier]
        progress = evaluator.Progress(
            earlier_scores=scores, target=request.target_score, max_rounds=request.max_rounds
        )
        photo = self.files[self.vision.photo] if self.vision.photo else None
        picture = self.files[render.generated_image_path]
        evaluation = flow.step(
            "evaluator", evaluator.evaluate, flow, requirement, picture, photo, layout, progress
        )
        return Round(
            plan=plan, layout=layout, style=style, adjustment=adjustment, render=render, evaluation=evaluation
        )

    def warn_of(self, best: Round) -> None:
        """What the design does not do, or rests on without having been told."""
        wishes, mode = self.requirement.layout_constraints, best.plan.generation_mode
        if self._assumptions and best.layout:
            self.flow.warn(
                "room_assumed", f"the requirement is silent, so the room has {listed(self._assumptions)}"
            )
        if self.vision.photo and self.vision.segmentation_meta.source == vision.COLOURS and not best.layout:
            message = (
                "no segmentation model ran, so the photo was split by colour, not into walls and furniture"
            )
            self.flow.warn("no_vision_model", message)
        if best.adjustment and best.adjustment.not_found:
            message = f"{listed(best.adjustment.not_found)}, since it was not found in the picture"
            self.flow.warn("not_found", f"{message}; to protect a part, give an immutable region with a bbox")
        if "layout" not in AGENTS[mode] and not (best.layout and best.layout[0].may_move):
            painted = (
                {each.label for each in best.adjustment.inpaint_regions if each.action != "restyle"}
                if best.adjustment
                else set()
            )
            if left := [
                name for name in map(spoken, wishes.must_add + wishes.must_remove) if name not in painted
            ]:
                self.flow.warn(
                    "furniture_unchanged", f"the mode {mode} did not add or remove: {listed(left)}"
                )

    def _see(self, photo: str | None) -> Vision:
        flow, room = self.flow, room_of(self.requirement)
        if photo is None:
            return self._keep(
                flow.step("vision", vision.from_geometry, flow, room, self.request.width, cache=True)
            )
        given = flow, self._only([photo]), room, self.models.vision
        seen = self._keep(
            flow.step("vision", vision.from_photo, *given, queue=self.models.vision.queue, cache=True)
        )
        for note in flow.step("cross_check", analyzer.cross_check, self.requirement, seen):
            flow.warn("photo_differs", note)
        return seen

    def _lay_out(self, plan: TaskPlan, last: Layout | None) -> Layout:
        given = self.requirement, self.vision, plan, last[1] if last else None, self.request.seed
        problem = self.flow.step("layout_problem", planner.state_problem, *given)
        return problem, self.flow.step("planner", planner.plan_space, problem, cache=True)

    def _draw(self, prefix: str, style: StyleParams, layout: Layout) -> RenderResult:
        given = self.flow, self._order(prefix, style, []), layout[1]
        return self._keep(self.flow.step("renderer", renderer.draw, *given, queue=self._queue, cache=True))

    def _restyle(self, prefix: str, style: StyleParams) -> RenderResult:
        source = Source.of(self.vision, None)
        given = self.flow, self._order(prefix, style, source.names), source, self.requirement
        return self._keep(self.flow.step("renderer", renderer.restyle, *given, queue=self._queue, cache=True))

    def _inpaint(
        self, plan: TaskPlan, style: StyleParams, base: RenderResult | None
    ) -> tuple[AdjustPlan, RenderResult]:
        flow, source = self.flow, Source.of(self.vision, base)
        can_add = self.request.renderer == "diffusers" and self.vision.photo is not None
        asked = flow, self.requirement, plan, style, source, can_add, self._only(source.names)
        adjustment = self._keep(flow.step("adjuster", adjuster.adjust, *asked, cache=True))
        masks = [each.mask for each in adjustment.inpaint_regions] + [
            each.mask for each in adjustment.protected_regions
        ]
        order = self._order(f"round-{plan.round}", style, [*source.names, *masks])
        given = flow, order, source, adjustment, base.floor_plan_path if base else None
        return adjustment, self._keep(
            flow.step("renderer", renderer.inpaint, *given, queue=self._queue, cache=True)
        )

    @property
    def _queue(self) -> str | None:
        return self.models.diffusion.queue if self.request.renderer == "diffusers" else None

    def _order(self, prefix: str, style: StyleParams, names: list[str]) -> renderer.Order:
        return renderer.Order(
            prefix=prefix,
            style=style,
            width=self.request.width,
            seed=self.request.seed,
            diffusion=self.models.diffusion if self.request.renderer == "diffusers" else None,
            files=self._only([*names, *style.ip_adapter_images]),
        )

    def _only(self, names: Iterable[str]) -> Files:
        """A step is given no other pictures, since each would be part of its key in the cache."""
        return {name: self.files[name] for name in names}

    def _keep(self, made: WithFiles[D]) -> D:
        self.files |= made.files
        return made.document
