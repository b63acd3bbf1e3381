"""A job's sources and sinks."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from functools import cached_property

from verbfleet.connectors.link import Link
from verbfleet.connectors.sinks import Delivery, Origin, deliver, require_possible
from verbfleet.connectors.sources import SourceReader
from verbfleet.connectors.staging import Rows, Staging
from verbfleet.engine.cache.steps import StepCache
from verbfleet.engine.compiler.entries import INVALID
from verbfleet.engine.compiler.plan import Plan
from verbfleet.errors import ConnectionFailed, Interrupted, Refusal, Unavailable
from verbfleet.schemas.base import clip
from verbfleet.schemas.canonical import JsonObject, compact, digest
from verbfleet.schemas.connections import Source, Write, is_source
from verbfleet.schemas.inputs import RunInputs
from verbfleet.schemas.job import Findings, JobError, JobWarning, Progress
from verbfleet.schemas.outputs import StoredOutputs, StoredPort
from verbfleet.store.database.tables.jobs import jobs
from verbfleet.store.database.workflows.connections import Connections, SourceSnapshots
from verbfleet.workflow.context import Context
from verbfleet.workflow.references import json_pieces

TABLES = ("dataset", "records")


class Exchange:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._snapshots = SourceSnapshots(context.store.database)
        self._writes: list[tuple[Link, Write]] = []
        self.details: JsonObject = {}

    def plan_writes(self, writes: Sequence[Write], plan: Plan) -> None:
        """Refuse now, rather than after the run, a write that cannot succeed."""
        for write in writes:
            link = self._link(write.to)
            require_possible(link, write)
            if write.mode == "replace" and any(
                (w.to, w.target) == (write.to, write.target) for _, w in self._writes
            ):
                raise link.refusal(f"replacing {write.target!r} would undo the request's earlier write to it")
            self._writes.append(
                (link, write.model_copy(update={"output": _output_named(plan, write.output)}))
            )

    def read(self, *given: RunInputs, use_cache: bool = True, head: int | None = None) -> list[JobWarning]:
        """Put stored files in place of the sources among these inputs. All attempts at a job get the same."""
        places = [
            (inputs.inputs, port, digest(value))
            for inputs in given
            for port, value in inputs.inputs.items()
            if is_source(value)
        ]
        if not places:
            return []
        context, wanted = self._context, {}
        for values, port, key in places:
            source = Source.parse(values[port], f"the $source for {clip(port, 130)!r}", code=INVALID)
            wanted[key] = port, self._link(source.connection), source
        if (text := self._snapshots.find(context.job_id, self._earlier_ids)) is None:
            remembers = use_cache and not any(inputs.contains_personal_data for inputs in given)
            resources = context.resources
            cache = StepCache(resources.cache, context.scope, resources.settings.lease_seconds)
            reader = SourceReader(context.run_context, cache if remembers else None, head)
            text = compact({key: self._read(reader, *each) for key, each in wanted.items()}).decode()
        snapshot = json.loads(self._snapshots.setdefault(context.job_id, text))
        for values, port, key in places:
            values[port] = snapshot[key]["value"]
        read = {(port, key): snapshot[key] for _, port, key in places}
        self.details["sources"] = [{"input": port} | each["facts"] for (port, _), each in read.items()]
        notes = (f"in {port}, {note}" for (port, _), each in read.items() for note in each["notes"])
        return [JobWarning(code="source_type", message=note) for note in notes]

    def write(self, findings: Findings, outputs: JsonObject) -> None:
        """Unless a check has blocked the run. A write that is refused blocks it, and its outputs are kept."""
        if not self._writes or findings.outcome == "blocked":
            return
        context, ports = self._context, StoredOutputs.model_validate(outputs).by_name()
        targets = ", ".join(f"{write.to}:{write.target}" for _, write in self._writes)
        context.report(Progress(done=0, total=1, label=f"writing {clip(targets, 200)}"))
        deliveries: list[Delivery] = []
        try:
            with Staging(context.run_context) as staging, _tried_again():
                for link, write in self._writes:
                    rows = self._rows(staging, ports[write.output])
                    deliveries.append(Delivery(link, write, rows, write.target))
                deliver(deliveries, self._origin(), self._before_commit)
            findings.warnings += [JobWarning(code="sink_cells", message=note) for note in staging.notes]
        except Refusal as refusal:
            written = ", ".join(f"{each.write.to}:{each.target}" for each in deliveries if each.committed)
            refusal.message += f". Only {written} was written" if written else ". Nothing was written"
            findings.outcome, findings.error = "blocked", JobError.of(refusal)
        findings.details["writes"] = [each.facts for each in deliveries if each.committed]

    def _read(self, reader: SourceReader, port: str, link: Link, source: Source) -> JsonObject:
        self._context.report(Progress(done=0, total=1, label=f"reading {port} from {source.connection}"))
        try:
            with _tried_again():
                reading = reader.read(link, source)
        except Refusal as refusal:
            raise Refusal(f"input {clip(port, 130)!r}: {refusal.message}", code=refusal.code) from None
        connection = link.connection
        facts = {"connection": connection.name, "kind": connection.kind, "url": connection.url}
        return {"value": reading.value, "facts": facts | reading.facts, "notes": reading.notes}

    def _rows(self, staging: Staging, port: StoredPort) -> Rows:
        if port.port_type == "dataset":
            return staging.dataset(port.value)
        rows = b"".join(json_pieces(self._context.storage, port))
        return staging.table(b'{"columns":%s,"rows":%s}' % (compact(port.columns or []), rows))

    def _before_commit(self) -> None:
        context = self._context
        self._snapshots.mark_committing(context.job_id)
        context.pulse()
        if not context.store.transitions.renew(context.claim.version, None):
            raise Interrupted("the job was taken from this process")

    def _link(self, name: str) -> Link:
        context = self._context
        connection = Connections(context.store.database, context.scope).get(name)
        return Link.open(connection, context.resources.settings, context.scope, context.pulse)

    @cached_property
    def _earlier_ids(self) -> list[str]:
        """The jobs that this one is a retry of, the first one last."""
        found, earlier = [], self._context.claim.retry_of
        while earlier and earlier not in found:
            found.append(earlier)
            [row] = self._context.store.jobs.rows([earlier], jobs.c.id, jobs.c.retry_of)
            earlier = row.retry_of if row else None
        return found

    def _origin(self) -> Origin:
        """With the time, since a Celery caller chooses its jobs' ids and may use one again after `gc`."""
        first_id = [self._context.job_id, *self._earlier_ids][-1]
        [row] = self._context.store.jobs.rows([first_id], jobs.c.id, jobs.c.created_at)
        if row is None:
            why = f"this job repeats {first_id}, which was erased, so what that one wrote cannot be told"
            raise Refusal(f"{why}; send a new request")
        key = f"{first_id}@{digest([self._context.scope, row.created_at])[:12]}"
        return Origin(key, datetime.fromtimestamp(row.created_at, UTC))


@contextmanager
def _tried_again() -> Iterator[None]:
    """A user's server that is down counts as the fleet's own would: the job waits, and runs again."""
    try:
        yield
    except ConnectionFailed as failure:
        raise Unavailable(failure.message, code=failure.code) from None


def _output_named(plan: Plan, name: str) -> str:
    tables = [port for port in plan.terminals if port.port_type in TABLES]
    found = [port.name for port in tables if name in (port.name, port.port, port.step_id)]
    if len(found) == 1:
        return found[0]
    ports = {port.name: port for step in plan.steps.values() for port in step.outputs}
    if name in ports and ports[name].port_type not in TABLES:
        why = f"is {ports[name].port_type}, and only a dataset or records can be written"
    elif name in ports:
        why = "is not kept; list it in the recipe's `outputs`"
    else:
        why = f"must name exactly one of the outputs {', '.join(port.name for port in tables) or '(none)'}"
    raise Refusal(f"write: {clip(name, 130)!r} {why}", code="output_not_found")
