"""compose-recipe: from a goal to a recipe that compiles and fits the example inputs."""

import re
from difflib import get_close_matches
from functools import cached_property
from typing import Any

from verbfleet.engine.compiler.entries import INVALID, bind_entries, ports_named
from verbfleet.engine.compiler.plan import Plan, compile_recipe
from verbfleet.errors import Refusal
from verbfleet.schemas.base import clip
from verbfleet.schemas.canonical import JsonObject, canonical, pin_of
from verbfleet.schemas.composition import ComposeRequest, Lack, RecipeCandidate
from verbfleet.schemas.job import FollowUp, JobWarning
from verbfleet.schemas.proposal import NODE_ID
from verbfleet.schemas.recipe import STEP_ID, Recipe
from verbfleet.verbs.authoring import examples
from verbfleet.verbs.authoring.briefs import Brief, recipe_brief
from verbfleet.verbs.authoring.drafting import Drafting, Flawed, Rounds, diagnostics_of, read_brief
from verbfleet.verbs.common.arguments import keep_inputs, read_recipe
from verbfleet.verbs.common.trial import Trial, try_on_head
from verbfleet.workflow.context import Context
from verbfleet.workflow.durable import durable
from verbfleet.workflow.endings import conclude
from verbfleet.workflow.flow import Flow
from verbfleet.workflow.references import read_inputs_document
from verbfleet.workflow.verb import Done, Verb

MENDABLE = ("step_failed", INVALID)
TYPO_SIMILARITY = 0.85
PORT_NAME = r"[a-z][a-z0-9_]{0,63}"


def compose_recipe(flow: Flow, request: ComposeRequest, context: Context) -> Done:
    return Drafting(flow, Composition(request, context), request.max_compiles, context).run(request.draft)


class Composition:
    def __init__(self, request: ComposeRequest, context: Context) -> None:
        self._context = context
        self._goal = read_brief(request.goal, "goal", context)
        given = context.storage.resolve(request.example_inputs, "example_inputs")
        self._examples = None if given is None else read_inputs_document(context.storage, given)

    def brief(self) -> Brief:
        return recipe_brief({"goal": self._goal, **self._described}, self._context.catalog)

    @cached_property
    def _described(self) -> JsonObject:
        if self._examples is None:
            return {}
        context, resources = self._context, self._context.resources
        with resources.sandbox.child(context.pulse) as child:
            found = examples.describe(
                self._examples,
                child,
                lambda pin: resources.blobs.get(context.scope, pin),
                resources.settings.max_input_bytes,
            )
        return {"example_inputs": found}

    def judge(self, draft: Any, rounds: Rounds) -> Done | Flawed:
        recipe, missing, rounds.last_draft = None, list[str](), None
        try:
            document, missing = self._unwrap(draft)
            # Whatever else came with the recipe, such as sample inputs, is not for the model's eyes.
            rounds.last_draft = {key: document[key] for key in Recipe.model_fields if key in document}
            recipe = Recipe.read(document)
            plan = compile_recipe(recipe, self._context.catalog)
        except Refusal as fault:
            candidate = self._candidate(recipe, rounds, None, fault)
            if missing:
                return self._lacking(missing, candidate)
            return Flawed(fault, self._given_up(recipe, candidate, fault), diagnostics_of(fault))
        if missing:
            return self._lacking(missing, self._candidate(recipe, rounds, plan, None))
        return self._try(plan, rounds)

    def _unwrap(self, draft: Any) -> tuple[JsonObject, list[str]]:
        """The recipe, with the labels that it left out taken from the goal; and what it says is missing."""
        if isinstance(draft, str):
            return read_recipe(draft, self._context.storage, "draft").recipe.to_json(), []
        if not isinstance(draft, dict):
            raise Refusal("the draft must be a JSON object", code="recipe_invalid")
        lack = Lack.parse({"nodes_missing": draft.get("nodes_missing") or []}, "the draft")
        document = draft["recipe"] if isinstance(draft.get("recipe"), dict) else draft
        labels = {"recipe_id": "composed", "title": clip(self._goal, 200), "goal": clip(self._goal, 1200)}
        recipe = {key: value for key, value in document.items() if key not in ("nodes_missing", "recipe")}
        return labels | recipe, lack.nodes_missing

    def _try(self, plan: Plan, rounds: Rounds) -> Done | Flawed:
        if self._examples is None:
            untried = JobWarning(code="unchecked", message="with no example_inputs, no column was checked")
            return self._ready(plan, rounds, {}, warnings=[*plan.warnings, untried])
        try:
            entries = bind_entries(plan, _by_port(plan, self._examples.inputs))
        except Refusal as fault:
            return self._misfit(plan, rounds, fault, diagnostics_of(fault))
        trial = try_on_head(plan, entries, self._context)
        if trial.fault is None:
            inputs = {"inputs": keep_inputs(self._examples, entries, self._context.storage)}
            return self._ready(plan, rounds, inputs, warnings=trial.warnings, steps=trial.run.steps)
        if trial.fault.code not in MENDABLE:
            raise trial.fault
        return self._misfit(plan, rounds, trial.fault, self._for_model(trial, diagnostics_of(trial.fault)))

    def _for_model(self, trial: Trial, faults: list[JsonObject]) -> list[JsonObject]:
        assert self._examples is not None
        if self._examples.synthetic and not self._examples.contains_personal_data:
            return faults
        run, brief = trial.run, self.brief()
        shapes = {name: entry["shape"] for name, entry in run.inputs.get("entries", {}).items()}
        for step_id, found in run.found.items():
            shapes |= {f"{step_id}.{port}": shape for port, shape in found["shapes"].items()}
        seen = [brief.task, brief.signatures, run.plan.recipe.to_json()]
        return [examples.without_values(fault, run.plan, shapes, seen) for fault in faults]

    def _ready(self, plan: Plan, rounds: Rounds, inputs: JsonObject, **findings: Any) -> Done:
        recipe_ref = self._context.storage.keep(plan.recipe.to_json())
        reason = "Run it on the example inputs, or on others." if inputs else "Add inputs, and run it."
        return conclude(
            VERB,
            self._candidate(plan.recipe, rounds, plan, None),
            self._checks(plan.recipe, plan),
            details={"recipe_ref": recipe_ref, "entry_inputs": [port.label for port in plan.entries]},
            next=[FollowUp(verb="run-recipe", request={"recipe": recipe_ref, **inputs}, reason=reason)],
            **findings,
        )

    def _misfit(self, plan: Plan, rounds: Rounds, fault: Refusal, for_model: list[JsonObject]) -> Flawed:
        candidate = self._candidate(plan.recipe, rounds, plan, fault)
        return Flawed(
            fault, conclude(VERB, candidate, self._checks(plan.recipe, plan), error=fault), for_model
        )

    def _given_up(self, recipe: Recipe | None, candidate: JsonObject | None, fault: Refusal) -> Done:
        """If the last draft lacks only nodes, and their ids are no slips, it names what is missing."""
        if recipe is None:
            return conclude(VERB, None, {}, error=fault)
        catalog = self._context.catalog
        unknown = list(dict.fromkeys(step.node_id for step in recipe.steps if step.node_id not in catalog))
        slips = any(get_close_matches(node_id, catalog, cutoff=TYPO_SIMILARITY) for node_id in unknown)
        if not slips and all(found["code"] == "node_not_found" for found in fault.diagnostics):
            return self._lacking(unknown[:10], candidate)
        return conclude(VERB, candidate, self._checks(recipe, None), error=fault)

    def _lacking(self, missing: list[str], candidate: JsonObject | None) -> Done:
        candidate = candidate and {**candidate, "nodes_missing": missing}
        pinned = {"recipe_candidate": pin_of(canonical(candidate))} if candidate else {}
        follow_ups = [
            FollowUp(
                verb="propose-node",
                request={"need": f"{capability}\n\nFor the goal: {clip(self._goal, 2000)}", **pinned},
                reason=f"No node offers this: {capability}",
            )
            for capability in missing
        ]
        return conclude(
            VERB, candidate, {}, no_change=True, details={"nodes_missing": missing}, next=follow_ups
        )

    def _checks(self, recipe: Recipe, plan: Plan | None) -> dict[str, bool]:
        known = all(step.node_id in self._context.catalog for step in recipe.steps)
        return {"catalog-only": known, "compiles": plan is not None}

    def _candidate(
        self, recipe: Recipe | None, rounds: Rounds, plan: Plan | None, fault: Refusal | None
    ) -> JsonObject | None:
        if recipe is None or not _fits_template(recipe):
            return None
        return {
            "goal_summary": clip(self._goal, 600),
            "recipe": recipe.to_json(),
            "tool_code": self._context.tool_code,
            "compile": {
                "valid": plan is not None,
                "attempts": rounds.attempts,
                "plan_sha256": plan and plan.sha256,
                "error_code": fault and fault.code,
                "error_detail": fault and clip(fault.message, 1000),
                "diagnostics": diagnostics_of(fault) if fault else [],
            },
            "nodes_missing": [],
        }


def _fits_template(recipe: Recipe) -> bool:
    """The compiler takes any name, so as to suggest the right one. A product holds only well-formed ones."""
    names = [(NODE_ID, step.node_id) for step in recipe.steps]
    for edge in recipe.edges:
        names += [(STEP_ID, edge.src_step), (STEP_ID, edge.dst_step)]
        names += [(PORT_NAME, edge.src_port), (PORT_NAME, edge.dst_port)]
    return bool(names) and all(re.fullmatch(pattern, name) for pattern, name in names)


def _by_port(plan: Plan, given: JsonObject) -> JsonObject:
    """Examples are named before the recipe exists. So one may also name a step, or be the only one left."""
    renamed = {}
    for key in given:
        of_step = [port for port in plan.entries if port.step_id == key]
        renamed[key] = of_step[0].name if len(of_step) == 1 and len(ports_named(plan, key)) != 1 else key
    strays = [key for key, name in renamed.items() if not ports_named(plan, name)]
    taken = {port for name in renamed.values() for port in ports_named(plan, name)}
    unfed = [port for port in plan.entries if port.required and port not in taken]
    if len(strays) == len(unfed) == 1:
        renamed[strays[0]] = unfed[0].name
    if len(set(renamed.values())) < len(given):
        return given
    return {renamed[key]: value for key, value in given.items()}


VERB: Verb[ComposeRequest] = Verb(
    name="compose-recipe",
    summary="Turn a goal into a recipe: each draft is compiled, tried on examples and sent back for repair.",
    request=ComposeRequest,
    product=RecipeCandidate,
    ready_outcome="recipe_ready",
    max_elapsed_seconds=1800,
    checks={
        "candidate-matches-template": "The candidate fits its template.",
        "catalog-only": "Every step names a node of the catalog.",
        "compiles": "The compiler accepts the recipe.",
        "fits-goal": "The outputs answer the goal. The fleet cannot judge this.",
    },
    perform=durable(compose_recipe),
)
