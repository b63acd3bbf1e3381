"""Where a proposal or a review came from: who wrote the source, and whether a job made the document."""

import json
from collections.abc import Iterable
from dataclasses import dataclass

from sqlalchemy import func, select, text

from verbfleet.schemas.canonical import is_pin
from verbfleet.store.database.connection import Database
from verbfleet.store.database.tables.catalog import node_authors
from verbfleet.store.database.tables.jobs import jobs


@dataclass(frozen=True)
class Review:
    """A review-node job that came to a decision."""

    job_id: str
    pin: str
    finished_at: float
    decision: str
    proposal_pin: str
    node_id: str
    authors: list[str]


class Provenance:
    def __init__(self, database: Database) -> None:
        self._database = database

    def add_authors(self, scope: str, code_sha256: str, actors: Iterable[str]) -> None:
        if rows := [{"scope": scope, "code_sha256": code_sha256, "actor": actor} for actor in sorted(actors)]:
            self._database.run(self._database.insert(node_authors).values(rows).on_conflict_do_nothing())

    def authors(self, scope: str, code_sha256: str) -> list[str]:
        query = select(node_authors.c.actor).filter_by(scope=scope, code_sha256=code_sha256)
        return sorted(row.actor for row in self._database.run(query))

    def reviews(self, scope: str) -> list[Review]:
        """The latest decision first."""
        query = select(jobs.c.id, jobs.c.result_pin, jobs.c.finished_at, jobs.c.findings)
        # The verb is spelled out, since only then can the index of reviews be chosen.
        query = query.where(text("verb = 'review-node'")).filter_by(scope=scope, outcome="review_ready")
        found = []
        for *columns, findings in self._database.run(query):
            known = (parsed := json.loads(findings))["details"] | parsed["result"]
            found.append(Review(*columns, *map(known.get, ("decision", "subject_ref", "node_id", "authors"))))
        return sorted(found, key=lambda review: -review.finished_at)

    def produced_at(self, scope: str, pin: str, verb: str, outcome: str) -> float | None:
        """When a job last ended so, with this product. Anyone can store a noun that only looks like one."""
        query = select(func.max(jobs.c.finished_at)).filter_by(
            scope=scope, result_pin=pin, verb=verb, state="done", outcome=outcome
        )
        row = self._database.first(query) if is_pin(pin) else None
        return None if row is None else row[0]
