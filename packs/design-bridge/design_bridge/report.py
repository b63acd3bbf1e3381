"""The job's product: the best round's documents, every picture, and a page of the rounds."""

import base64

import jinja2

from design_bridge.catalog import spoken
from design_bridge.documents import FILE_NAMES
from design_bridge.documents.base import Files
from design_bridge.documents.pictures import Vision
from design_bridge.documents.requirement import Requirement
from design_bridge.documents.verb import Design, RoundSummary
from design_bridge.images import Pictures, encode, reduced
from design_bridge.rounds import Round, best_of
from verbfleet import BlobRef, Flow


def report(
    flow: Flow, wish: str | None, requirement: Requirement, vision: Vision, rounds: list[Round], files: Files
) -> Design:
    best, pictures = best_of(rounds), Pictures(flow, files)

    def embedded(name: str) -> str:
        """So that the page is whole when it is sent on by itself."""
        return (
            "data:image/jpeg;base64,"
            + base64.b64encode(encode(reduced(pictures.open(name), 1200), "JPEG")).decode()
        )

    def renamed(name: str, new_name: str) -> BlobRef:
        return files[name].model_copy(update={"name": new_name})

    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("design_bridge", "."), autoescape=True, undefined=jinja2.StrictUndefined
    )
    templates.filters |= {"embedded": embedded, "spoken": spoken}
    page = templates.get_template("rounds.html").render(
        wish=wish, requirement=requirement, vision=vision, rounds=rounds, best=best
    )
    documents = [
        flow.save(f"{each.model_dump_json(indent=2)}\n".encode(), FILE_NAMES[type(each)], "json")
        for each in (requirement, vision, *best.documents)
    ]
    plan = best.render.floor_plan_path
    return Design(
        perspective=renamed(best.render.generated_image_path, "perspective.png"),
        floor_plan=renamed(plan, "floor_plan.png") if plan else None,
        page=flow.save(page.encode(), "index.html"),
        generation_mode=best.plan.generation_mode,
        best_round=best.plan.round,
        weighted_score=best.evaluation.weighted_score,
        rounds=[
            RoundSummary(
                round=each.plan.round,
                assigned_agents=each.plan.assigned_agents,
                scores=each.evaluation.scores,
                weighted_score=each.evaluation.weighted_score,
                feedback=each.evaluation.feedback,
            )
            for each in rounds
        ],
        files=[*files.values(), *documents],
    )
