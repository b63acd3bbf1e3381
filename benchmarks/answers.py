"""Holds each tool's rows against plain DuckDB's."""

import hashlib
import math
import pickle
import sys
from collections.abc import Mapping
from decimal import Decimal
from pathlib import Path
from typing import Any

import duckdb

from benchmarks.contenders import Answers, with_duckdb


def expected(data: Path, tables: Mapping[str, Path], queries: Mapping[str, str]) -> Answers:
    """Plain DuckDB's answers. They are kept beside the generated data, since the largest take a minute."""
    key = hashlib.sha256(repr((duckdb.__version__, tables, queries)).encode()).hexdigest()[:16]
    if not (kept := data / f"answers-{key}.pickle").exists():
        plain = with_duckdb.Queries(data, tables)
        plain.write(queries)
        plain.run()
        kept.write_bytes(pickle.dumps(plain.answers()))
    return pickle.loads(kept.read_bytes())


def require_same(tool: str, found: Answers, right: Answers) -> None:
    """The same rows in any order, since a table has none. Floats may differ by their order of summing."""
    for name, rows in right.items():
        if not rows or len(found[name]) != len(rows):
            sys.exit(f"{tool} gave {len(found[name])} rows for {name}, and plain DuckDB {len(rows)}")
        for theirs, plain in zip(sorted(found[name], key=_order), sorted(rows, key=_order), strict=True):
            if len(theirs) != len(plain) or not all(map(_same, theirs, plain)):
                sys.exit(f"{tool} gave {theirs} for {name}, where plain DuckDB gave {plain}")


def _order(row: tuple[Any, ...]) -> list[str]:
    return [f"{float(cell):.9g}" if isinstance(cell, float | Decimal) else str(cell) for cell in row]


def _same(a: Any, b: Any) -> bool:
    inexact = isinstance(a, float) or isinstance(b, float)
    return bool(a == b) or (inexact and None not in (a, b) and math.isclose(a, b, rel_tol=1e-9))
