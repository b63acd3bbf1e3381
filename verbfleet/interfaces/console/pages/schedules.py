"""The list of schedules, one schedule with its ticks, and the form that adds or changes one."""

from typing import Literal

from fastapi import APIRouter, Response

from verbfleet.errors import VerbfleetError
from verbfleet.interfaces.api.problems import problem_of
from verbfleet.interfaces.console.pages.editor import load_draft
from verbfleet.interfaces.console.pages.library import latest_inputs
from verbfleet.interfaces.console.schedule_form import REPEATS, ScheduleForm
from verbfleet.interfaces.console.visit import Posted, PostedWithFiles, SignedIn, Visit, text_of
from verbfleet.jobs.pipelines.cron import zone_names
from verbfleet.schemas.canonical import JsonObject
from verbfleet.schemas.published import parse_reference
from verbfleet.schemas.schedules import Schedule

SHOWN_TICKS = 50

router = APIRouter()


@router.get("/schedules")
def schedules_page(visit: SignedIn) -> Response:
    pipelines = visit.service.pipelines
    return visit.page(
        "schedules.html",
        schedules=pipelines.schedules.all(),
        published=pipelines.library.recipes(),
        unserved=not visit.service.packs(),
    )


@router.get("/schedule-form")
def form_page(
    visit: SignedIn, recipe: str = "", draft: str | None = None, edit: str | None = None
) -> Response:
    """A new schedule starts with the inputs of the draft that was published, or else of the latest run."""
    pipelines = visit.service.pipelines
    if edit:
        published = [each.name for each in pipelines.library.recipes()]
        return _show_form(visit, ScheduleForm.of(pipelines.schedules.get(edit), published), edit)
    form = ScheduleForm(name=recipe, recipe=recipe)
    if recipe:
        form.take_inputs(_inputs_of(visit, draft) if draft else latest_inputs(visit, recipe))
    return _show_form(visit, form, None)


@router.post("/schedule-form")
def send_form(visit: SignedIn, posted: PostedWithFiles, edit: str | None = None) -> Response:
    form = ScheduleForm()
    try:
        form.read(visit, posted)
        added = visit.service.pipelines.schedules.add(form.schedule(), replace=edit == form.name)
    except VerbfleetError as error:
        problem = problem_of(error)
        return _show_form(visit, form, edit, problem.status, problem.detail)
    return visit.go("schedules", added.name)


@router.get("/schedules/{name}")
def schedule_page(visit: SignedIn, name: str, queued: int | None = None, left: int = 0) -> Response:
    return _show(visit, visit.service.pipelines.schedules.get(name), queued=queued, left=left)


@router.post("/schedules/{name}/{action}")
def act(
    visit: SignedIn, form: Posted, name: str, action: Literal["pause", "resume", "run", "backfill", "remove"]
) -> Response:
    schedules = visit.service.pipelines.schedules
    if action == "remove":
        schedules.remove(name)
        return visit.go("schedules")
    if action in ("pause", "resume"):
        return visit.go("schedules", (schedules.pause if action == "pause" else schedules.resume)(name).name)
    days = {key: text_of(form, key) or None for key in ("start", "end")}
    try:
        done = schedules.backfill(name, days | {"rerun": action == "run" or "rerun" in form})
    except VerbfleetError as error:
        problem = problem_of(error)
        return _show(visit, schedules.get(name), status=problem.status, refusal=problem.detail)
    return visit.go("schedules", name, queued=len(done.queued), left=done.left or None)


def _show(
    visit: Visit,
    schedule: Schedule,
    status: int = 200,
    refusal: str = "",
    queued: int | None = None,
    left: int = 0,
) -> Response:
    recipe = schedule.request.get("recipe")
    named = parse_reference(recipe) if isinstance(recipe, str) else None
    published = [each.name for each in visit.service.pipelines.library.recipes()]
    return visit.page(
        "schedule.html",
        status=status,
        schedule=schedule,
        ticks=visit.service.pipelines.schedules.ticks(schedule.name, SHOWN_TICKS),
        recipe=named[0] if named and named[0] in published else None,
        unserved=not visit.service.packs(),
        refusal=refusal,
        queued=queued,
        left=left,
    )


def _show_form(
    visit: Visit, form: ScheduleForm, edit: str | None, status: int = 200, refusal: str = ""
) -> Response:
    return visit.page(
        "schedule_form.html",
        status=status,
        form=form,
        edit=edit,
        refusal=refusal,
        ports=form.ports(visit),
        repeats={key: words for key, (words, _) in REPEATS.items()},
        zones=zone_names(),
        verbs=[verb.name for verb in visit.service.verbs()],
        connections=visit.service.connections(),
    )


def _inputs_of(visit: Visit, pin: str) -> JsonObject:
    """With the names of the files, for the form to show."""
    draft = load_draft(visit, pin)
    inputs = draft.run_inputs(visit.catalog)
    for port, value in inputs["inputs"].items():
        if isinstance(value, dict) and "$blob" in value and port in draft.inputs:
            value["name"] = draft.inputs[port].label
    return inputs
