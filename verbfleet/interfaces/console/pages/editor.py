"""The recipe editor. Each change leads to a new address, so going back undoes it."""

import json
from itertools import groupby
from pathlib import Path

from fastapi import APIRouter, Response
from starlette.datastructures import FormData, UploadFile

from verbfleet.engine.compiler.linking import link
from verbfleet.errors import NotFound, VerbfleetError
from verbfleet.interfaces.api.problems import problem_of
from verbfleet.interfaces.api.replies import download
from verbfleet.interfaces.client.client import format_of
from verbfleet.interfaces.console.draft import Catalog, Draft, Given
from verbfleet.interfaces.console.editing import Editing
from verbfleet.interfaces.console.graph import Card, Graph
from verbfleet.interfaces.console.rendering import pretty
from verbfleet.interfaces.console.visit import PostedWithFiles, SignedIn, Visit, text_of
from verbfleet.interfaces.exports.wording import counted
from verbfleet.schemas.base import clip
from verbfleet.schemas.canonical import canonical, pin_of
from verbfleet.schemas.contract import Contract
from verbfleet.schemas.job import Job

CHECK_SECONDS = 20
CATEGORY_ORDER = (
    "ingest",
    "text",
    "clean",
    "date",
    "validate",
    "filter",
    "feature",
    "join",
    "agg",
    "shape",
    "model",
    "eval",
    "format",
)
"""Roughly as data flows. Any other category follows them."""

router = APIRouter(prefix="/editor/{pin}")


@router.get("")
def editor_page(visit: SignedIn, pin: str, step: str | None = None, job: str | None = None) -> Response:
    tried = visit.service.job(job) if job else None
    return _show(visit, pin, Editing(_load(visit, pin), visit.catalog, step, tried), tried=tried)


@router.post("")
def change(visit: SignedIn, form: PostedWithFiles, pin: str, step: str | None = None) -> Response:
    """Whichever button was pressed, what was typed and chosen is applied first."""
    editing = Editing(_load(visit, pin), visit.catalog, step)
    try:
        _take_inputs(visit, editing.draft, editing.catalog, form)
        selected = editing.apply(form)
        if editing.panel.has_faults:
            return _show(visit, _save(visit, editing.draft), editing, status=422)
        return _act(visit, editing.draft, editing.catalog, selected, text_of(form, "do"), step)
    except VerbfleetError as error:
        problem, unsaved = problem_of(error), Editing(_load(visit, pin), editing.catalog, step)
        unsaved.panel.read(form)
        return _show(visit, pin, unsaved, status=problem.status, refusal=problem.detail)


def _take_inputs(visit: Visit, draft: Draft, catalog: Catalog, form: FormData) -> None:
    draft.personal_data = "personal_data" in form
    for name, port in draft.entries(catalog).items():
        upload = form.get(f"input:{name}")
        if isinstance(upload, UploadFile) and upload.filename:
            pin = visit.service.upload(upload.file, dataset=port.port_type in ("dataset", "file"))
            value = {"$blob": pin, "format": format_of(Path(upload.filename))}
            draft.inputs[name] = Given(value=value, label=clip(upload.filename, 120))


def _act(
    visit: Visit, draft: Draft, catalog: Catalog, selected: str | None, button: str, former_id: str | None
) -> Response:
    action, _, subject = button.partition(":")
    service, tried = visit.service, None
    request = {"recipe": draft.recipe.to_json(), "inputs": draft.run_inputs(catalog)}
    if action == "download":
        text = pretty(request["recipe"]) + "\n"
        return download(iter([text.encode()]), f"{draft.recipe.recipe_id}.json", "application/json")
    if action == "run":
        return visit.go("jobs", service.submit("run-recipe", request).id)
    if action == "compare":
        sides = {"baseline": draft.original, "variant": request["recipe"], "inputs": request["inputs"]}
        return visit.go("jobs", service.submit("compare-runs", sides).id)
    if action == "check":
        tried = service.wait(
            service.submit("compile-recipe", request | {"emit_python": False}).id, CHECK_SECONDS
        )
        faults = tried.error.diagnostics if tried.error else []
        selected = next((fault["step_id"] for fault in faults if "step_id" in fault), selected)
    elif action == "add":
        if subject not in catalog:
            raise NotFound(f"the catalog has no node {clip(subject, 130)!r}")
        selected = draft.add(catalog[subject], selected, catalog)
    elif action == "remove" and selected:
        draft.remove(draft.step(selected), catalog)
        selected = None
    elif action == "select" and subject != former_id:
        selected = subject
    return visit.go("editor", _save(visit, draft), step=selected, job=tried and tried.id)


def _show(
    visit: Visit,
    pin: str,
    editing: Editing,
    *,
    status: int = 200,
    tried: Job | None = None,
    refusal: str | None = None,
) -> Response:
    draft, selected = editing.draft, editing.step.step_id if editing.step else None
    entries = draft.entries(editing.catalog)
    missing = [name for name, port in entries.items() if port.required and name not in draft.inputs]
    linked, cards = link(draft.recipe, editing.catalog), []
    for step in draft.recipe.steps:
        faults = editing.fault_counts[step.step_id]
        href = visit.url("editor", pin, step=step.step_id, job=tried and tried.id)
        lacks = (
            name.startswith(f"{step.step_id}.") or f"{step.step_id}.{name}" in linked.recipe.external_inputs
            for name in missing
        )
        needs = "needs a file" if any(lacks) else ""
        marks = ("failed", counted(faults, "fault")) if faults else ("", "")
        cards.append(Card(step.step_id, step.node_id, *marks, needs, href))
    usable = sorted((c for c in editing.catalog.values() if not c.quarantined), key=_place_in_catalog)
    return visit.page(
        "editor.html",
        status=status,
        pin=pin,
        editing=editing,
        unplaced=editing.place_faults(),
        graph=Graph(cards, linked.recipe.edges, selected),
        categories=[(name, list(nodes)) for name, nodes in groupby(usable, lambda node: node.category)],
        entries=entries,
        missing=missing,
        is_changed=draft.original not in (None, pin_of(canonical(draft.recipe.to_json()))),
        tried=tried,
        refusal=refusal,
    )


def _place_in_catalog(node: Contract) -> tuple[int, str]:
    known = node.category in CATEGORY_ORDER
    return CATEGORY_ORDER.index(node.category) if known else len(CATEGORY_ORDER), node.node_id


def _load(visit: Visit, pin: str) -> Draft:
    return Draft.parse(json.loads(visit.service.noun(pin)), "the draft at this address")


def _save(visit: Visit, draft: Draft) -> str:
    """A change that takes the recipe past one of its limits is refused here, while it can be undone."""
    return visit.service.put_noun(Draft.parse(draft.to_json(), "the changed recipe").to_json())
