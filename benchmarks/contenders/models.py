"""What dbt and SQLMesh both need to take a query as a model."""

from collections.abc import Mapping
from pathlib import Path

import sqlglot
from sqlglot import exp


def reading(query: str, relations: Mapping[str, str]) -> str:
    """The query with each table replaced by the text that stands for it, and with every column named."""
    tree = sqlglot.parse_one(query, dialect="duckdb")
    for table in list(tree.find_all(exp.Table)):
        if table.name in relations:
            table.replace(exp.var(f"{relations[table.name]} AS {table.alias_or_name}"))
    for number, column in enumerate(tree.selects):
        if not column.output_name:
            column.replace(column.as_(f"column_{number}"))
    return tree.sql(dialect="duckdb")


def save(path: Path, text: str) -> None:
    """Leaves an unchanged file untouched, as an editor would."""
    if not path.exists() or path.read_text() != text:
        path.parent.mkdir(exist_ok=True)
        path.write_text(text)
