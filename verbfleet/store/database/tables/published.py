from sqlalchemy import Column, Double, Integer, String, Table

from verbfleet.store.database.tables import SCHEMA

recipe_names = Table(
    "recipe_names",
    SCHEMA,
    Column("scope", String, primary_key=True),
    Column("name", String, primary_key=True),
    # The version that the name stands for. Null once it is unpublished.
    Column("live", Integer),
)

recipe_versions = Table(
    "recipe_versions",
    SCHEMA,
    Column("scope", String, primary_key=True),
    Column("name", String, primary_key=True),
    Column("version", Integer, primary_key=True),
    Column("title", String, nullable=False),
    Column("pin", String, nullable=False),
    # As JSON. A noun would not do: its keys are sorted, which reorders the columns of samples.
    Column("document", String, nullable=False),
    Column("actor", String),
    Column("created_at", Double, nullable=False),
)
"""Rows are only added, so `name@version` always means the same recipe."""

drafts = Table(
    "drafts",
    SCHEMA,
    Column("scope", String, primary_key=True),
    Column("name", String, primary_key=True),
    Column("title", String, nullable=False),
    Column("pin", String, nullable=False),
    Column("actor", String),
    Column("saved_at", Double, nullable=False),
)
