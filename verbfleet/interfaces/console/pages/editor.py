"""The recipe editor. Each change leads to a new address, so going back undoes it."""

import json
from pathlib import Path
from typing import Annotated, Any

from fastapi import APIRouter, Query, Response
from starlette.datastructures import FormData, UploadFile

from verbfleet.engine.compiler.graph import ancestors, step_parents
from verbfleet.errors import NotFound, Refusal, VerbfleetError
from verbfleet.interfaces.api.problems import problem_of
from verbfleet.interfaces.api.replies import download
from verbfleet.interfaces.client.client import format_of
from verbfleet.interfaces.client.node_search import search_nodes
from verbfleet.interfaces.console.draft import Draft, Given
from verbfleet.interfaces.console.editing import Editing
from verbfleet.interfaces.console.editor_view import show_editor
from verbfleet.interfaces.console.mending import without_loose_ends
from verbfleet.interfaces.console.rendering import pretty
from verbfleet.interfaces.console.tables import start_reading, table_name
from verbfleet.interfaces.console.trials import CHECK_VERB, remember, start_preview
from verbfleet.interfaces.console.visit import Posted, PostedWithFiles, SignedIn, Visit, text_of
from verbfleet.schemas.base import clip
from verbfleet.schemas.canonical import JsonObject
from verbfleet.schemas.recipe import SQL_NODE

PATIENCE_SECONDS = 5
"""How long a press waits for its job. After that the page is shown, and follows the job by itself."""
MOST_ROWS_PREVIEWED_UNASKED = 1_000_000

router = APIRouter()


@router.get("/editor/{pin}")
def editor_page(visit: SignedIn, pin: str, step: str | None = None) -> Response:
    return show_editor(visit, pin, Editing(visit, load_draft(visit, pin), step))


@router.get("/catalog")
def search(visit: SignedIn, words: Annotated[str, Query(max_length=200)] = "") -> list[str]:
    """The ids of the nodes that match, the best first."""
    return [node.node_id for node in search_nodes(words, visit.catalog.values()) if not node.quarantined]


@router.post("/editor/{pin}/query")
def check_query(visit: SignedIn, form: Posted, pin: str, step: str) -> JsonObject:
    """What is wrong with a query that is still being typed. Nothing is stored."""
    draft = load_draft(visit, pin)
    draft.step(step).params["sql"] = text_of(form, "sql")
    return Editing(visit, draft, step).query_fault or {}


@router.post("/editor/{pin}")
def change(visit: SignedIn, form: PostedWithFiles, pin: str, step: str | None = None) -> Response:
    """Whichever button was pressed, what was typed and chosen is applied first. A file is always kept."""
    draft = load_draft(visit, pin)
    try:
        new_table = _take_inputs(visit, draft, form)
        pin, editing = _save(visit, draft), Editing(visit, draft, step)
        was_previewed = bool(step and (editing.findings.outputs(step) or editing.findings.faults_of(step)))
        selected = editing.apply(form)
        if editing.panel.has_faults:
            return show_editor(visit, pin, editing, status=422)
        draft.notes = []
        if new_table:
            selected, was_previewed = _query_of(visit, draft, selected, new_table)
        read_tables(visit, draft)
        button = text_of(form, "do")
        if not button and was_previewed:
            _preview_unasked(visit, draft, selected)
        return _act(visit, draft, selected, button, step, text_of(form, "place") == "between")
    except VerbfleetError as error:
        problem, unsaved = problem_of(error), Editing(visit, load_draft(visit, pin), step)
        unsaved.panel.read(form)
        return show_editor(visit, pin, unsaved, status=problem.status, refusal=problem.detail)


def applied(visit: Visit, form: FormData, pin: str, step: str | None) -> Draft:
    """The draft as the editor's form has it, for a button that posts elsewhere."""
    _take_inputs(visit, draft := load_draft(visit, pin), form)
    (editing := Editing(visit, draft, step)).apply(form)
    for field in editing.panel.fields.values():
        if field.faults:
            raise Refusal(f"go back and correct {field.label}: {field.faults[0]}")
    return draft


def read_tables(visit: Visit, draft: Draft) -> None:
    """Have the columns found of each table that has a file."""
    ports = draft.entries(visit.catalog)
    for name, given in draft.inputs.items():
        is_table = ports[name].port_type == "dataset" if name in ports else "." not in name
        is_stored = not isinstance(given.value, dict) or "$source" not in given.value
        if is_table and is_stored and given.read_by is None:
            visit.service.wait(start_reading(visit, draft, given).id, PATIENCE_SECONDS)


def _take_inputs(visit: Visit, draft: Draft, form: FormData) -> str | None:
    """Gives the name of the table that was added, if one was."""

    def given(upload: UploadFile, is_dataset: bool) -> Given:
        pin, name = visit.service.upload(upload.file, dataset=is_dataset), upload.filename or ""
        return Given(value={"$blob": pin, "format": format_of(Path(name))}, label=clip(name, 120))

    draft.personal_data = "personal_data" in form
    kinds = dict.fromkeys(draft.inputs, "dataset") | {
        name: port.port_type for name, port in draft.entries(visit.catalog).items()
    }
    for name, kind in kinds.items():
        if isinstance(upload := form.get(f"input:{name}"), UploadFile) and upload.filename:
            draft.inputs[name] = given(upload, kind in ("dataset", "file"))
    if isinstance(upload := form.get("table"), UploadFile) and upload.filename:
        draft.inputs[name := table_name(visit, draft, upload.filename)] = given(upload, True)
        return name
    return None


def _query_of(visit: Visit, draft: Draft, selected: str | None, table: str) -> tuple[str | None, bool]:
    """A new file gets a query, unless one is being written. Gives the step to show, and whether it is new."""
    step = draft.step(selected) if selected else None
    if table in draft.entries(visit.catalog) or (step and step.params.get("sql")):
        return selected, False
    if step is None or step.node_id != SQL_NODE:
        step = draft.step(draft.add(visit.catalog[SQL_NODE], None, visit.catalog))
    step.params["sql"] = f"select *\nfrom {table}"
    return step.step_id, True


def _act(
    visit: Visit, draft: Draft, selected: str | None, button: str, former_id: str | None, between: bool
) -> Response:
    action, _, subject = button.partition(":")
    service, catalog = visit.service, visit.catalog
    request = {"recipe": draft.recipe.to_json(), "inputs": draft.run_inputs(catalog)}
    if action == "download":
        text = pretty(document_of(visit, draft)) + "\n"
        return download(iter([text.encode()]), f"{draft.recipe.recipe_id}.json", "application/json")
    if action == "run":
        return visit.go("jobs", service.submit("run-recipe", request).id)
    if action == "compare":
        sides = {"baseline": draft.original, "variant": request["recipe"], "inputs": request["inputs"]}
        if draft.original_inputs not in (None, request["inputs"]):
            sides |= {"inputs": draft.original_inputs, "variant_inputs": request["inputs"]}
        return visit.go("jobs", service.submit("compare-runs", sides).id)
    if action == "check":
        remember(draft, catalog, job := service.submit(CHECK_VERB, request | {"emit_python": False}))
        service.wait(job.id, PATIENCE_SECONDS)
        selected = next(
            (f["step_id"] for f in Editing(visit, draft, None).faults if "step_id" in f), selected
        )
    elif action == "preview" and selected:
        selected = _preview(visit, draft, selected)
    elif action == "add":
        if subject not in catalog:
            raise NotFound(f"the catalog has no node {clip(subject, 130)!r}")
        selected = draft.add(catalog[subject], selected, catalog, between=between)
        if catalog[subject].category == "format":
            _preview_unasked(visit, draft, selected)
    elif action == "remove" and selected:
        draft.remove(draft.step(selected), catalog)
        selected = None
    elif action == "forget":
        draft.inputs.pop(subject, None)
    elif action == "prune":
        draft.recipe = without_loose_ends(draft.recipe, catalog)
    elif action == "select" and subject != former_id:
        selected = subject
    return visit.go("editor", _save(visit, draft), step=selected)


def _preview(visit: Visit, draft: Draft, step_id: str) -> str:
    """Gives the step to show: this one, or one above it that must be mended first."""
    editing = Editing(visit, draft, step_id)
    needed = {step_id, *ancestors(step_parents(editing.tables.linked.recipe), step_id)}
    for fault in editing.certain_faults:
        if fault.get("step_id") in needed:
            return str(fault["step_id"])
    visit.service.wait(start_preview(draft, visit.catalog, step_id, visit.service).id, PATIENCE_SECONDS)
    return step_id


def _preview_unasked(visit: Visit, draft: Draft, step_id: str | None) -> None:
    """Only where it is likely to be quick, and to show something new."""
    editing = Editing(visit, draft, step_id)
    if step_id is None or editing.missing or editing.faults or editing.findings.outputs(step_id):
        return
    sizes = [editing.tables.of_input(name).rows for name in editing.tables.readings]
    if all(rows is not None and rows <= MOST_ROWS_PREVIEWED_UNASKED for rows in sizes):
        _preview(visit, draft, step_id)


def document_of(visit: Visit, draft: Draft) -> JsonObject:
    """The recipe as a file has it: beside its samples, if it came with any that it still takes."""

    def written(value: Any) -> Any:
        if not isinstance(value, dict) or value.get("format") not in ("string", "value"):
            return value
        data = b"".join(visit.service.blob(value["$blob"]))
        return json.loads(data) if value["format"] == "value" else data.decode()

    values = draft.model_copy(update={"inputs": draft.samples}).run_inputs(visit.catalog)["inputs"]
    samples = {name: written(value) for name, value in values.items()}
    return {"recipe": draft.recipe.to_json(), "sample_inputs": samples} if samples else draft.recipe.to_json()


def load_draft(visit: Visit, pin: str) -> Draft:
    return Draft.parse(json.loads(visit.service.noun(pin)), "the draft at this address")


def _save(visit: Visit, draft: Draft) -> str:
    """A change that takes the recipe past one of its limits is refused here, while it can be undone."""
    return visit.service.put_noun(Draft.parse(draft.to_json(), "the changed recipe").to_json())
