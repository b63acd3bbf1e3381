"""A run as it was: with the versions of its nodes then, and with its recipe even if it recorded no step."""

import json
from contextlib import suppress
from dataclasses import dataclass

from verbfleet.engine.compiler.graph import ancestors, step_parents
from verbfleet.engine.compiler.linking import link, queries_in
from verbfleet.errors import Refusal
from verbfleet.interfaces.console.visit import Visit
from verbfleet.interfaces.exports.run import RunRecord
from verbfleet.schemas.base import clip
from verbfleet.schemas.canonical import JsonObject
from verbfleet.schemas.job import Job
from verbfleet.store.database.adoptions import Adoptions
from verbfleet.verbs.common.arguments import GivenRecipe, read_inputs, read_recipe
from verbfleet.workflow.storage import JobStorage


@dataclass(frozen=True)
class PastRun:
    visit: Visit
    record: RunRecord
    catalog_seq: int
    """The change to the scope's catalog as of which it was compiled."""

    @classmethod
    def of(cls, visit: Visit, job: Job) -> "PastRun | None":
        """None while it has no steps to show."""
        if job.verb != "run-recipe" or not ("recipe_ref" in job.details or job.retryable):
            return None
        adoptions = Adoptions(visit.fleet.store.database)
        seq = adoptions.seq_of_run(job)
        nodes = visit.catalog.including(adoptions.as_of(job.scope, seq)).with_parser(
            visit.service.parse_queries
        )
        if "recipe_ref" in job.details:
            return cls(visit, RunRecord(job, visit.service, nodes), seq)
        with suppress(Refusal):  # A job that was cancelled in the queue may have any request.
            recipe = _given_recipe(visit, job).recipe
            queries = link(recipe, nodes).queries
            tables = {step: queries[sql] for step, sql in queries_in(recipe, nodes).items() if sql in queries}
            job = job.model_copy(update={"details": {"tables": tables}})
            return cls(visit, RunRecord(job, visit.service, nodes, recipe), seq)
        return None

    @property
    def at_fault(self) -> set[str]:
        job = self.record.job
        faults = job.error.diagnostics if job.error else []
        named = {fault.get("step_id") or fault.get("last_seen_at") for fault in faults}
        return {
            name
            for name, step in self.record.steps.items()
            if name in named or step.report.status == "failed"
        }

    def steps_up_to(self, step_id: str) -> set[str]:
        return {step_id, *ancestors(step_parents(self.record.recipe), step_id)}

    def request_up_to(self, step_id: str) -> JsonObject:
        recipe, kept = self.record.written, self.steps_up_to(step_id)
        shorter = {
            "outputs": None,
            "title": f"{clip(recipe.title, 120)}, up to {step_id}",
            "steps": [step for step in recipe.steps if step.step_id in kept],
            "edges": [edge for edge in recipe.edges if edge.dst_step in kept],
            "external_inputs": [name for name in recipe.external_inputs if name.partition(".")[0] in kept],
        }
        names = {
            name.lower()
            for step in map(self.record.steps.__getitem__, kept)
            for port, source in step.sources.items()
            if source is None
            for name in (f"{step.id}.{port}", port, *[step.id] * (step.input(port).port_type == "file"))
        }
        inputs = self._inputs()
        values = {name: value for name, value in inputs["inputs"].items() if name.lower() in names}
        return {"recipe": recipe.model_copy(update=shorter).to_json(), "inputs": inputs | {"inputs": values}}

    def _inputs(self) -> JsonObject:
        visit, job = self.visit, self.record.job
        if pin := (job.result or job.details).get("inputs_ref"):
            return dict(json.loads(visit.service.noun(pin)))
        given = visit.service.request(job.id).get("inputs")
        return read_inputs(given, _given_recipe(visit, job), _storage(visit))[0].model_dump(
            exclude_defaults=True
        )


def _given_recipe(visit: Visit, job: Job) -> GivenRecipe:
    request = visit.service.request(job.id)
    given = read_recipe(job.as_resolved(request.get("recipe", {})), _storage(visit))
    return given.with_overrides(request.get("overrides") or {})


def _storage(visit: Visit) -> JobStorage:
    fleet = visit.fleet
    return JobStorage(visit.service.scope, fleet.store, fleet.blobs, fleet.settings, fleet.verbs.recipes)
