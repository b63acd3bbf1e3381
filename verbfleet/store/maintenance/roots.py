"""The columns that can refer to a noun or a blob, and what a reference looks like."""

import re
from collections.abc import Iterable, Iterator
from typing import Any

from sqlalchemy import Table

from verbfleet.store.database.connection import Database, Row
from verbfleet.store.database.scan import pages
from verbfleet.store.database.tables import all_tables

ROOTS: dict[str, tuple[str, ...]] = {
    "callbacks": (),
    "catalog_changes": ("review_pin", "contract"),
    "connections": (),
    "deliveries": (),
    "drafts": ("pin",),
    "events": (),
    "facts": ("text",),
    "jobs": ("request", "result_pin", "findings", "question", "answer", "memory"),
    "journal": ("value", "error"),
    "node_authors": (),
    "pack_values": ("value",),
    "packs": (),
    "pending_children": ("child",),
    "receipts": ("receipt",),
    "sign_ins": (),
    "source_snapshots": ("snapshot",),
    "recipe_names": (),
    "recipe_versions": ("pin", "document"),
    "schedules": ("definition",),
    "ticks": (),
    "tokens": (),
    "webhooks": (),
    "workers": (),
}
"""Every table but `nouns`, whose bodies count only while a root leads to them."""

# A pin, or a JSON field such as a receipt's `recipe_sha256`.
_REFERENCE = re.compile(r'sha256(?::|\\*": ?\\*")([0-9a-f]{64})')


def pins_in(cells: Iterable[Any]) -> set[str]:
    texts = (cell.decode("latin-1") if isinstance(cell, bytes) else cell for cell in cells if cell)
    return {f"sha256:{digest}" for text in texts for digest in _REFERENCE.findall(text)}


def pins_of(table: Table, row: Row) -> set[str]:
    return pins_in(row._mapping[name] for name in ROOTS[table.name])


def root_tables() -> list[Table]:
    return [table for table in all_tables().sorted_tables if table.name != "nouns" and ROOTS[table.name]]


def rows(database: Database, table: Table, *where: Any) -> Iterator[Row]:
    for page in pages(database.run, table, *where):
        yield from page
