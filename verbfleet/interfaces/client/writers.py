"""Writing records as CSV, JSON Lines or Parquet, a part at a time."""

import csv
import json
import re
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any, Literal

from verbfleet.schemas.canonical import JsonObject, canonical, compact

Parts = Callable[[], Iterable[bytes]]

_FORMULA = re.compile(r"[\t\r\n]|\s*[-=+@\uff0b\uff0d\uff1d\uff20]")
_NEGATIVE_NUMBER = re.compile(r"-(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?")


def write_records(
    parts: Parts,
    columns: Sequence[str],
    path: Path,
    file_format: Literal["csv", "plain-csv", "jsonl", "parquet"],
) -> None:
    """Write the rows that `parts()` yields as JSON arrays. `path` changes only once all are written."""
    writers: dict[str, Callable[[Parts, Sequence[str], Path], None]] = {
        "csv": partial(_write_csv, spell=_guarded_cell),
        "plain-csv": partial(_write_csv, spell=_plain_cell),
        "jsonl": _write_json_lines,
        "parquet": _write_parquet,
    }
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".verbfleet-") as scratch:
        draft = Path(scratch) / "records"
        writers[file_format](parts, columns, draft)
        draft.replace(path)


def _batches(parts: Parts) -> Iterator[list[JsonObject]]:
    return map(json.loads, parts())


def _write_json_lines(parts: Parts, columns: Sequence[str], path: Path) -> None:
    with path.open("wb") as file:
        for rows in _batches(parts):
            file.writelines(
                compact({name: row[name] for name in columns if name in row}) + b"\n" for row in rows
            )


def _write_csv(parts: Parts, columns: Sequence[str], path: Path, spell: Callable[[Any], Any]) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        if not columns:
            return
        writer = csv.writer(file)
        writer.writerow(map(spell, columns))
        for rows in _batches(parts):
            writer.writerows([spell(row.get(name)) for name in columns] for row in rows)


def _guarded_cell(cell: Any) -> Any:
    is_formula = type(cell) is str and _FORMULA.match(cell) and not _NEGATIVE_NUMBER.fullmatch(cell)
    return f"'{cell}" if is_formula else _plain_cell(cell)


def _plain_cell(cell: Any) -> Any:
    return _as_text(cell) if isinstance(cell, bool | list | dict) else cell


def _as_text(cell: Any) -> str | None:
    return cell if cell is None or isinstance(cell, str) else canonical(cell).decode()


def _write_parquet(parts: Parts, columns: Sequence[str], path: Path) -> None:
    import polars as pl

    kinds = _column_kinds(parts, columns)
    dtypes = {bool: pl.Boolean, int: pl.Int64, float: pl.Float64, str: pl.String}
    schema = {name: dtypes[kind] for name, kind in kinds.items()}
    pieces = [path.with_name("piece-0")]
    pl.DataFrame(schema=schema).write_parquet(pieces[0])
    for rows in _batches(parts):
        cells = {name: [row.get(name) for row in rows] for name in columns}
        cells |= {name: list(map(_as_text, cells[name])) for name in columns if kinds[name] is str}
        pieces.append(path.with_name(f"piece-{len(pieces)}"))
        pl.DataFrame(cells, schema=schema).write_parquet(pieces[-1], compression="lz4")
    pl.scan_parquet(pieces, glob=False, hive_partitioning=False).sink_parquet(path)


def _column_kinds(parts: Parts, columns: Sequence[str]) -> dict[str, type]:
    """The one type that holds every cell of each column exactly. Text holds anything."""
    found: dict[str, set[type]] = {name: set() for name in columns}
    largest = dict.fromkeys(columns, 0)
    for rows in _batches(parts):
        for name in columns:
            cells = [row.get(name) for row in rows]
            found[name].update(map(type, cells))
            if integers := [cell for cell in cells if type(cell) is int]:
                largest[name] = max(largest[name], max(integers), ~min(integers))
    return {name: _common_kind(found[name] - {type(None)}, largest[name]) for name in columns}


def _common_kind(kinds: set[type], largest_integer: int) -> type:
    if kinds == {bool}:
        return bool
    if kinds == {int} and largest_integer < 2**63:
        return int
    return float if kinds in ({float}, {int, float}) and largest_integer < 2**53 else str
