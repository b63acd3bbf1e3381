"""What jobs have found out about a draft: faults that only data shows, and previews.

A job speaks for a step as long as the step's signature is the one that it had when the job was sent.
"""

from contextlib import suppress
from functools import cached_property

from verbfleet.engine.compiler.diagnostics import REPAIRS
from verbfleet.engine.compiler.graph import ancestors, step_parents
from verbfleet.engine.compiler.linking import link
from verbfleet.errors import NotFound
from verbfleet.interfaces.client.outputs import Outputs
from verbfleet.interfaces.console.draft import Catalog, Draft, Trial
from verbfleet.jobs.service import JobService
from verbfleet.schemas.base import clip
from verbfleet.schemas.canonical import JsonObject
from verbfleet.schemas.job import PREVIEW_LABELS, Job, JobWarning

MOST_TRIALS = 16
CHECK_VERB = "compile-recipe"


def remember(draft: Draft, catalog: Catalog, job: Job, step_ids: set[str] | None = None) -> None:
    """Note that the job tries the draft as it stands, or these steps of it."""
    now = draft.signatures(catalog)
    tried = {signature: s for s, signature in now.items() if step_ids is None or s in step_ids}
    earlier = [trial for trial in draft.trials if trial.steps.keys() & {*now.values()}]
    draft.trials = [Trial(job_id=job.id, steps=tried), *earlier][:MOST_TRIALS]


def start_preview(draft: Draft, catalog: Catalog, step_id: str, service: JobService) -> Job:
    """Run the recipe as far as the step, on all rows. A later run then finds those steps in the cache."""
    recipe, linked = draft.recipe, link(draft.recipe, catalog)
    kept = {step_id, *ancestors(step_parents(linked.recipe), step_id)}
    shorter = {
        "steps": [step for step in recipe.steps if step.step_id in kept],
        "edges": [edge for edge in recipe.edges if edge.dst_step in kept],
        "external_inputs": [name for name in recipe.external_inputs if name.partition(".")[0] in kept],
        "outputs": [f"{step_id}.{port.name}" for port in linked.contracts[step_id].outputs],
    }
    part = draft.model_copy(update={"recipe": recipe.model_copy(update=shorter)})
    meta: JsonObject = {"title": clip(f"Preview of {step_id} in {' '.join(recipe.title.split())}", 100)}
    request = {
        "recipe": part.recipe.to_json(),
        "inputs": part.run_inputs(catalog),
        "meta": meta | {"labels": PREVIEW_LABELS},
    }
    remember(draft, catalog, job := service.submit("run-recipe", request), kept)
    return job


class Findings:
    def __init__(self, draft: Draft, catalog: Catalog, service: JobService) -> None:
        self._service = service
        self._signatures = draft.signatures(catalog)
        self._tried: list[tuple[Trial, Job]] = []
        """The newest first."""
        for trial in draft.trials:
            with suppress(NotFound):  # It may have been erased since.
                if trial.steps.keys() & {*self._signatures.values()}:
                    self._tried.append((trial, service.job(trial.job_id)))

    @cached_property
    def latest(self) -> Job | None:
        """The last job that was sent, while nothing that it tries has changed."""
        now = {*self._signatures.values()}
        return next((job for trial, job in self._tried[:1] if trial.steps.keys() <= now), None)

    @cached_property
    def check(self) -> Job | None:
        """The latest job, if it checks the whole recipe."""
        is_whole = self.latest and self._tried[0][0].steps.keys() == {*self._signatures.values()}
        return self.latest if is_whole and self.latest and self.latest.verb == CHECK_VERB else None

    @property
    def faults(self) -> list[JsonObject]:
        found = [fault for step_id in self._signatures for fault in self.faults_of(step_id)]
        return found + [fault for fault in _faults_in(self.latest) if "step_id" not in fault]

    @property
    def warnings(self) -> list[JobWarning]:
        return [
            warning.model_copy(update={"step_id": step_id})
            for step_id in self._signatures
            for job, name in self._jobs_of(step_id)[:1]
            for warning in job.warnings
            if warning.step_id == name and warning.code in ("note", "unchecked")
        ]

    def outputs(self, step_id: str) -> tuple[Outputs, dict[str, str]] | None:
        """The outputs of a run that kept some of the step's, and their names there by port."""
        for job, name in self._jobs_of(step_id):
            if job.succeeded and job.verb == "run-recipe":
                outputs = Outputs(job, self._service)
                names = {n.partition(".")[2]: n for n in outputs.ports if n.startswith(f"{name}.")}
                if names:
                    return outputs, names
        return None

    def _jobs_of(self, step_id: str) -> list[tuple[Job, str]]:
        """Each with the id that the step had in it."""
        signature = self._signatures.get(step_id, "")
        return [(job, trial.steps[signature]) for trial, job in self._tried if signature in trial.steps]

    def faults_of(self, step_id: str) -> list[JsonObject]:
        """A step that passed on the head of its inputs may still have the fault that all rows showed."""
        passed_on_head = False
        for job, name in self._jobs_of(step_id):
            is_check = job.verb == CHECK_VERB
            faults = [fault for fault in _faults_in(job) if fault.get("step_id") == name]
            if faults and not (is_check and passed_on_head):
                old, new = f"step {name!r}", f"step {step_id!r}"
                return [f | {"step_id": step_id, "message": f["message"].replace(old, new)} for f in faults]
            if any(step.step_id == name and step.status in ("run", "reused") for step in job.steps):
                if not is_check:
                    break
                passed_on_head = True
        return []


def _faults_in(job: Job | None) -> list[JsonObject]:
    """Without the compiler's own, which are found anew, and a baseline's: a draft is the variant."""
    if job is None or job.error is None or job.state == "cancelled":
        return []
    whole = {"message": job.error.message}
    if job.error.message.startswith("baseline: "):
        whole["recipe"] = "baseline"
    return [
        fault
        for fault in job.error.diagnostics or [whole]
        if fault.get("recipe") != "baseline"
        and (fault.get("code") not in REPAIRS or fault["code"] == "query_invalid")
    ]
