"""Published recipes, their versions, and which version each job resolved."""

import json
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any

from sqlalchemy import Connection, Select, func, insert, select, update

from verbfleet.errors import NotFound
from verbfleet.schemas.canonical import JsonObject
from verbfleet.schemas.published import PublishedRecipe, RecipeVersion, parse_reference
from verbfleet.store.database.connection import NOW, Database, Row
from verbfleet.store.database.tables.jobs import jobs
from verbfleet.store.database.tables.published import recipe_names as names
from verbfleet.store.database.tables.published import recipe_versions as versions

_SAME_NAME = (names.c.scope == versions.c.scope) & (names.c.name == versions.c.name)
_IS_LIVE = names.c.live == versions.c.version
_SUMMARY = [*(column for column in versions.c if column.name != "document"), names.c.live]


class PublishedRecipes:
    def __init__(self, database: Database) -> None:
        self._database = database

    def live(self, scope: str) -> list[RecipeVersion]:
        rows = self._database.run(_in(scope).where(_IS_LIVE).order_by(versions.c.name))
        return [RecipeVersion(**_fields(row)) for row in rows]

    def versions(self, scope: str, name: str) -> list[RecipeVersion]:
        """Newest first."""
        query = _in(scope).where(versions.c.name == name).order_by(versions.c.version.desc())
        return [RecipeVersion(**_fields(row)) for row in self._database.run(query)]

    def find(self, scope: str, reference: str) -> PublishedRecipe | None:
        """By `name@version`, or the live version by `name`."""
        if (parsed := parse_reference(reference)) is None:
            return None
        name, version = parsed
        which = _IS_LIVE if version is None else versions.c.version == version
        row = self._database.first(_in(scope, versions.c.document).where(versions.c.name == name, which))
        return PublishedRecipe(**_fields(row), document=json.loads(row.document)) if row else None

    def why_missing(self, scope: str, reference: str) -> NotFound | None:
        """For a reference that `find` does not know. None if its name was never published."""
        name, version = parse_reference(reference) or ("", None)
        if not (latest := len(self.versions(scope, name))):
            return None
        why = "is unpublished" if version is None else f"has no version {version}"
        return NotFound(f"{name} {why}; its latest version is {name}@{latest}", code="recipe_not_found")

    def add(self, connection: Connection, scope: str, name: str, document: str, **columns: str | None) -> int:
        """Make the document live, as a new version unless it is live already. Gives its version."""
        key = {"scope": scope, "name": name}
        connection.execute(self._database.insert(names).values(key).on_conflict_do_nothing())
        live: int | None = connection.scalar(select(names.c.live).filter_by(**key).with_for_update())
        if live and document == connection.scalar(select(versions.c.document).filter_by(**key, version=live)):
            return live
        version = 1 + int(connection.scalar(select(func.max(versions.c.version)).filter_by(**key)) or 0)
        connection.execute(
            insert(versions).values(**key, version=version, document=document, created_at=NOW, **columns)
        )
        connection.execute(update(names).filter_by(**key).values(live=version))
        return version

    def make_live(self, scope: str, name: str, version: int | None) -> None:
        self._database.run(update(names).filter_by(scope=scope, name=name).values(live=version))

    def resolve_for(self, job_id: str, scope: str, reference: str) -> PublishedRecipe | None:
        """The version is recorded on the job, and then holds for its later attempts, children and retries."""
        while job := self._database.first(
            select(jobs.c.recipe_versions, jobs.c.retry_of, jobs.c.parent_id).where(jobs.c.id == job_id)
        ):
            own = json.loads(job.recipe_versions or "{}")
            fixed = own.get(reference) or self._inherited([job.retry_of, job.parent_id], reference)
            found = self.find(scope, fixed or reference)
            if found is None or reference in own or self._record(job_id, job, own, reference, found):
                return found
        return None

    def run_ids(self, scope: str, name: str, limit: int) -> list[str]:
        """The newest jobs that resolved a version of this name."""
        query = select(jobs.c.id).where(jobs.c.scope == scope, jobs.c.recipe_name == name)
        return [row.id for row in self._database.run(query.order_by(jobs.c.seq.desc()).limit(limit))]

    def _inherited(self, job_ids: Sequence[str | None], reference: str) -> str | None:
        for job_id in filter(None, job_ids):
            row = self._database.first(select(jobs.c.recipe_versions).where(jobs.c.id == job_id))
            if row and (fixed := json.loads(row.recipe_versions or "{}").get(reference)):
                return str(fixed)
        return None

    def _record(self, job_id: str, job: Row, own: JsonObject, reference: str, found: RecipeVersion) -> bool:
        """False if an attempt that has lost its lease recorded something meanwhile."""
        as_read = jobs.c.recipe_versions.is_not_distinct_from(job.recipe_versions)
        values = {
            "recipe_versions": json.dumps(own | {reference: found.reference}),
            "recipe_name": func.coalesce(jobs.c.recipe_name, found.name),
        }
        change = update(jobs).where(jobs.c.id == job_id, as_read).values(values)
        return bool(self._database.run(change.returning(jobs.c.id)))


def _in(scope: str, *more: Any) -> Select[Any]:
    return select(*_SUMMARY, *more).join_from(versions, names, _SAME_NAME).where(versions.c.scope == scope)


def _fields(row: Row) -> dict[str, Any]:
    return {
        **{name: row._mapping[name] for name in ("name", "version", "title", "pin")},
        "live": row.live == row.version,
        "published_by": row.actor,
        "published_at": datetime.fromtimestamp(row.created_at, UTC),
    }
