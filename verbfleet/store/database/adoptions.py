"""Each scope's history of adopted and quarantined nodes."""

import json
from dataclasses import dataclass, replace

from sqlalchemy import bindparam, select

from verbfleet.schemas.canonical import compact
from verbfleet.schemas.contract import Contract
from verbfleet.store.database.connection import NOW, Database
from verbfleet.store.database.tables.catalog import catalog_changes as changes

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
