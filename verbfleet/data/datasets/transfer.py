"""Rows between a dataset and a user's database. They travel as text, in files that the worker only streams.

A source's file is CSV as PostgreSQL's COPY writes it. A sink gets that too, or JSON arrays for SQLite.
"""

import re
from collections.abc import Mapping, Sequence

from verbfleet.data.datasets.database import Database, select_from
from verbfleet.data.datasets.pages import export, guarded
from verbfleet.data.datasets.storage import ROW_GROUP_ROWS, distinct_names, write_dataset
from verbfleet.data.datasets.values import Dataset, identifier, literal
from verbfleet.data.steps import StepFailure, collecting_notes, note

ANY_DECIMAL = "NUMERIC"
"""Stands for the DECIMAL that holds every cell of a column exactly."""
MAX_DIGITS = 38
ZONED = "TIMESTAMP WITH TIME ZONE"
NULL = r"\N"

_DAY = r"\d{4}-\d\d-\d\d"
_MOMENT = rf"{_DAY}([ T]\d\d:\d\d(:\d\d(\.\d{{1,6}})?)?)?"
SPELLINGS = {
    "BOOLEAN": "[01]",
    "DATE": _DAY,
    "TIME": r"\d\d:\d\d(:\d\d(\.\d{1,6})?)?",
    "TIMESTAMP": _MOMENT,
    ZONED: rf"{_MOMENT}(Z|[+-]\d\d:\d\d)",
}
"""How a cell must look for a type to be chosen over another. A cast alone would drop a time or a zone."""


def import_rows(
    database: Database, path: str, columns: Sequence[tuple[str, Sequence[str]]], longest_line: int
) -> Dataset:
    """Each column gets the first of its types that holds all its cells, or else the last."""
    texts = ", ".join(f"c{place}: 'VARCHAR'" for place in range(len(columns)))
    line = max(longest_line + 16, 2 << 20)
    source = (
        f"read_csv({literal(path)}, columns = {{{texts}}}, auto_detect = false, header = false, delim = ',', "
        f"""quote = '"', escape = '"', new_line = '\\n', nullstr = '{NULL}', allow_quoted_nulls = false, """
        f"parallel = false, max_line_size = {line}, buffer_size = {max(2 * line, 8 << 20)})"
    )
    names = distinct_names([name or "column" for name, _ in columns])
    cells = []
    for place, (name, (_, types)) in enumerate(zip(names, columns, strict=True)):
        kind = _chosen(database, source, f"c{place}", name, types)
        cells.append(f"{_parsed(f'c{place}', kind)} AS {identifier(name)}")
    select = f"SELECT {', '.join(cells)} FROM {source}"
    if any("INTERVAL" in types[0] for _, types in columns):
        with collecting_notes() as notes:
            dataset = write_dataset(database, select)
        if notes:
            note("a negative interval, or one finer than a millisecond, made its column text; cast it back")
        return dataset
    # One thread writes the same bytes for the same rows, and holds only one row group at a time.
    with database.on_one_thread() as alone:
        target = alone.new_path()
        options = f"FORMAT parquet, ROW_GROUP_SIZE {ROW_GROUP_ROWS}"
        [(rows,)] = alone.fetch(f"COPY ({select}) TO {literal(target)} ({options})")
        return Dataset(alone.columns_of(select), rows, (target,))


def _chosen(database: Database, source: str, cell: str, name: str, types: Sequence[str]) -> str:
    for kind in types[:-1]:
        if kind.removesuffix("[]") == ANY_DECIMAL:
            texts = f"SELECT {f'unnest({_items(cell)})' if kind.endswith('[]') else cell} AS n FROM {source}"
            if found := _decimal_for(database, texts):
                return kind.replace(ANY_DECIMAL, found)
            continue
        fits = f"try_cast({cell} AS {kind}) IS NOT NULL"
        if kind.startswith("DECIMAL"):
            fits += f" AND try_cast({cell} AS {kind})::VARCHAR::DOUBLE = try_cast({cell} AS DOUBLE)"
        elif kind in SPELLINGS:
            fits += f" AND regexp_full_match({cell}, {literal(SPELLINGS[kind])})"
        if not database.fetch(f"SELECT 1 FROM {source} WHERE {cell} IS NOT NULL AND NOT ({fits}) LIMIT 1"):
            return kind
    if len(types) > 1:
        wanted = "a DECIMAL of 38 digits" if types[0].startswith(ANY_DECIMAL) else types[0]
        note(f"not every cell of the column {name!r} fits {wanted}, so it is read as {types[-1]}")
    return types[-1]


def _decimal_for(database: Database, texts: str) -> str | None:
    whole, scale = "length(ltrim(split_part(n, '.', 1), '-0'))", "length(split_part(n, '.', 2))"
    [(digits, places, plain)] = database.fetch(
        f"SELECT coalesce(max({whole}), 0), coalesce(max({scale}), 0), "
        f"coalesce(bool_and(regexp_full_match(n, '-?[0-9.]+')), true) FROM ({texts})"
    )
    if not plain or digits + places > MAX_DIGITS:
        return None
    return f"DECIMAL({18 if digits + places <= 18 else MAX_DIGITS},{places})"


def _items(cell: str) -> str:
    return f"""from_json({cell}, '["VARCHAR"]')"""


def _parsed(cell: str, kind: str) -> str:
    if kind.endswith("[]"):
        return f"list_transform({_items(cell)}, lambda item: {_parsed('item', kind[:-2])})"
    if kind == "BLOB":
        return f"unhex({cell}[3:])"
    if kind == "INTERVAL":
        cell = f"replace({cell}, '+', '')"
    elif kind.startswith(("DATE", "TIMESTAMP")):
        cell = rf"if(suffix({cell}, 'BC'), regexp_replace({cell}, '^(\S+)(.*) BC$', '\1 (BC)\2'), {cell})"
    return f"CAST({cell} AS {kind})"


def first_misfit(database: Database, dataset: Dataset, name: str, target: str) -> str | None:
    """A cell of the column that would not come back from the type `target` as it is."""
    cell, kind = identifier(name), dict(dataset.columns)[name]
    if kind == target or target == "VARCHAR" or (target == "JSON" and kind != "VARCHAR"):
        return None
    there = f"try_cast({_exact(cell, kind, target)} AS {target})"
    changed = f"try_cast({_exact(there, target, kind)} AS {kind}) IS DISTINCT FROM {cell}"
    found = database.fetch(f"SELECT {cell}::VARCHAR FROM ({select_from(dataset)}) WHERE {changed} LIMIT 1")
    return str(found[0][0]) if found else None


def _exact(cell: str, kind: str, target: str) -> str:
    """Between a float and another number, by its shortest spelling: a direct cast can miss the last digit."""
    floats = [each in ("FLOAT", "DOUBLE") for each in (kind, target)]
    by_text = all(floats) or (any(floats) and "DECIMAL" in (kind[:7], target[:7]))
    return f"{cell}::VARCHAR" if by_text and kind != target else cell


def _require_keys(database: Database, dataset: Dataset, keys: Sequence[str]) -> None:
    cells, rows = ", ".join(map(identifier, keys)), f"({select_from(dataset)})"
    for key in keys:
        if database.fetch(f"SELECT 1 FROM {rows} WHERE {identifier(key)} IS NULL LIMIT 1"):
            raise StepFailure(f"the key {key!r} is null in some rows, so they could match no row")
    shown = f"concat_ws(', ', {cells})"
    for key, count in database.fetch(
        f"SELECT {shown}, count(*) FROM {rows} GROUP BY {cells} HAVING count(*) > 1 ORDER BY {cells} LIMIT 1"
    ):
        raise StepFailure(f"{count:,} rows have ({key[:200]}) as their keys, which must identify one row")


def export_rows(
    database: Database, dataset: Dataset, dialect: str, types: Mapping[str, str], keys: Sequence[str]
) -> str:
    """The path of a file with the rows, each column cast to its type in `types`."""
    if keys:
        _require_keys(database, dataset, keys)
    cells = [_cast(identifier(name), kind, types[name]) for name, kind in dataset.columns]
    if dialect == "sqlite":
        spelled = (
            _for_sqlite(cell, name, types[name]) for cell, name in zip(cells, dataset.names, strict=True)
        )
        select, options = f"json_array({', '.join(spelled)})", "QUOTE '', ESCAPE ''"
    else:
        select = ", ".join(map(_for_postgresql, cells, map(types.__getitem__, dataset.names)))
        options = f"NULLSTR '{NULL}', FORCE_QUOTE *"
    path, rows = database.new_path(), f"SELECT {select} FROM ({select_from(dataset)})"
    database.fetch(f"COPY ({rows}) TO {literal(path)} (FORMAT csv, HEADER false, {options})")
    return path


def _cast(cell: str, kind: str, target: str) -> str:
    is_nested = re.search(r"\]$|^(STRUCT|MAP|TUPLE|UNION)", kind)
    if (is_nested and target == "VARCHAR") or (target == "JSON" and kind != "VARCHAR"):
        cell = f"to_json({cell})"
    return f"CAST({_exact(cell, kind, target)} AS {target})"


def _for_postgresql(cell: str, kind: str) -> str:
    if kind.endswith("[]"):
        text = rf"""replace(replace({_for_postgresql("item", kind[:-2])}, '\', '\\'), '"', '\"')"""
        items = f"""list_transform({cell}, lambda item: coalesce('"' || {text} || '"', 'NULL'))"""
        return f"'{{' || array_to_string({items}, ',') || '}}'"
    if kind == "BLOB":
        return rf"'\x' || hex({cell})"
    if kind.startswith(("DATE", "TIMESTAMP")):
        text, is_ancient = f"{cell}::VARCHAR", f"{cell} < DATE '0001-01-01' AND isfinite({cell})"
        return f"if({is_ancient}, replace({text}, ' (BC)', '') || ' BC', {text})"
    return f"{cell}::VARCHAR"


def _for_sqlite(cell: str, name: str, kind: str) -> str:
    if kind == "DOUBLE":
        why = f"the column {name!r} holds NaN, which SQLite would store as null"
        return f"if(isnan({cell}), error({literal(why)}), {cell})"
    if kind == ZONED:
        return rf"regexp_replace({cell}::VARCHAR, '\+00$', '+00:00')"
    return cell if kind in ("BIGINT", "BOOLEAN") else f"hex({cell})" if kind == "BLOB" else f"{cell}::VARCHAR"


def export_file(database: Database, dataset: Dataset, file_format: str) -> str:
    for name, kind in dataset.columns:
        changed = f"{guarded(identifier(name))} <> {identifier(name)}"
        if (file_format, kind) == ("csv", "VARCHAR") and database.fetch(
            f"SELECT 1 FROM ({select_from(dataset)}) WHERE {changed} LIMIT 1"
        ):
            note(
                f"cells of {name!r} that a spreadsheet would take for formulas now begin with an apostrophe; "
                "the format plain-csv changes no cell"
            )
    return export(database, dataset, file_format)
