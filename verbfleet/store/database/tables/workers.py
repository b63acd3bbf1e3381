from sqlalchemy import Column, Double, Integer, String, Table

from verbfleet.store.database.tables import SCHEMA

workers = Table(
    "workers",
    SCHEMA,
    Column("id", String, primary_key=True),
    Column("name", String, nullable=False),
    # Each name has a space on both sides.
    Column("queues", String, nullable=False),
    Column("concurrency", Integer, nullable=False),
    Column("release", Integer, nullable=False),
    Column("sandbox", String, nullable=False),
    # Each pack that it has or could not load, as JSON.
    Column("packs", String),
    # The sets of nodes that it has all of, separated by spaces.
    Column("node_sets", String),
    Column("started_at", Double, nullable=False),
    Column("seen_at", Double, nullable=False),
    Column("alive_until", Double, nullable=False),
    # Since when it has reached the database without a gap.
    Column("steady_since", Double, nullable=False),
)
"""One start of one worker."""
