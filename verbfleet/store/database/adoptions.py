"""Each scope's history of adopted and quarantined nodes."""

import json
from dataclasses import dataclass, replace

from sqlalchemy import bindparam, select

from verbfleet.schemas.canonical import compact
from verbfleet.schemas.contract import Contract
from verbfleet.schemas.job import Job
from verbfleet.store.database.connection import NOW, Database
from verbfleet.store.database.tables.catalog import catalog_changes as changes
from verbfleet.store.database.tables.jobs import jobs

_AFTER = (
    select(changes.c.seq, changes.c.review_pin, changes.c.created_at, changes.c.contract)
    .where(changes.c.scope == bindparam("in_scope"), changes.c.seq > bindparam("seen"))
    .order_by(changes.c.seq)
)


@dataclass(frozen=True)
class Change:
    seq: int
    review_pin: str
    created_at: float
    contract: Contract

    def withdraws(self, node: Contract, reviewed_at: float) -> bool:
        """Whether this quarantined the node's source after its review, which then no longer counts."""
        is_its_source = self.contract.code_sha256 == node.code_sha256
        return self.contract.quarantined and is_its_source and self.created_at >= reviewed_at


class Adoptions:
    def __init__(self, database: Database) -> None:
        self._database = database

    def history(self, scope: str, after: int = 0) -> list[Change]:
        return [
            Change(row.seq, row.review_pin, row.created_at, Contract.from_json(json.loads(row.contract)))
            for row in self._database.run(_AFTER, {"in_scope": scope, "seen": after})
        ]

    def as_of(self, scope: str, seq: int) -> list[Contract]:
        """The adopted nodes after that change. A later adoption does not count; a later quarantine does."""
        nodes: dict[str, Contract] = {}
        for change in self.history(scope):
            node_id = change.contract.node_id
            if change.seq <= seq:
                nodes[node_id] = change.contract
            elif change.contract.quarantined and node_id in nodes:
                nodes[node_id] = replace(nodes[node_id], quarantined=True)
        return list(nodes.values())

    def seq_of_run(self, job: Job) -> int:
        """The change as of which a run was compiled: that of its parent, or else the last before it began.

        A job that was queued again began twice, so the digests of a receipt count before the clock.
        """
        history = self.history(job.scope)
        row = self._database.first(select(jobs.c.kept_catalog_seq).where(jobs.c.id == job.id))
        if row and row.kept_catalog_seq is not None:
            return int(row.kept_catalog_seq)
        began = (job.started_at or job.created_at).timestamp()
        seq, ran, digests = 0, job.receipt.nodes if job.receipt else {}, dict[str, str]()
        for change in history:
            adopted = ran.keys() & {each.contract.node_id for each in history}
            if change.created_at > began and all(digests.get(node) == ran[node] for node in adopted):
                break
            seq, digests[change.contract.node_id] = change.seq, change.contract.code_sha256
        return seq

    def append(self, scope: str, seq: int, contract: Contract, review_pin: str, actor: str | None) -> bool:
        """False if another change took that place first."""
        insert = self._database.insert(changes).values(
            scope=scope,
            seq=seq,
            review_pin=review_pin,
            actor=actor,
            created_at=NOW,
            contract=compact(contract.to_json()).decode(),
        )
        return bool(self._database.run(insert.on_conflict_do_nothing().returning(changes.c.seq)))
