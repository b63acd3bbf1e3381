"""The quality rules, where their rows come from a dataset. They give datasets, and never load a whole one."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import polars as pl

from verbfleet.data.datasets.conversions import as_records
from verbfleet.data.datasets.database import DATABASE, ROW_NUMBER, data_errors, read_parquet, select_from
from verbfleet.data.datasets.pages import json_rows
from verbfleet.data.datasets.storage import write_dataset
from verbfleet.data.datasets.values import Dataset, identifier
from verbfleet.data.markup import display_text
from verbfleet.data.nodes import quality
from verbfleet.data.nodes.declare import dataset_form
from verbfleet.data.nodes.validate import schema_contract
from verbfleet.data.ports import Outputs
from verbfleet.data.records.columns import find_column, listed
from verbfleet.data.records.values import Records
from verbfleet.data.steps import StepFailure

BATCH_CELLS = 500_000
ROW = identifier(ROW_NUMBER)


@dataset_form("validate.null_rate")
def null_rate_in_place(rows: Dataset, **params: Any) -> Outputs:
    return _by_batches(quality.null_rate_rule, rows, params["fields"], **params)


@dataset_form("validate.range")
def range_in_place(rows: Dataset, **params: Any) -> Outputs:
    return _by_batches(quality.range_rule, rows, [params["field"]], **params)


@dataset_form("validate.allowed_values")
def allowed_values_in_place(rows: Dataset, **params: Any) -> Outputs:
    return _by_batches(quality.allowed_values_rule, rows, [params["field"]], **params)


@dataset_form("validate.pattern")
def pattern_in_place(rows: Dataset, **params: Any) -> Outputs:
    return _by_batches(quality.pattern_rule, rows, [params["field"]], **params)


@dataset_form("validate.unique")
def unique_in_place(rows: Dataset, *, fields: list[str], max_rate: float, on_violation: str) -> Outputs:
    if not fields:
        raise StepFailure("fields is empty; name the columns that identify a row")
    names = _columns_named(rows, fields)
    key = ", ".join(map(identifier, names))
    whole = " AND ".join(f"{identifier(name)} IS NOT NULL" for name in names)
    place = f"row_number() OVER (PARTITION BY {key} ORDER BY {ROW})"
    repeats = f"SELECT {ROW} FROM {_numbered(rows)} WHERE {whole} QUALIFY {place} > 1"
    return _outputs(rows, names, repeats, f"the key {listed(fields)} repeats", max_rate, on_violation)


@dataset_form("validate.schema_contract")
def schema_contract_in_place(rows: Dataset, **params: Any) -> Outputs:
    """Every row of a dataset has every column, so its schema and its length decide."""
    absent = pl.repeat(None, rows.rows, eager=True)
    outline = Records(dict.fromkeys(rows.names, absent), rows.rows)
    if DATABASE.get().schema_only:
        _columns_named(rows, params["required_fields"] if params["strict"] else [])
        return {"rows": rows}
    outputs = schema_contract(outline, **params)
    kept = outputs["rows"].height == rows.rows
    return {
        **outputs,
        "rows": rows if kept else write_dataset(DATABASE.get(), f"FROM ({select_from(rows)}) LIMIT 0"),
    }


def _by_batches(
    rule: Callable[..., Outputs], rows: Dataset, named: Sequence[str], /, **params: Any
) -> Outputs:
    """The rule for records judges a batch of the named columns at a time, so both forms mean the same."""
    database, names = DATABASE.get(), _columns_named(rows, named)
    columns = ", ".join(map(identifier, dict.fromkeys(names or rows.names[:1])))
    step, fault, paths = BATCH_CELLS // max(len(names), 1), "", []
    for start in range(0, rows.rows, step):
        window = f"{ROW} >= {start} AND {ROW} < {start + step}"
        batch = write_dataset(database, f"SELECT {columns} FROM {_numbered(rows)} WHERE {window}")
        try:
            rule(as_records(batch), **{**params, "max_rate": 0, "on_violation": "fail"})
        except quality.RuleBroken as broken:
            fault = broken.fault
            paths.append(database.new_path())
            with Path(paths[-1]).open("wb") as file:
                (broken.offends.arg_true().cast(pl.Int64) + start).to_frame(ROW_NUMBER).write_parquet(file)
        Path(batch.paths[0]).unlink()
    found = f"FROM {read_parquet(paths)}" if paths else f"SELECT 0::BIGINT AS {ROW} LIMIT 0"
    return _outputs(rows, names, found, fault, params["max_rate"], params["on_violation"])


def _outputs(
    rows: Dataset, names: list[str], offenders: str, fault: str, max_rate: float, on_violation: str
) -> Outputs:
    """`offenders` is a query for the numbers of the rows that break the rule."""
    database = DATABASE.get()
    others = tuple(column for column in rows.columns if column[0].lower() != "row_number")
    if database.schema_only:
        return {"rows": rows, "offending": Dataset((*others, ("row_number", "BIGINT")), 0)}
    cells = ", ".join([*(identifier(name) for name, _ in others), f"{ROW} + 1 AS row_number"])
    with data_errors():
        database.fetch(f'CREATE OR REPLACE TEMP TABLE "verbfleet offenders" AS {offenders}')
        join = f'JOIN "verbfleet offenders" USING ({ROW}) ORDER BY {ROW}'
        offending = write_dataset(database, f"SELECT {cells} FROM {_numbered(rows)} SEMI {join}")
        shown = Dataset(tuple(c for c in offending.columns if c[0] in (*names, "row_number")), 0)
        first = json_rows(
            database, shown, f"FROM ({select_from(offending)}) LIMIT {quality.MOST_OFFENDERS_SHOWN}"
        )
        examples = [(row["row_number"], [_shown(row.get(name)) for name in names]) for row in first]
        report = quality.verdict(fault, offending.rows, rows.rows, examples, max_rate, on_violation)
        if on_violation == "drop" and offending.rows:
            rows = write_dataset(database, f"SELECT * EXCLUDE ({ROW}) FROM {_numbered(rows)} ANTI {join}")
    return {"rows": rows, "offending": offending, "rule_report": report}


def _shown(cell: Any) -> str | None:
    return None if cell is None else display_text(cell)


def _columns_named(rows: Dataset, fields: Sequence[str]) -> list[str]:
    outline = Records(dict.fromkeys(rows.names, pl.Series([None])), 1)
    return [find_column(outline, field) for field in fields]


def _numbered(rows: Dataset) -> str:
    return f"({select_from(rows, numbered=True)})"
