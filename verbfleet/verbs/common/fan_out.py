"""Sends a run's heavy partitions to other workers, as child runs that leave their results in the cache.

The run then starts again and finds them there. Whatever a child did not finish, it computes by itself.
"""

import math
import uuid
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property

from verbfleet.engine.compiler.entries import Entry
from verbfleet.engine.compiler.graph import ancestors
from verbfleet.engine.compiler.plan import Plan, PlanStep
from verbfleet.engine.run.pace import HeavyPartitions
from verbfleet.engine.run.partitions import source_of, split_port
from verbfleet.schemas.base import clip
from verbfleet.schemas.canonical import JsonObject, compact
from verbfleet.schemas.requests import RunRequest
from verbfleet.store.database.jobs import NewJob
from verbfleet.store.database.updates import Pause
from verbfleet.workflow.context import Context
from verbfleet.workflow.titles import as_title

LEAST_SECONDS_A_CHILD, MOST_SECONDS_A_CHILD = 0.3, 4.0
"""Partitions share a child, which costs time to start; but a long one would keep other jobs waiting."""
OPEN_CHILDREN_A_SLOT = 2
READ_ONLY = {"step_id": "read", "each": "files", "sql": "select count(*) as n from files"}


def shares(files: Sequence[Entry], seconds_each: float, slots: int) -> Iterator[Sequence[Entry]]:
    """Each round gives out half of what is left, so children are few and the slots end together."""
    least = math.ceil(LEAST_SECONDS_A_CHILD / seconds_each)
    most = max(int(MOST_SECONDS_A_CHILD / seconds_each), 1)
    while files:
        size = min(max(math.ceil(len(files) / (2 * slots)), least), most)
        yield from (files[start : start + size] for start in range(0, min(size * slots, len(files)), size))
        files = files[size * slots :]


class FanOut:
    def __init__(
        self, context: Context, request: RunRequest, plan: Plan, entries: Mapping[str, Entry]
    ) -> None:
        self._context = context
        self._request = request
        self._plan = plan
        self._entries = entries
        self._tried: set[str] = set()
        self.job_ids = [context.job_id]
        if any(entry.files for entry in entries.values()):
            self._read_children()

    def may_send(self, source: Entry, files: Sequence[Entry], step_id: str | None) -> bool:
        return (
            self._context.claim.brokered
            and not self._plan.has_adopted_code
            and not any(file.pin in self._tried for file in files)
            and (step_id is None or step_id in self._separable(source))
            and self._slots > 1
        )

    def pause(self, heavy: HeavyPartitions) -> Pause:
        context, claim = self._context, self._context.claim
        recipe, entries = self._part_for(heavy.source)
        recipe_ref = context.storage.keep(recipe)
        split = [name for name, entry in entries.items() if entry.pin == heavy.source.pin]
        whole = {name: self._stored(entry) for name, entry in entries.items() if name not in split}
        children = []
        for files in shares(heavy.files, heavy.seconds_each, self._slots):
            some = {"$blobs": [file.reference for file in files]}
            request = {
                "recipe": recipe_ref,
                "inputs": {**dict.fromkeys(split, some), **whole},
                "verify_equivalence": self._request.verify_equivalence,
                "fan_out": False,
            }
            body = compact(request).decode()
            children.append(
                NewJob(
                    str(uuid.uuid4()),
                    context.scope,
                    claim.verb,
                    claim.queue,
                    body,
                    claim.actor,
                    parent_id=context.job_id,
                    labels=claim.labels,
                    title=as_title(recipe["title"]),
                    first_actor=claim.first_actor,
                )
            )
        return Pause(children=children, max_open_children=self._slots * OPEN_CHILDREN_A_SLOT)

    @cached_property
    def _slots(self) -> int:
        workers = self._context.store.workers.alive()
        return sum(worker.concurrency for worker in workers if self._context.claim.queue in worker.queues)

    def _read_children(self) -> None:
        jobs = self._context.store.jobs
        for child_id in jobs.child_ids(self._context.job_id):
            self.job_ids.append(child_id)
            if request := jobs.request(child_id):
                self._tried.update(file["$blob"] for file in next(iter(request["inputs"].values()))["$blobs"])

    def _separable(self, source: Entry) -> list[str]:
        """The steps whose result for one of these files depends on none of the others."""
        plan, found = self._plan, []

        def reads_source(step: PlanStep, but: str | None = None) -> bool:
            entries = (self._entries.get(port.name) for port in step.entries if port.port != but)
            above = (plan.steps[output.step_id] for port, output in step.wired.items() if port != but)
            return any(entry and entry.pin == source.pin for entry in entries) or any(
                map(reads_source, above)
            )

        for step_id, step in plan.steps.items():
            port, its_source = split_port(step, self._entries), source_of(plan, step, self._entries)
            follows = port not in step.wired or step.wired[port].step_id in found
            if its_source and its_source.pin == source.pin and follows and not reads_source(step, but=port):
                found.append(step_id)
        return found

    def _part_for(self, source: Entry) -> tuple[JsonObject, dict[str, Entry]]:
        """The recipe that a child runs, and its entries. With no step to run, it only reads the files."""
        recipe, separable = self._plan.recipe, self._separable(source)
        about = {"recipe_id": clip(f"{recipe.recipe_id} partitions", 120), "goal": recipe.goal}
        about["title"] = clip(f"Partitions of {recipe.title}", 200)
        if not separable:
            return {**about, "steps": [READ_ONLY]}, {"files": source}
        kept = {
            *separable,
            *(above for step_id in separable for above in ancestors(self._plan.parents, step_id)),
        }
        part = {
            "steps": [step.to_json() for step in recipe.steps if step.step_id in kept],
            "edges": [edge.to_json() for edge in recipe.edges if edge.dst_step in kept],
            "external_inputs": [name for name in recipe.external_inputs if name.partition(".")[0] in kept],
            "outputs": [self._plan.steps[separable[-1]].outputs[0].name],
        }
        return about | part, {name: e for name, e in self._entries.items() if e.port.step_id in kept}

    def _stored(self, entry: Entry) -> JsonObject:
        if entry.data is not None:
            self._context.storage.blobs.put(self._context.scope, entry.data)
        return entry.reference
