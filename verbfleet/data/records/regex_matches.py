"""The matches of a regular expression, as records."""

import re
from collections.abc import Iterator

import polars as pl

from verbfleet.data.formats.csv_split import text_columns
from verbfleet.data.records.cells import typed_records
from verbfleet.data.records.columns import counted
from verbfleet.data.records.patterns import find_matches
from verbfleet.data.records.values import Records, column_from_cells
from verbfleet.data.steps import note


def unify_line_ends(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n")


def match_records(pattern: re.Pattern[str], text: str, id_prefix: str) -> Records:
    matches = _matches_noting_gaps(pattern, text)
    rows = _named_groups(pattern, matches) if pattern.groupindex else _whole_matches(matches)
    index = pl.int_range(rows.height, dtype=pl.Int64, eager=True)
    columns = rows.columns | {"match_index": index}
    if "doc_id" not in columns:
        columns["doc_id"] = f"{id_prefix}_" + (index + 1).cast(pl.String)
    return rows._replace(columns=columns)


def _named_groups(pattern: re.Pattern[str], matches: Iterator[re.Match[str]]) -> Records:
    groups = text_columns((match.groups() for match in matches), pattern.groups)
    columns = {name: groups[number - 1].str.strip_chars() for name, number in pattern.groupindex.items()}
    return typed_records(columns, len(groups[0]))


def _whole_matches(matches: Iterator[re.Match[str]]) -> Records:
    found = [(match[0], list(match.groups())) for match in matches]
    columns = {
        "match": column_from_cells([text for text, _ in found]),
        "groups": column_from_cells([groups for _, groups in found]),
    }
    return Records(columns, len(found))


def _matches_noting_gaps(pattern: re.Pattern[str], text: str) -> Iterator[re.Match[str]]:
    """A pattern that begins with `^` is meant for lines, so those that it passes over deserve a note."""
    by_line = pattern.pattern.startswith("^")
    filled_line = re.compile(r"^[^\S\n]*+\S.*", re.MULTILINE)
    end, missed, example, matched = 0, 0, "", False

    def pass_over(stop: int) -> None:
        nonlocal missed, example
        for line in filled_line.finditer(text, end, stop):
            missed, example = missed + 1, example or line[0][:80]

    for match in find_matches(pattern, text):
        if by_line and match.start() > end + 1:
            pass_over(match.start())
        end, matched = match.end(), True
        yield match
    if by_line:
        pass_over(len(text))
    if missed:
        note(f"the pattern did not match {counted(missed, 'line')}, beginning with {example!r}")
    elif not matched and text.strip():
        note("the pattern matched nothing")
