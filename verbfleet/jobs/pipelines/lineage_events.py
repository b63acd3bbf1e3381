"""An ended job as OpenLineage run events. They name datasets and columns, and hold none of their values."""

import json
import posixpath
import re
import uuid
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from importlib.metadata import version

import httpx
from openlineage.client import event_v2 as events
from openlineage.client import facet_v2 as facets
from openlineage.client.serde import Serde

from verbfleet.jobs.pipelines.source_tables import tables_read_by
from verbfleet.schemas.canonical import JsonObject
from verbfleet.schemas.job import PREVIEW_LABELS, Job
from verbfleet.schemas.outputs import StoredOutputs
from verbfleet.store.store import Store

PRODUCER = f"pkg:pypi/verbfleet@{version('verbfleet')}"
_EVERY_COLUMN = re.compile(r"\s*select\s+\*\s+from\s+[^\s(]", re.IGNORECASE)
_FROM_WILDCARD = re.compile(r"[^/]*[*?\[].*")

Name = tuple[str, str]
"""A dataset's namespace and name."""

events.set_producer(PRODUCER)


def run_events(job: Job, store: Store) -> list[str]:
    """START, and then COMPLETE, FAIL or ABORT. A preview has none, nor has a partition's job."""
    parent = store.jobs.get(job.parent_id or "")
    if PREVIEW_LABELS.items() <= job.labels.items() or (parent and parent.verb == "run-recipe"):
        return []
    state = events.RunState
    ending = state.COMPLETE if job.succeeded else state.ABORT if job.state == "cancelled" else state.FAIL
    name, run_facets = _name_of(job, store), _run_facets(job, parent, store)
    kind = facets.job_type_job.JobTypeJobFacet("BATCH", "VERBFLEET", job.verb.upper())
    described = events.Job(_namespace(job), name, {"jobType": kind})
    inputs, outputs = list(_inputs(job, name)), list(_outputs(job, name, store))

    def event(state: events.RunState, time: datetime | None, **more: facets.RunFacet) -> str:
        run = events.Run(_run_id(job.id), run_facets | more)
        at = (time or job.created_at).isoformat()
        written = [] if state is events.RunState.START else outputs
        return Serde.to_json(
            events.RunEvent(
                eventTime=at, run=run, job=described, eventType=state, inputs=inputs, outputs=written
            )
        )

    # An error's message may quote the job's data.
    errors = (
        {"errorMessage": facets.error_message_run.ErrorMessageRunFacet(job.error.code, "python")}
        if job.error
        else {}
    )
    return [event(state.START, job.started_at), event(ending, job.finished_at, **errors)]


def _run_facets(job: Job, parent: Job | None, store: Store) -> dict[str, facets.RunFacet]:
    tags = {"job_id": job.id, "recipe": " ".join(job.recipe_versions), "schedule": job.labels.get("schedule")}
    tagged = [facets.tags_run.TagsRunFacetFields(key, value) for key, value in tags.items() if value]
    found: dict[str, facets.RunFacet] = {"tags": facets.tags_run.TagsRunFacet(tagged)}
    with suppress(KeyError, ValueError):
        tick = datetime.fromisoformat(job.labels["tick"]).astimezone()
        found["nominalTime"] = facets.nominal_time_run.NominalTimeRunFacet(tick.isoformat())
    if parent:
        above = facets.parent_run.Job(_namespace(parent), _name_of(parent, store))
        found["parent"] = facets.parent_run.ParentRunFacet(facets.parent_run.Run(_run_id(parent.id)), above)
    return found


def _inputs(job: Job, name: str) -> Iterator[events.InputDataset]:
    """What is no table or file of a user's own system is named after the recipe's input."""
    given = {port: each["columns"] for port, each in job.details.get("input_tables", {}).items()}
    for source in job.details.get("sources", ()):
        columns = given.pop(source["input"], None) or source.get("columns")
        if not source.get("query"):
            yield events.InputDataset(*_file(source, source["path"]), facets=_schema(columns))
            continue
        tables = tables_read_by(source["query"], source["kind"])
        is_whole = len(tables) == 1 and _EVERY_COLUMN.match(source["query"])
        for table in tables:
            yield events.InputDataset(*_table(source, table), facets=_schema(columns if is_whole else None))
        if not is_whole:
            given[source["input"]] = columns
    for port, columns in given.items():
        yield events.InputDataset(_namespace(job), f"{name}.{port}", facets=_schema(columns))


def _outputs(job: Job, name: str, store: Store) -> Iterator[events.OutputDataset]:
    writes = job.details.get("writes", ())
    for write in writes:
        is_table = write["kind"] in ("postgresql", "sqlite")
        where = _table(write, write["target"]) if is_table else _file(write, write["target"])
        yield _output(where, write["columns"], write["rows"])
    body = store.nouns.get(job.scope, (job.result or {}).get("outputs_ref") or "") if job.receipt else None
    for port, stored in StoredOutputs.model_validate_json(body).by_name().items() if body else ():
        is_written = any(write["output"] in (port, *port.split(".")) for write in writes)
        if stored.port_type in ("dataset", "records") and not is_written:
            columns = [{"name": column, "type": kind} for column, kind in stored.types.items()]
            yield _output((_namespace(job), f"{name}.{port}"), columns, stored.rows)


def _output(where: Name, columns: list[JsonObject], rows: int | None) -> events.OutputDataset:
    counted = facets.output_statistics_output_dataset.OutputStatisticsOutputDatasetFacet(rowCount=rows)
    return events.OutputDataset(*where, facets=_schema(columns), outputFacets={"outputStatistics": counted})


def _schema(columns: list[JsonObject] | None) -> dict[str, facets.DatasetFacet]:
    fields = [
        facets.schema_dataset.SchemaDatasetFacetFields(c["name"], c["type"] or None) for c in columns or ()
    ]
    return {"schema": facets.schema_dataset.SchemaDatasetFacet(fields)} if fields else {}


def _table(connection: JsonObject, table: str) -> Name:
    """By OpenLineage's naming rules, so that other tools' events meet these."""
    if connection["kind"] == "sqlite":
        return connection["url"], table
    url = httpx.URL(connection["url"])
    qualified = [url.path.lstrip("/"), "public"][: max(2 - table.count("."), 0)]
    return f"postgres://{url.host or 'localhost'}:{url.port or 5432}", ".".join([*qualified, table])


def _file(connection: JsonObject, path: str) -> Name:
    """A glob counts as the folder above its first wildcard."""
    path = _FROM_WILDCARD.sub("", path)
    if connection["kind"] == "folder":
        return "file", posixpath.normpath(posixpath.join(connection["url"].removeprefix("file://"), path))
    url = httpx.URL(connection["url"])
    return f"{url.scheme}://{url.netloc.decode()}", posixpath.join(url.path, path).strip("/") or "/"


def _name_of(job: Job, store: Store) -> str:
    """A run's is its recipe's id."""
    recipe = store.jobs.request(job.id).get("recipe") if "." not in job.verb else None
    if isinstance(recipe, str) and (body := store.nouns.get(job.scope, recipe)):
        recipe = json.loads(body)
    while isinstance(recipe, dict):
        recipe = recipe.get("recipe_id", recipe.get("recipe"))
    if not isinstance(recipe, str):
        return job.verb
    return recipe.partition("@")[0] + ("" if job.verb == "run-recipe" else f".{job.verb}")


def _namespace(job: Job) -> str:
    return f"verbfleet://{job.scope}"


def _run_id(job_id: str) -> str:
    """A plain Celery caller may choose an id that is no UUID."""
    try:
        return str(uuid.UUID(job_id))
    except ValueError:
        return str(uuid.uuid5(uuid.NAMESPACE_URL, f"verbfleet:{job_id}"))
