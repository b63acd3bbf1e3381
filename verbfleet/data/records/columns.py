"""Finding a column by name, and making new records from old."""

import json
import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Sequence
from difflib import get_close_matches
from functools import reduce
from typing import Any

import polars as pl

from verbfleet.data.records.cells import INVISIBLE_CHARACTERS
from verbfleet.data.records.selections import keep_cells
from verbfleet.data.records.series import (
    count_true,
    fill_nulls,
    is_present,
    largest_magnitude,
    nulls,
    repeated,
)
from verbfleet.data.records.spelling import json_texts
from verbfleet.data.records.values import (
    ABSENT,
    JSON_CELLS,
    LARGEST_EXACT_INTEGER,
    MIXED_NUMBERS,
    Records,
    column_cells,
    column_from_cells,
    column_parts,
    json_column,
    mixed_column,
)
from verbfleet.data.steps import StepFailure, UnknownColumn, note

MOST_NAMES_LISTED = 30
LONGEST_QUOTATION = 60


def quoted(text: str) -> str:
    """Users' text in a message: on one line, and short."""
    return repr(text if len(text) <= LONGEST_QUOTATION else text[:LONGEST_QUOTATION] + "…")


def listed(names: Iterable[str]) -> str:
    names = list(names)
    more = len(names) - MOST_NAMES_LISTED
    return ", ".join(map(quoted, names[:MOST_NAMES_LISTED])) + (f" and {more} more" if more > 0 else "")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def loose_name(name: str) -> str:
    visible = re.sub(f"[{INVISIBLE_CHARACTERS}]", "", unicodedata.normalize("NFC", name))
    return re.sub(r"[\s_-]", "_", visible.strip().casefold())


def has_no_data(rows: Records) -> bool:
    """Whether there are no rows and the columns are unknown, as for an empty file or `[]`."""
    return not rows.height and not rows.columns


def match_column(rows: Records, name: str) -> str | None:
    """The column's own name: an exact match, else the only loose one, else a path such as `order.total`."""
    if name in rows.columns:
        return name
    matches = [column for column in rows.columns if loose_name(column) == loose_name(name)]
    if len(matches) > 1:
        raise StepFailure(f"{quoted(name)} could mean any of the columns {listed(matches)}; spell it exactly")
    if has_no_data(rows):
        note("There is no data at all, so the names of columns could not be checked.")
        return name
    if not matches and (cells := _nested_cells(rows, name)) is not None:
        return name if not rows.height or any(cell is not ABSENT for cell in cells) else None
    return next(iter(matches), None)


def _nested_cells(rows: Records, path: str) -> Iterator[Any] | None:
    """The cells at a path into a column of objects and lists, or None if no such column begins it."""
    for dot in re.finditer(r"\.", path):
        wanted = loose_name(path[: dot.start()])
        for name, column in rows.columns.items():
            if loose_name(name) == wanted and (
                column.dtype == JSON_CELLS or column.null_count() == rows.height
            ):
                keys = path[dot.end() :].split(".")
                return (reduce(_member, keys, json.loads(text or "null")) for text in json_texts(column))
    return None


def _member(holder: Any, key: str) -> Any:
    if isinstance(holder, list) and key.isdecimal() and int(key) < len(holder):
        return holder[int(key)]
    if not isinstance(holder, dict):
        return ABSENT
    if key in holder:
        return holder[key]
    matches = [other for other in holder if loose_name(other) == loose_name(key)]
    return holder[matches[0]] if len(matches) == 1 else ABSENT


def _known_names(rows: Records) -> list[str]:
    """The columns, and the paths into the objects of the first rows."""
    nested = (
        f"{name}.{key}"
        for name, column in rows.columns.items()
        if column.dtype == JSON_CELLS
        for cell in column_cells(column.head(10))
        if isinstance(cell, dict)
        for key in cell
    )
    return list(dict.fromkeys([*rows.columns, *nested]))


def describe_unknown(name: str, known: Iterable[str], noun: str) -> str:
    by_loose_name = {loose_name(item): item for item in known}
    close = get_close_matches(loose_name(name), by_loose_name, n=1)
    suggestion = f" (did you mean {quoted(by_loose_name[close[0]])}?)" if close else ""
    others = f"the {noun}s are {listed(known)}" if by_loose_name else f"there are no {noun}s"
    return f"there is no {noun} {quoted(name)}{suggestion}; {others}"


def find_column(rows: Records, name: str) -> str:
    found = match_column(rows, name)
    if found is None:
        raise UnknownColumn(describe_unknown(name, _known_names(rows), "column"))
    return found


def column_of(rows: Records, name: str) -> pl.Series:
    column = rows.columns.get(find_column(rows, name))
    if column is not None:
        return column
    return column_from_cells([None if cell is ABSENT else cell for cell in _nested_cells(rows, name) or ()])


def with_column(rows: Records, name: str, column: pl.Series) -> Records:
    """The rows with a column added, or put in the place of one of the same name."""
    if has_no_data(rows):
        return rows  # One known column would make every other name an error.
    collisions = {other: example for other, example in rows.collisions.items() if other != name}
    return Records({**rows.columns, name: column}, rows.height, collisions)


def each_column(rows: Records, change: Callable[[pl.Series], pl.Series], height: int) -> Records:
    return Records({name: change(column) for name, column in rows.columns.items()}, height, rows.collisions)


def slice_rows(rows: Records, start: int, length: int) -> Records:
    height = max(0, min(length, rows.height - start))
    return each_column(rows, lambda c: c.slice(start, height), height) if height < rows.height else rows


def keep_rows(rows: Records, mask: pl.Series) -> Records:
    """The rows that the mask marks. A null marks none."""
    height = count_true(mask)
    return each_column(rows, lambda c: keep_cells(c, mask), height) if height < rows.height else rows


def split_rows(rows: Records, mask: pl.Series) -> tuple[Records, Records]:
    """The rows that the mask marks, and all the others."""
    mask = fill_nulls(mask, False)
    return keep_rows(rows, mask), keep_rows(rows, ~mask)


def take_rows(rows: Records, positions: pl.Series) -> Records:
    """The rows at these positions. A null position gives a row of nulls."""

    def take(column: pl.Series) -> pl.Series:
        if column.dtype == MIXED_NUMBERS:
            numbers, whole = column_parts(column)
            return mixed_column(numbers.gather(positions), fill_nulls(whole.gather(positions), False))
        if column.dtype == JSON_CELLS:
            texts = column_parts(column)[0].gather(positions)
            return json_column(texts.zip_with(positions.is_not_null(), repeated("null", len(texts))))
        return column.gather(positions)

    return each_column(rows, take, len(positions))


def is_absent(column: pl.Series) -> pl.Series:
    return column_parts(column)[0].is_null() if column.dtype == JSON_CELLS else repeated(False, len(column))


def is_null_or_absent(column: pl.Series) -> pl.Series:
    if column.dtype == JSON_CELLS:
        return fill_nulls(column_parts(column)[0] == "null", True)
    return (column_parts(column)[0] if column.dtype == MIXED_NUMBERS else column).is_null()


def in_one_type(columns: Sequence[pl.Series]) -> list[pl.Series]:
    """The same cells in columns of one dtype, so that they can be merged."""
    dtypes = {column.dtype for column in columns if column.null_count() < len(column)}
    if len(dtypes) <= 1 and not any(dtype.is_nested() for dtype in dtypes):
        dtype = dtypes.pop() if dtypes else columns[0].dtype
        return [column if column.dtype == dtype else nulls(dtype, len(column)) for column in columns]
    if all(map(fits_mixed_numbers, columns)):
        return list(map(as_mixed_numbers, columns))
    return [json_column(json_texts(column)) for column in columns]


def fits_mixed_numbers(column: pl.Series) -> bool:
    if column.dtype == pl.Int64:
        return bool(largest_magnitude(column) <= LARGEST_EXACT_INTEGER)
    return column.dtype in (pl.Float64, MIXED_NUMBERS)


def as_mixed_numbers(column: pl.Series) -> pl.Series:
    if column.dtype == MIXED_NUMBERS:
        return column
    whole = is_present(column) if column.dtype == pl.Int64 else repeated(False, len(column))
    return mixed_column(column.cast(pl.Float64), whole)


def choose_cells(mask: pl.Series, chosen: pl.Series, other: pl.Series) -> pl.Series:
    """Cells from `chosen` where the mask is true, else from `other`. Each keeps its type."""
    if not mask.any():
        return other
    if mask.all():
        return chosen
    chosen, other = in_one_type([chosen, other])
    return chosen.zip_with(mask, other)


def named_columns(pairs: Iterable[tuple[str, pl.Series]]) -> dict[str, pl.Series]:
    """Columns by name, where a repeated name would lose one."""
    columns: dict[str, pl.Series] = {}
    for name, column in pairs:
        if name in columns:
            raise StepFailure(f"two columns of the result would be named {quoted(name)}")
        columns[name] = column
    return columns


class CellFailure(StepFailure):
    """One cell is at fault. A reader that saw only a summary of the column adds the cell's place later."""

    def __init__(self, column: str, cell: str, place: str, fault: str) -> None:
        super().__init__(f"column {quoted(column)}, {place}: {quoted(cell)} {fault}")
        self.column, self.cell, self.fault = column, cell, fault
