"""Saving and publishing what is in the editor. Nobody's work is replaced without a page that says so."""

import json
import re
from contextlib import suppress
from typing import Literal

from fastapi import APIRouter, Response

from verbfleet.engine.compiler.bundled import bundled_recipes
from verbfleet.errors import NotFound, Refusal, VerbfleetError
from verbfleet.interfaces.api.problems import problem_of
from verbfleet.interfaces.console.draft import Draft
from verbfleet.interfaces.console.mending import GOAL, TITLE
from verbfleet.interfaces.console.pages.editor import applied, document_of, load_draft
from verbfleet.interfaces.console.visit import Posted, PostedWithFiles, SignedIn, Visit, text_of
from verbfleet.jobs.pipelines.apply import difference
from verbfleet.schemas.canonical import canonical
from verbfleet.schemas.published import NAME, NAME_RULE, PublishedRecipe, SavedDraft, bare_recipe

Action = Literal["save", "publish"]
UNTITLED = ("untitled", TITLE, GOAL)
"""What a new recipe starts with. The form leaves those empty."""

router = APIRouter(prefix="/saving/{pin}/{action}")


@router.post("/begin")
def begin(
    visit: SignedIn, form: PostedWithFiles, pin: str, action: Action, step: str | None = None
) -> Response:
    """The editor's buttons. A draft that this caller saved last is saved again with no question."""
    draft = applied(visit, form, pin, step)
    saved = _saved(visit, draft.saved_as)
    if action == "save" and saved and saved.saved_by == visit.service.actor:
        step = step if any(each.step_id == step for each in draft.recipe.steps) else None
        return visit.go("editor", _save(visit, draft, saved.name), step=step)
    return visit.go("saving", visit.service.put_noun(draft.to_json()), action)


@router.get("")
def naming_page(visit: SignedIn, pin: str, action: Action) -> Response:
    draft = load_draft(visit, pin)
    recipe = draft.recipe
    name = re.sub(r"[^A-Za-z0-9_.-]+", "-", recipe.recipe_id).strip("-_.")[:64]
    name = f"my-{name}" if name in bundled_recipes() else name
    name = (action == "save" and draft.saved_as) or name
    typed = {"name": name, "title": recipe.title, "goal": recipe.goal}
    return _show(
        visit, pin, action, draft, {key: "" if text in UNTITLED else text for key, text in typed.items()}
    )


@router.post("")
def keep(visit: SignedIn, form: Posted, pin: str, action: Action) -> Response:
    draft, typed = (
        load_draft(visit, pin),
        {key: text_of(form, key).strip() for key in ("name", "title", "goal")},
    )
    name = typed["name"]
    try:
        if not NAME.fullmatch(name):
            raise Refusal(f"a name has {NAME_RULE}")
        in_the_way = _saved(visit, name) if action == "save" else _live(visit, name)
        if in_the_way and in_the_way.pin != text_of(form, "replaces"):
            return _show(visit, pin, action, draft, typed, status=409)
        draft = Draft.parse(_named(draft, typed).to_json(), "the recipe")
        if action == "save":
            return visit.go("editor", _save(visit, draft, name))
        visit.service.pipelines.library.publish(document_of(visit, draft))
        return visit.go("published", name, draft=visit.service.put_noun(draft.to_json()))
    except VerbfleetError as error:
        problem = problem_of(error)
        return _show(visit, pin, action, draft, typed, status=problem.status, refusal=problem.detail)


def _show(
    visit: Visit,
    pin: str,
    action: Action,
    draft: Draft,
    typed: dict[str, str],
    status: int = 200,
    refusal: str = "",
) -> Response:
    name = typed["name"]
    live = _live(visit, name) if action == "publish" else None
    new = json.loads(canonical(_named(draft, typed).recipe.to_json()))
    return visit.page(
        "saving.html",
        status=status,
        pin=pin,
        action=action,
        typed=typed,
        refusal=refusal,
        live=live,
        saved=_saved(visit, name) if action == "save" else None,
        changes=live and difference(bare_recipe(live.document), new),
        schedules=visit.service.pipelines.library.schedules_by_recipe(live_only=True).get(name, ()),
    )


def _named(draft: Draft, typed: dict[str, str]) -> Draft:
    title = typed["title"] or typed["name"]
    about = {"recipe_id": typed["name"], "title": title, "goal": typed["goal"] or title}
    return draft.model_copy(update={"recipe": draft.recipe.model_copy(update=about)})


def _save(visit: Visit, draft: Draft, name: str) -> str:
    document = draft.model_copy(update={"saved_as": name}).to_json()
    return visit.service.pipelines.library.save_draft({"name": name, "document": document}).pin


def _saved(visit: Visit, name: str | None) -> SavedDraft | None:
    drafts = visit.service.pipelines.library.drafts() if name else []
    return next((draft for draft in drafts if draft.name == name), None)


def _live(visit: Visit, name: str) -> PublishedRecipe | None:
    with suppress(NotFound):
        return visit.service.pipelines.library.recipe(name)
    return None
