"""A dataset's rows as JSON, a page at a time, and as a CSV or JSON Lines file."""

import json
from typing import Any

from verbfleet.data.datasets.database import ROW_NUMBER, Database, select_from
from verbfleet.data.datasets.storage import write_dataset
from verbfleet.data.datasets.values import Dataset, identifier, literal
from verbfleet.schemas.canonical import number_or_text

Row = dict[str, Any]

FORMULA = r"^(?:[\t\r\n]|\s*[-=+@＋－＝＠])"  # noqa: RUF001
NEGATIVE_NUMBER = r"-(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?"


def read_page(database: Database, dataset: Dataset, offset: int, limit: int) -> list[Row]:
    row = identifier(ROW_NUMBER)
    window = f"{row} >= {offset:d} AND {row} < {offset + limit:d} ORDER BY {row}"
    return json_rows(database, dataset, f"FROM ({select_from(dataset, numbered=True)}) WHERE {window}")


def json_rows(database: Database, dataset: Dataset, source: str) -> list[Row]:
    """The dataset's columns from `source`, a FROM clause. A decimal that a float cannot hold is text."""
    cells = ", ".join(_as_json(identifier(name), kind) for name, kind in dataset.columns)
    return [
        {
            name: json.loads(text, parse_float=number_or_text, parse_constant=str)
            for name, text in zip(dataset.names, row, strict=True)
        }
        for row in database.fetch(f"SELECT {cells} {source}")
    ]


def export(database: Database, dataset: Dataset, file_format: str) -> str:
    """Writes it as `jsonl`, `csv` (safe for a spreadsheet), `plain-csv` or `parquet`. Returns the path."""
    if file_format == "parquet":
        return write_dataset(database, select_from(dataset)).paths[0]
    path, columns = database.new_path(), [(identifier(name), name, kind) for name, kind in dataset.columns]
    if file_format == "jsonl":
        members = [
            f"{literal(json.dumps(name, ensure_ascii=False) + ':')} || {_as_json(cell, kind)}"
            for cell, name, kind in columns
        ]
        cells = [f"'{{' || concat_ws(',', {', '.join(members)}) || '}}'"]
        options = "HEADER false, QUOTE '', ESCAPE ''"
    else:
        guard = guarded if file_format == "csv" else str
        cells = [
            f"{_as_csv(cell, kind, guard)} AS {identifier(_header(database, name, guard))}"
            for cell, name, kind in columns
        ]
        options = r"HEADER true, NEW_LINE '\r\n'"
    select = f"SELECT {', '.join(cells)} FROM ({select_from(dataset)})"
    database.fetch(f"COPY ({select}) TO {literal(path)} (FORMAT csv, {options})")
    return path


def _as_json(cell: str, kind: str) -> str:
    if kind.startswith("DECIMAL") and "[" not in kind:
        text = f"{cell}::VARCHAR"
    elif kind in ("DOUBLE", "FLOAT"):
        text = f"if(isfinite({cell}), {cell}::VARCHAR, '\"' || {cell} || '\"')"
    elif kind.startswith("TIMESTAMP") and "[" not in kind:
        text = f"to_json({_iso(cell)})::VARCHAR"
    else:
        text = f"to_json({cell})::VARCHAR"
    return f"coalesce({text}, 'null')"


def _iso(cell: str) -> str:
    return rf"regexp_replace(regexp_replace({cell}::VARCHAR, ' (\d)', 'T\1'), '\+00$', '+00:00')"


def _as_csv(cell: str, kind: str, guard: Any) -> str:
    if kind.endswith("]") or kind.startswith(("STRUCT", "MAP", "TUPLE")):
        return f"to_json({cell})::VARCHAR"
    return str(guard(f"{cell}::VARCHAR")) if kind in ("VARCHAR", "BLOB") or kind.startswith("ENUM") else cell


def guarded(text: str) -> str:
    """An apostrophe keeps a spreadsheet from taking text for a formula."""
    is_number = f"regexp_full_match({text}, {literal(NEGATIVE_NUMBER)})"
    is_formula = f"regexp_matches({text}, {literal(FORMULA)}) AND NOT {is_number}"
    return f"if({is_formula}, '''' || {text}, {text})"


def _header(database: Database, name: str, guard: Any) -> str:
    return name if name[:1].isalnum() else str(database.fetch(f"SELECT {guard(literal(name))}")[0][0])
