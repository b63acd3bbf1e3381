"""Where a proposal or a review came from: who wrote the source, and whether a job made the document."""

from collections.abc import Iterable

from sqlalchemy import func, select

from verbfleet.schemas.canonical import is_pin
from verbfleet.store.database.connection import Database
from verbfleet.store.database.tables.catalog import node_authors
from verbfleet.store.database.tables.jobs import jobs


class Provenance:
    def __init__(self, database: Database) -> None:
        self._database = database

    def add_authors(self, scope: str, code_sha256: str, actors: Iterable[str]) -> None:
        if rows := [{"scope": scope, "code_sha256": code_sha256, "actor": actor} for actor in sorted(actors)]:
            self._database.run(self._database.insert(node_authors).values(rows).on_conflict_do_nothing())

    def authors(self, scope: str, code_sha256: str) -> list[str]:
        query = select(node_authors.c.actor).filter_by(scope=scope, code_sha256=code_sha256)
        return sorted(row.actor for row in self._database.run(query))

    def produced_at(self, scope: str, pin: str, verb: str, outcome: str) -> float | None:
        """When a job last ended so, with this product. Anyone can store a noun that only looks like one."""
        query = select(func.max(jobs.c.finished_at)).filter_by(
            scope=scope, result_pin=pin, verb=verb, state="done", outcome=outcome
        )
        row = self._database.first(query) if is_pin(pin) else None
        return None if row is None else row[0]
