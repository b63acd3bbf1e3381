"""Nodes that work on datasets: a query, a query as a rule, and reading a file."""

from typing import Any

from verbfleet.data.datasets.database import DATABASE
from verbfleet.data.datasets.files import read_dataset
from verbfleet.data.datasets.pages import read_page
from verbfleet.data.datasets.partitions import merge
from verbfleet.data.datasets.queries import run_query
from verbfleet.data.datasets.values import InputFile
from verbfleet.data.formats.tables import TableOptions
from verbfleet.data.nodes.declare import SelfTest, node, params_of
from verbfleet.data.nodes.ingest import csv_rows
from verbfleet.data.ports import Outputs
from verbfleet.data.records.columns import counted
from verbfleet.data.records.values import json_text
from verbfleet.data.steps import GateFailure, note
from verbfleet.schemas.contract import Param, Port

MOST_OFFENDERS_SHOWN = 3


@node(
    "sql.query",
    inputs=[],
    outputs=[Port("rows", "dataset", "The query's result.")],
    params=[Param("sql", "str", "One SELECT statement, in DuckDB's dialect.", required=True, format="sql")],
    tests=[
        SelfTest(
            "adds money exactly, and orders what the query leaves open",
            {},
            {"rows": [{"shop": "a", "total": 0.3}, {"shop": "b", "total": 5.0}]},
            {
                "sql": "select shop, sum(n) as total "
                "from (values ('b', 5), ('a', 0.1), ('a', 0.2)) t(shop, n) group by 1"
            },
        )
    ],
)
def query(sql: str, **named: Any) -> Outputs:
    """Run a read-only SQL query on datasets.

    A step with `sql` needs no `node_id`. Each table that the query names is an input port: another step, or
    else an input of the run. Each `$name` is a further parameter.
    [SQL steps](../guides/sql.md) has the rules.
    """
    return {"rows": run_query(sql, named)}


@node(
    "validate.query",
    inputs=[],
    outputs=[
        Port("offending", "dataset", "The rows that the query found."),
        Port("rule_report", "metrics", "`violation_count` and `passed` (1 or 0)."),
    ],
    params=[
        Param("sql", "str", "A SELECT that finds the rows that break the rule.", required=True, format="sql"),
        Param("max_count", "int", "How many rows it may find while the rule still passes.", 0, min_value=0),
        Param(
            "on_violation",
            "str",
            "Above `max_count`, `fail` blocks the run and `warn` leaves a note.",
            "fail",
            choices=("fail", "warn"),
        ),
    ],
    tests=[
        SelfTest(
            "reports what the query finds",
            {},
            {"offending": [{"n": 2}], "rule_report": {"violation_count": 1, "passed": 0}},
            {"sql": "select * from range(3) t(n) where n > 1", "on_violation": "warn"},
        )
    ],
)
def query_rule(sql: str, *, max_count: int, on_violation: str, **named: Any) -> Outputs:
    """Require that a query finds no rows, as a dbt test does.

    Its tables and `$name` parameters are those of `sql.query`. It can check what the other rules cannot, such
    as that every order has a customer, or that two totals agree.
    """
    offending = run_query(sql, named)
    passed = offending.rows <= max_count
    if not passed:
        first = ", ".join(
            json_text(row)[:200] for row in read_page(DATABASE.get(), offending, 0, MOST_OFFENDERS_SHOWN)
        )
        allowed = f" (max_count is {max_count:,})" if max_count else ""
        verdict = f"the rule's query found {counted(offending.rows, 'row')}{allowed}, starting with {first}"
        if on_violation == "fail":
            raise GateFailure(f"{verdict}. Set on_violation to warn to get them all as `offending`")
        note(f"{verdict}.")
    return {"offending": offending, "rule_report": {"violation_count": offending.rows, "passed": int(passed)}}


@node(
    "ingest.dataset",
    inputs=[Port("file", "file", "A CSV, JSON, JSON Lines or Parquet file, or a workbook.")],
    outputs=[Port("rows", "dataset", "Its rows, typed by column.")],
    params=[
        Param(
            "types",
            "str_map",
            "DuckDB types by column, such as `{zip: VARCHAR}`. The rest are worked out.",
            {},
        ),
        Param("sheet", "str", "A workbook's sheet, by name or by number from 1. Empty for the first.", ""),
        *params_of(csv_rows),
    ],
    tests=[
        SelfTest(
            "keeps a code, and reads a declared type",
            {"file": "depot;kg;crates\n0042;1,50;3\n"},
            {"rows": [{"depot": "0042", "kg": 1.5, "crates": "3"}]},
            {"types": {"crates": "VARCHAR"}},
        )
    ],
)
def dataset(file: InputFile | list[InputFile], *, types: dict[str, str], **options: Any) -> Outputs:
    """Read a file as a typed dataset, with options.

    A file that is bound straight to a query's table is read in the same way, with the defaults. Give the
    file under the step's id, as in `-i orders=orders.xlsx`. Of a folder or a glob, each file is read
    alone and becomes a partition. [Files](files.md) has the rules.
    """
    plain: dict[str, Any] = {
        name: tuple(value) if isinstance(value, list) else value for name, value in options.items()
    }
    if isinstance(file, list):
        return {"rows": merge([read_dataset(one, TableOptions(**plain), types) for one in file])}
    return {"rows": read_dataset(file, TableOptions(**plain), types)}
