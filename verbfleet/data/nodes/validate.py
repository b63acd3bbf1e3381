"""Checking the shape of rows and the value of a metric, and splitting rows for an honest evaluation."""

import hashlib
from typing import Any

import polars as pl

from verbfleet.data.nodes.declare import SelfTest, node
from verbfleet.data.ports import Outputs, metric_value
from verbfleet.data.records.cells import visible_text
from verbfleet.data.records.columns import (
    column_of,
    counted,
    describe_unknown,
    is_absent,
    keep_rows,
    match_column,
    quoted,
    split_rows,
)
from verbfleet.data.records.conditions import COMPARISONS
from verbfleet.data.records.rounding import share_of
from verbfleet.data.records.series import count_true, fill_nulls, first_row, map_distinct, repeated
from verbfleet.data.records.values import Records
from verbfleet.data.records.views import as_written_keys
from verbfleet.data.steps import GateFailure, StepFailure, note
from verbfleet.schemas.contract import Param, Port

HOLDOUT_BUCKETS = 10_000
COMPARISON_WORDS = {"gt": "above", "gte": "at least", "lt": "below", "lte": "at most", "eq": "equal to"}


@node(
    "validate.schema_contract",
    inputs=[Port("rows", "records", "The rows to check.")],
    outputs=[
        Port("rows", "records", "The rows that have every required key."),
        Port("contract_report", "metrics", "`valid_rows`, `violation_count` and `passed` (1 or 0)."),
    ],
    params=[
        Param(
            "required_fields",
            "str_list",
            "The keys that every row must have.",
            required=True,
            format="column",
        ),
        Param("min_rows", "int", "The fewest rows to accept.", 1, min_value=0, max_value=100_000),
        Param("strict", "bool", "Fail on a violation, instead of dropping the row.", True),
    ],
    tests=[
        SelfTest(
            "drops a row without the key, and keeps a null",
            {"rows": [{"id": None}, {}]},
            {"rows": [{"id": None}], "contract_report": {"valid_rows": 1, "violation_count": 1, "passed": 0}},
            {"required_fields": ["id"], "strict": False},
        )
    ],
)
def schema_contract(rows: Records, *, required_fields: list[str], min_rows: int, strict: bool) -> Outputs:
    """Require certain columns, and a least number of rows.

    A row violates the contract if it lacks a required key; a key whose value is null is there. When `strict`,
    a violation or too few rows fails the step. Otherwise violating rows are dropped with a note, and too few
    rows gives no rows and one violation.
    """
    if rows.height < min_rows:
        faults = [f"got {counted(rows.height, 'row')}, but min_rows is {min_rows}"]
        valid, violations = keep_rows(rows, repeated(False, rows.height)), 1
    else:
        faults, lacking = rows_lacking(rows, required_fields)
        valid, violations = keep_rows(rows, ~lacking), count_true(lacking) or len(faults)
    if faults and strict:
        raise (GateFailure if rows.height < min_rows else StepFailure)(faults[0])
    if faults:
        note(f"Dropped {counted(rows.height - valid.height, 'row')}: {faults[0]}.")
    report = {"valid_rows": valid.height, "violation_count": violations, "passed": int(not violations)}
    return {"rows": valid, "contract_report": report}


def rows_lacking(rows: Records, fields: list[str]) -> tuple[list[str], pl.Series]:
    faults, lacking = [], repeated(False, rows.height)
    for field in fields:
        if match_column(rows, field) is None:
            return [describe_unknown(field, rows.columns, "column")], repeated(True, rows.height)
        if (absent := is_absent(column_of(rows, field))).any():
            where = f"{counted(count_true(absent), 'row')}, first from row {first_row(absent)}"
            faults.append(f"the required key {quoted(field)} is absent from {where}")
            lacking |= absent
    return faults, lacking


@node(
    "validate.holdout_split",
    inputs=[Port("rows", "records", "The rows to split.")],
    outputs=[
        Port("train_rows", "records", "The rows to fit on."),
        Port("holdout_rows", "records", "The rows to evaluate on."),
        Port("split_stats", "metrics", "`total_count`, `train_count`, `holdout_count` and `holdout_ratio`."),
    ],
    params=[
        Param("key_field", "str", "Rows of one key stay together.", required=True, format="column"),
        Param(
            "holdout_fraction",
            "float",
            "The share of keys to hold out.",
            0.35,
            min_value=0.05,
            max_value=0.95,
        ),
        Param("salt", "str", "Change it to get another split.", "kothar-v1", advanced=True),
    ],
    tests=[
        SelfTest(
            "keeps a key on one side",
            {"rows": [{"id": "c01"}, {"id": "c02"}, {"id": "c01"}]},
            {
                "train_rows": [{"id": "c02"}],
                "holdout_rows": [{"id": "c01"}, {"id": "c01"}],
                "split_stats": {
                    "total_count": 3,
                    "train_count": 1,
                    "holdout_count": 2,
                    "holdout_ratio": 0.666667,
                },
            },
            {"key_field": "id", "holdout_fraction": 0.5, "salt": "ab-eval-v1"},
        )
    ],
)
def holdout_split(rows: Records, *, key_field: str, holdout_fraction: float, salt: str) -> Outputs:
    """Split rows into a training and a holdout set by a hash of their key.

    A key's bucket is the first four bytes of SHA-256(`<salt>:<key>`), big-endian, modulo 10,000; a null key
    is empty text. The lowest buckets are held out. So a key's side does not depend on the other rows, and a
    small input may leave one side empty.
    """
    cutoff = int(holdout_fraction * HOLDOUT_BUCKETS)

    def is_held_out(key: str) -> bool:
        return (
            int.from_bytes(hashlib.sha256(f"{salt}:{key}".encode()).digest()[:4]) % HOLDOUT_BUCKETS < cutoff
        )

    # A key's side must never change, so the hash takes its text as written.
    keys = fill_nulls(as_written_keys(rows, key_field), "")
    if (visible := visible_text(keys)) is not keys and visible.n_unique() < keys.n_unique():
        note(
            f"Keys in {quoted(key_field)} look the same but are stored differently, and may be on both sides."
        )
    holdout, train = split_rows(rows, map_distinct(keys, is_held_out, pl.Boolean))
    stats = {
        "total_count": rows.height,
        "train_count": train.height,
        "holdout_count": holdout.height,
        "holdout_ratio": share_of(holdout.height, rows.height),
    }
    return {"train_rows": train, "holdout_rows": holdout, "split_stats": stats}


@node(
    "validate.assert_metric",
    inputs=[Port("metrics", "metrics", "The figures to check.")],
    outputs=[Port("metrics", "metrics", "The same figures.")],
    params=[
        Param("metric_key", "str", "The figure to check.", required=True),
        Param("op", "str", "How it must compare.", "gte", choices=tuple(COMPARISONS)),
        Param("threshold", "float", "The number to compare with.", required=True),
        Param("strict", "bool", "Fail the step, instead of leaving a note.", True),
    ],
    tests=[
        SelfTest(
            "passes on a metric that is just high enough",
            {"metrics": {"f1": 0.8}},
            {"metrics": {"f1": 0.8}},
            {"metric_key": "f1", "threshold": 0.8},
        )
    ],
)
def assert_metric(
    metrics: dict[str, Any], *, metric_key: str, op: str, threshold: float, strict: bool
) -> Outputs:
    """Block the run unless a metric meets a threshold.

    `eq` means within 1e-9. A metric that is absent or null fails the step, `strict` or not. `missing_count`
    is the exception: nodes leave it out when it is 0, and it is read so.
    """
    value = metric_value({"missing_count": 0, **metrics}, metric_key, "metrics")
    if not COMPARISONS[op](value, threshold):
        verdict = f"{quoted(metric_key)} is {value!r}, but must be {COMPARISON_WORDS[op]} {threshold!r}"
        if strict:
            raise GateFailure(verdict)
        note(f"{verdict}.")
    return {"metrics": metrics}
